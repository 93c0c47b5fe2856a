/* Runs every rank's steps for one call on symbols, with no network, and says what is wrong with them.
 *
 * Every entry of forms[] is checked. A new collective needs a row in collectives.c. */
#ifndef XYLEM_TESTS_CHECKER_H
#define XYLEM_TESTS_CHECKER_H

#include "algorithms/schedule.h"

enum {
    MOST_RANKS = 130,
    EVERY_RANK = -1,
    NO_RANK = -2
};

/* One rank's buffers, in elements. In place, each starts at its offset in the memory that they share. */
struct buffers {
    uint64_t in_count, out_count;
    uint64_t in_offset, out_offset;
};

/* An output element is input element `index` of `rank`, or the reduction of that element of EVERY_RANK.
 * One that comes from NO_RANK lies between shares, and must be left alone. */
struct origin {
    int rank;
    uint64_t index;
    uint64_t count; /* of output elements from this one on that continue the pattern; at least 1 */
};

struct collective {
    struct buffers (*buffers)(const struct call *call, int rank, int size);
    struct origin (*origin)(const struct call *call, int rank, int size, uint64_t index);
    /* The call as this rank makes it, with room for its shares. Null if all make the same call. */
    struct call (*own_call)(const struct call *call, int rank, int size, struct share shares[2][MOST_RANKS]);
};

/* What call->operation is documented to do. In an uneven call, shares differ and lie in reverse order with
 * gaps between them. In a send or a receive, each even rank sends to the next. */
extern const struct collective as_documented;

enum placement {
    ONE_HOST,
    HOST_EACH,
    HOSTS_OF_FOUR,
    DEALT_TO_THREE_HOSTS,
    UNEQUAL_HOSTS, /* in no order */
    PLACEMENT_COUNT
};

/* They differ in when a detached send ends: at once, or when its receive is posted. */
enum link_kind {
    LINKS_MAP,
    LINKS_WRITE,
    LINK_KIND_COUNT
};

struct scenario {
    const struct collective *collective;
    generator *generate;
    struct call call;
    bool some_out_of_place; /* though the call is in place */
    int ranks;
    uint64_t slices;
    bool widens;
    enum placement placement;
    unsigned sites_seed; /* for scatter_sites; 0 for an even network */
    enum link_kind links;
    bool ignore_collisions; /* an engine that holds back no step, to show what the rule prevents */
};

enum fault {
    FAULT_NONE,
    FAULT_MALFORMED, /* a step that the engine cannot run */
    FAULT_OUT_OF_BOUNDS,
    FAULT_INPUT_WRITTEN,
    FAULT_UNMATCHED,
    FAULT_LOAN, /* not read exactly once */
    FAULT_DEADLOCK,
    FAULT_UNINITIALISED,
    FAULT_OVERWRITTEN, /* while a send read it */
    FAULT_SLICES_SHARE,
    FAULT_WRONG_VALUE,
    FAULT_COMPLETION, /* AVG would not divide exactly once, at the end */
    FAULT_RANKS_DIFFER
};

/* The costs hold only if there is no fault. */
struct verdict {
    enum fault fault; /* the first found */
    char text[512];
    bool in_rank_order;      /* each reduced element is one fold over all ranks in order */
    unsigned critical_steps; /* the longest chain of messages that leads to an output element */
    uint64_t bytes_sent[MOST_RANKS], bytes_sent_off_host[MOST_RANKS];
};

/* The caller destroys it. */
struct layout lay_out_ranks(enum placement placement, int ranks);

/* Arranges the layout on racks and slow hosts that follow from the seed, and says which, by rank. */
void scatter_sites(struct layout *layout, unsigned seed, struct site sites[MOST_RANKS]);

struct verdict check_schedules(const struct scenario *scenario);

#endif
