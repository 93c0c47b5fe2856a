/* Puts a wait's blame into words. */
#ifndef XYLEM_ACCOUNT_H
#define XYLEM_ACCOUNT_H

#include "control/blame.h"

/* The kind and the edge that the account is about. The job's lock must be held for both calls. */
struct finding {
    enum blame_kind kind;
    const struct edge *edge;
};

struct finding wait_finding(const struct wait *wait);

/* Leaves the account in the thread's last error. The call has stood still for `seconds`. */
void wait_describe(const struct wait *wait, double seconds);

#endif
