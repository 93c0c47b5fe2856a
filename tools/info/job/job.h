/* xylem-info --job: asks a running job what its ranks wait for, and shows the answer. */
#ifndef INFO_JOB_H
#define INFO_JOB_H

#include "culprits.h"

enum job_outcome {
    JOBS_ARE_WELL,
    JOB_IS_IN_TROUBLE,
    JOB_CANNOT_BE_ASKED
};

enum job_outcome examine_jobs(int pid); /* asking.c */

void print_snapshot(const struct snapshot *snapshot, const struct culprits *culprits); /* as_text.c */
void put_snapshot(const struct snapshot *snapshot, const struct culprits *culprits);   /* as_json.c */

#endif
