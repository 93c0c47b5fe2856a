/* Rank 0's two reports: the table on standard output, and the JSON file. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include "row.h"
#include "util/json.h"

struct totals {
    uint64_t rows, measurements, wrong;
    bool checked;
    double mean_busbw; /* over all measurements */
};

void table_begin(const struct bench *bench);
void table_row(const struct bench *bench, const struct trial *trial, const struct row *row);
void table_end(const struct totals *totals);
bool table_flush(void);

/* Both complain if they fail. */
FILE *json_open(const char *path);
bool json_close(FILE *file, const char *path);

void json_begin(FILE *to, const struct bench *bench);
void json_row(FILE *to, const struct bench *bench, const struct trial *trial, const struct row *row,
              bool first);
/* `error` is null unless a failure cut the run short. */
void json_end(FILE *to, const struct totals *totals, const char *error);

#endif
