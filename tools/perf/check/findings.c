/* Keeps this process's findings. */
#include "findings.h"
#include "variables.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_LOGGED = 8,       /* a link that flaps must not crowd out the other findings */
    ROOM_FOR_FAILURES = 8, /* nor must warnings crowd out the verdict */
    LONGEST_TEXT = 4096
};

const char *const severity_names[SEVERITIES] = {"note", "warning", "failure"};
const char *const verdict_names[SEVERITIES] = {"pass", "warnings", "fail"};

static const char from_log[] = "log";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct finding kept[MOST_FINDINGS];
static size_t kept_count;

static bool is_worth_keeping(const struct finding *finding)
{
    size_t logged = 0;

    for (size_t i = 0; i < kept_count; i++) {
        if (strcmp(kept[i].text, finding->text) == 0)
            return false;
        logged += strcmp(kept[i].subject, from_log) == 0;
    }
    if (strcmp(finding->subject, from_log) == 0 && logged == MOST_LOGGED)
        return false;
    return kept_count + (finding->severity == SEVERITY_FAILURE ? 0 : ROOM_FOR_FAILURES) < MOST_FINDINGS;
}

void add_finding(enum severity severity, const char *subject, const char *remedy, const char *format, ...)
{
    struct finding finding = {.severity = severity};
    char text[LONGEST_TEXT] = "";
    va_list arguments;

    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    copy_without_secrets(finding.text, sizeof finding.text, text);
    text_copy(finding.subject, sizeof finding.subject, subject);
    text_copy(finding.remedy, sizeof finding.remedy, remedy);
    pthread_mutex_lock(&lock);
    if (is_worth_keeping(&finding))
        kept[kept_count++] = finding;
    pthread_mutex_unlock(&lock);
}

void note_log_line(void *context, xylem_log_level level, const char *text)
{
    const char *when = context ? context : "";

    fprintf(stderr, "xylem-perf: pid %d logs%s: %s\n", (int)getpid(), when, text);
    if (level <= XYLEM_LOG_WARN)
        add_finding(SEVERITY_WARNING, from_log,
                    "put right what this names; `xylem-info` on that host says more",
                    "the library logged%s: %s", when, text);
}

size_t copy_findings(struct finding *to, int rank)
{
    pthread_mutex_lock(&lock);
    size_t count = kept_count;
    for (size_t i = 0; i < count; i++) {
        to[i] = kept[i];
        to[i].rank = rank;
    }
    pthread_mutex_unlock(&lock);
    return count;
}

enum severity gravest(const struct finding *findings, size_t count)
{
    enum severity worst = SEVERITY_NOTE;

    for (size_t i = 0; i < count; i++)
        worst = findings[i].severity > worst ? findings[i].severity : worst;
    return worst;
}
