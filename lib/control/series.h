/* Counts a parent's calls for subgroups. Those with one list and name are a series, and match in order. */
#ifndef XYLEM_SERIES_H
#define XYLEM_SERIES_H

#include "control/group.h"

/* Both need the job's lock. */
uint64_t series_calls(const struct group *parent, uint64_t key);

/* Gives the number of this call in its series, from 1. The call counts even if this fails. */
xylem_status series_count_call(struct group *parent, uint64_t key, uint64_t *number);

#endif
