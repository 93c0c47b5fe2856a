/* What this process has found wrong, with the library's warnings. Any thread may add to it. */
#ifndef PERF_FINDINGS_H
#define PERF_FINDINGS_H

#include "util/text.h"

enum {
    MOST_FINDINGS = 160, /* of one rank */
    SUBJECT_BYTES = 24,
    FINDING_BYTES = 1024,
    REMEDY_BYTES = 320
};

/* A note leaves the verdict alone. */
enum severity {
    SEVERITY_NOTE,
    SEVERITY_WARNING,
    SEVERITY_FAILURE,
    SEVERITIES
};

extern const char *const severity_names[SEVERITIES], *const verdict_names[SEVERITIES];

struct finding {
    enum severity severity;
    int rank;
    char subject[SUBJECT_BYTES], text[FINDING_BYTES], remedy[REMEDY_BYTES];
};

/* The text loses its secrets. One that is there already is not added again. */
void add_finding(enum severity severity, const char *subject, const char *remedy, const char *format, ...)
    PRINTF_LIKE(4);

/* For xylem_log_to. Lines go on to standard error, and warnings become findings too. The context is a
 * clause that says when they came, or null. */
void note_log_line(void *context, xylem_log_level level, const char *text);

/* Fills an array of MOST_FINDINGS, and returns the count. */
size_t copy_findings(struct finding *to, int rank);

enum severity gravest(const struct finding *findings, size_t count);

#endif
