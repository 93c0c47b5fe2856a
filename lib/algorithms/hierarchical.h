/* What a part's carrier does within its host, in every hierarchical form. */
#ifndef XYLEM_HIERARCHICAL_H
#define XYLEM_HIERARCHICAL_H

#include "algorithms/schedule.h"
#include "algorithms/shapes.h"

static inline int carrier_here(const struct schedule *s, int part)
{
    return carrier_of(s->layout, host_after(s->layout, 0), part);
}

static inline bool carries(const struct schedule *s, int part)
{
    return carrier_here(s, part) == s->layout->rank;
}

static inline int ranks_here(const struct schedule *s)
{
    return ranks_on(s->layout, host_after(s->layout, 0));
}

/* Gives the next reduction an operand from each of the host's ranks, with `own` in this rank's place. */
void operands_from_host(struct schedule *s, struct span own);

void send_within_host(struct schedule *s, struct span data);

#endif
