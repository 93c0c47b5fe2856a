/* The stages of Bruck's algorithms, for forms that run them over some of the ranks, or on parts of a message.
 */
#ifndef XYLEM_BRUCK_H
#define XYLEM_BRUCK_H

#include "algorithms/schedule.h"
#include "algorithms/shapes.h"

enum {
    ALL_RANKS = -1
};

/* Those who take part, and the data that belongs to each. A *pack* is scratch memory that holds all of their
 * shares, in ring order from that of this rank, or of this host. */
struct circle {
    int part; /* its carriers take part, each with the share of its host's holder; or ALL_RANKS */
    struct span (*share)(const struct schedule *s, int rank);
};

static inline int rank_ahead(const struct schedule *s, int distance)
{
    return rank_after(s->layout, s->layout->rank, distance);
}

uint32_t pack_count(const struct schedule *s, struct circle circle);
struct span first_in_pack(const struct schedule *s, struct circle circle, struct span pack);

/* Copies the shares into the pack, as partial results... */
void pack_shares(struct schedule *s, struct circle circle, struct span pack);
/* ...and out of it, from the one at this distance on. */
void unpack_shares(struct schedule *s, struct circle circle, struct span pack, int first);

/* Fills a pack that holds its first share. */
void bruck_spread(struct schedule *s, struct circle circle, struct span pack);
/* Reduces everybody's packs, which together cover every rank, and leaves the first share in `result`. The
 * circle has at least two ranks. */
void bruck_fold(struct schedule *s, struct circle circle, struct span pack, struct span result);

/* The shares that leave `group` neighbours in a circle of `size`: in a spread or a fold, and in an
 * all-to-all. */
double bruck_shares_leaving(double size, double group);
double bruck_trips_leaving(double size, double group);

double bruck_peers(double size);

#endif
