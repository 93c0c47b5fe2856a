/* Rank 0's two reports: the table on standard output, and the JSON file. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include "footprint.h"
#include "row.h"
#include "util/json.h"

#define TIMESTAMP_FORMAT "%Y-%m-%d %H:%M:%S"

struct totals {
    uint64_t rows, measurements, wrong;
    uint64_t failed_checks; /* one for each rank that had a wrong element in a measurement */
    bool checked;
    double mean_busbw;          /* over all measurements */
    struct memory_usage memory; /* with -M */
};

/* A way to write a report. `error` is null unless a failure cut the run short. */
struct format {
    void (*begin)(FILE *to, const struct bench *bench);
    void (*row)(FILE *to, const struct bench *bench, const struct trial *trial, const struct row *row,
                bool first);
    void (*end)(FILE *to, const struct bench *bench, const struct totals *totals, const char *error);
};

extern const struct format own_table, own_json, nccl_table, nccl_json;

bool table_flush(void);

/* These complain if they fail. Like nccl-tests, the second spares a file that exists: it adds .0, .1 ... to
 * the name, and prints the name that it took. */
FILE *json_open(const char *path);
FILE *json_open_new(const char *path);
bool json_close(FILE *file, const char *path);

/* Writes `"name": "text", `. */
void put_text_member(FILE *to, const char *name, const char *text);

/* Writes the member `name`, after a comma. */
void put_laps_member(FILE *to, const char *name, const struct bench *bench, const struct laps *laps);

/* In local time. */
void put_timestamp(FILE *to);

#endif
