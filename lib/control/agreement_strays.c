/* Finds a guardian for each stray: a rank that the tree reaches, and that asks the stray on the root's
 * behalf.
 *
 * The root's bulletin lists the strays, and from it every rank works out its own wards. A guardian is one of
 * the stray's neighbours if it can be, so a lost branch of any size takes one detour and few new contacts. */
#include "control/agreement_state.h"

enum {
    MOST_OFFSETS = 2 * LEADER_BITS + 1,
    FIRST_TRIES = 16,
    TRIES_FOR_AN_ANSWER = 4
};

/* A prime, whose multiples visit all ranks in a scattered order. */
static const uint64_t scatter = 2654435761;

/* From a stray to the ranks that may be its guardian, the best first. */
struct offsets {
    int count, ahead[MOST_OFFSETS];
};

/* Ranks that are far apart seldom fail together. */
static struct offsets list_offsets(int size)
{
    struct offsets offsets = {0};
    for (int distance = size; (distance = tree_distance_under(distance));) {
        offsets.ahead[offsets.count++] = distance;
        offsets.ahead[offsets.count++] = size - distance;
    }
    offsets.ahead[offsets.count++] = size / 2;
    return offsets;
}

static bool is_stray(const struct agreement *a, int rank)
{
    return roll_mark(&a->bulletin, rank) & MARK_STRAY;
}

static bool needs_guardian(const struct agreement *a, int rank)
{
    return is_stray(a, rank) && rank != a->setup.rank && !set_has(&a->gone, rank);
}

/* Gives -1 if all who could be its guardian are strays too. */
static int guardian_of(const struct agreement *a, const struct offsets *offsets, int stray)
{
    for (int i = 0; i < offsets->count; i++) {
        int rank = (stray + offsets->ahead[i]) % a->setup.size;
        if (!is_stray(a, rank))
            return rank;
    }
    return -1;
}

/* It stays a ward, so that its silence is timed once, however the bulletins change. */
static void take_ward(struct agreement *a, int rank)
{
    struct voter *voter = voter_for(a, rank);
    if (voter && !voter->is_ward) {
        voter->is_ward = true;
        voter->edition = a->edition - 1;
        a->wards++;
    }
}

/* Takes the roll in exchange for the old one. */
void strays_take_bulletin(struct agreement *a, struct roll *bulletin)
{
    if (roll_equals(&a->bulletin, bulletin))
        return;
    roll_swap(&a->bulletin, bulletin);
    a->edition++;
    a->bulletin_digest = roll_digest(&a->bulletin);
    int self = a->setup.rank, size = a->setup.size;
    struct roll gone = {0};
    roll_each(run, &a->bulletin)
        if ((run->mark & MARK_STATE) == MARK_GONE && (self < run->first || self >= run->end))
            has_memory(a, roll_append(&gone, (struct run){run->first, run->end, 1}));
    has_memory(a, set_unite(&a->gone, &gone));
    roll_free(&gone);
    struct offsets offsets = list_offsets(size);
    for (int i = 0; i < offsets.count; i++) {
        int rank = (self + size - offsets.ahead[i]) % size;
        if (needs_guardian(a, rank) && guardian_of(a, &offsets, rank) == self)
            take_ward(a, rank);
    }
}

static bool has_heard_from_a_quorum(const struct agreement *a)
{
    int heard = 0;
    roll_each(run, &a->whole.roll)
        if ((run->mark & MARK_STATE) > MARK_UNHEARD && (run->mark & MARK_STATE) != MARK_GONE)
            heard += run->end - run->first;
    return makes_quorum(a, heard, (roll_mark(&a->whole.roll, 0) & MARK_STATE) > MARK_UNHEARD);
}

/* The root asks those that have no guardian. To a root in a small minority that is nearly the whole job, so
 * it tries a sample, and goes on only as long as a fair share of them answer. */
static void take_the_unguarded(struct agreement *a)
{
    int size = a->setup.size, tries = has_heard_from_a_quorum(a) ? size : FIRST_TRIES;
    struct offsets offsets = list_offsets(size);
    for (uint64_t turn = 0; turn < (uint64_t)size && tries > 0; turn++) {
        int rank = (int)(turn * scatter % (uint64_t)size);
        if (set_has(&a->gone, rank) && voter_of(a, rank)->is_ward)
            tries += TRIES_FOR_AN_ANSWER - 1;
        if (!needs_guardian(a, rank) || guardian_of(a, &offsets, rank) >= 0)
            continue;
        take_ward(a, rank);
        tries += (voter_of(a, rank)->heard ? TRIES_FOR_AN_ANSWER : 0) - 1;
    }
}

/* Makes the bulletin from the root's tally. */
void strays_publish(struct agreement *a, bool polling, double now)
{
    struct roll bulletin = {0};
    roll_each(run, &a->whole.roll) {
        unsigned state = run->mark & MARK_STATE;
        bool is_told = state == MARK_GONE || (state < MARK_CHECKING && is_near_the_end(a, now));
        unsigned mark = (run->mark & MARK_STRAY) | (is_told ? state : 0);
        has_memory(a, roll_append(&bulletin, (struct run){run->first, run->end, mark}));
    }
    bool is_news = !roll_equals(&a->bulletin, &bulletin);
    strays_take_bulletin(a, &bulletin);
    roll_free(&bulletin);
    if ((is_news || polling) && roll_count(&a->bulletin, MARK_STRAY))
        take_the_unguarded(a);
}
