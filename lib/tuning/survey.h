/* The survey of the network at start-up, with no I/O: who times what, and what follows from the times. Every
 * rank sees every host link's time, so all reach the same figures. */
#ifndef XYLEM_SURVEY_H
#define XYLEM_SURVEY_H

#include "tuning/model.h"

enum {
    MOST_TIMED_BYTES = 4 << 20
};

/* How a rank uses the network. All ranks call `share` together. */
struct surveyor {
    void *context;
    /* Sends to one rank while it receives from another. */
    xylem_status (*time)(void *context, int to, int from, size_t bytes, double *seconds);
    /* Replaces each number with the largest that any rank has in its place. */
    xylem_status (*share)(void *context, double *seconds, int count);
};

struct surveyed_host {
    /* The layout counts ranks that share no memory as separate hosts. Those with equal addresses still share
     * one host link. */
    uint64_t address;
    double slowness; /* the result */
};

/* Starts with transfers of `bytes`. `hosts` is by the layout's hosts. With fewer than three host links, it
 * changes neither them nor the cost. */
xylem_status survey_run(const struct surveyor *surveyor, const struct layout *layout, size_t bytes,
                        struct surveyed_host *hosts, struct link_cost *cost);

#endif
