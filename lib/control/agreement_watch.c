/* Decides whether a rank leads, which it does once it has given up on all the lower ranks that it watches.
 *
 * With no relays it watches all of them. Otherwise it watches its lower neighbours and the nearest that has
 * not gone, and it also gives way to a lower rank whose calls reach it. */
#include "control/agreement_state.h"

enum {
    POLLS_OF_GIVING_WAY = 3
};

static int nearest_below(const struct agreement *a)
{
    int rank = a->setup.rank - 1;
    roll_each(run, &a->gone)
        if (run->first <= rank && rank < run->end)
            return run->first - 1;
    return rank;
}

/* The lowest past `previous`, or this rank if there is none. */
static int next_watched(const struct agreement *a, int previous)
{
    int self = a->setup.rank, rank = previous;
    do
        rank = a->has_relays ? self - tree_distance_under(self - rank) : rank + 1;
    while (rank < self && set_has(&a->gone, rank));
    if (!a->has_relays || rank < self)
        return rank;
    int nearest = nearest_below(a);
    return nearest > previous ? nearest : self;
}

/* A rank whose lower ones are all likely lost calls the roll early, so that all silences run together. */
static bool is_likely_lost(const struct agreement *a, int rank, double now)
{
    double soon = now + fmin(a->setup.silence, a->setup.patience / 2);
    unsigned mark = voter_mark(a, rank, now);
    return is_overdue(a, voter_of(a, rank)->asked_at, now) || mark_is_given_up(a, mark, soon);
}

void watch_choose_leader(struct agreement *a, double now)
{
    int self = a->setup.rank, leader = next_watched(a, -1);
    while (leader < self && mark_is_given_up(a, voter_mark(a, leader, now), now))
        leader = next_watched(a, leader);
    int hope = leader;
    while (a->has_relays && hope < self && is_likely_lost(a, hope, now))
        hope = next_watched(a, hope);
    bool gives_way = now < a->lower_root_at + a->setup.silence * POLLS_OF_GIVING_WAY / POLLS_IN_A_SILENCE &&
                     !set_has(&a->gone, a->lower_root);
    a->leader = leader == self && gives_way ? a->lower_root : leader;
    a->is_root = hope == self && !gives_way;
}

/* Asks more at each poll until one has joined, so that a row of silent ranks costs one silence. Neighbours
 * cost no new contact, so they are all asked at the second poll. */
void watch_poll(struct agreement *a, double now)
{
    int fresh = 1;
    for (int rank = next_watched(a, -1); rank < a->setup.rank && fresh > 0; rank = next_watched(a, rank)) {
        if (voter_of(a, rank)->asked_at < INFINITY) {
            fresh += a->has_relays ? LEADER_BITS : 1;
            continue;
        }
        voter_tell(a, rank, AGREEMENT_ASK, now);
        if (voter_of(a, rank)->stage == STAGE_JOINED)
            return;
        fresh -= !voter_of(a, rank)->heard;
    }
}

static void check_on(struct agreement *a, int rank, double now)
{
    const struct voter *voter = voter_of(a, rank);
    if (voter->asked_at == INFINITY && !(voter->heard && is_near_the_end(a, voter->heard_at)))
        voter_tell(a, rank, AGREEMENT_ASK, now);
}

/* Asks everyone, or in a group with relays the neighbours. */
void watch_call_roll(struct agreement *a, double now)
{
    int self = a->setup.rank, size = a->setup.size;
    for (int rank = 0; !a->has_relays && rank < size; rank++)
        if (voter_of(a, rank)->asked_at == INFINITY)
            voter_tell(a, rank, a->phase, now);
    for (int distance = 1; a->has_relays && distance < size; distance = tree_next_distance(distance)) {
        check_on(a, (self + distance) % size, now);
        check_on(a, (self + size - distance) % size, now);
    }
}
