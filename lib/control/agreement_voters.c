/* What a rank knows of the few others that it deals with in an agreement, and of everyone's standing. */
#include "control/agreement_state.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_RETURNS = 3 /* so that a rank that is always slow to answer cannot put the decision off for ever */
};

/* In silences: the gap between a rank's messages that may have been an outage. */
static const double outage_share = 0.25;

static const struct voter stranger = {
    .rank = -1, .mending_until = -INFINITY, .asked_at = INFINITY, .called_at = INFINITY};

static int place_of(const struct agreement *a, int rank)
{
    int low = 0;
    for (int high = a->voter_count; low < high;) {
        int middle = (low + high) / 2;
        if (a->voters[middle].rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct voter *voter_of(const struct agreement *a, int rank)
{
    int place = place_of(a, rank);
    return place < a->voter_count && a->voters[place].rank == rank ? &a->voters[place] : &stranger;
}

struct voter *voter_for(struct agreement *a, int rank)
{
    int place = place_of(a, rank);
    if (place < a->voter_count && a->voters[place].rank == rank)
        return &a->voters[place];
    if (a->voter_count == a->voter_capacity) {
        int capacity = 2 * a->voter_capacity + 4;
        struct voter *voters = realloc(a->voters, (size_t)capacity * sizeof *voters);
        if (!voters) {
            a->is_starved = true;
            return NULL;
        }
        a->voters = voters;
        a->voter_capacity = capacity;
    }
    memmove(&a->voters[place + 1], &a->voters[place], (size_t)(a->voter_count++ - place) * sizeof *a->voters);
    a->voters[place] = stranger;
    a->voters[place].rank = rank;
    return &a->voters[place];
}

static enum mark state_of(const struct agreement *a, const struct voter *voter, double now)
{
    if (now >= voter->asked_at + a->setup.silence)
        return MARK_SILENT;
    if (!voter->heard)
        return MARK_UNHEARD;
    if (voter->stage == STAGE_OUTSIDE)
        return voter->was_held_up ? MARK_HELD_UP : MARK_LATE;
    return voter->stage == STAGE_DONE ? MARK_DONE : voter->checking ? MARK_CHECKING : MARK_JOINED;
}

unsigned voter_mark(const struct agreement *a, int rank, double now)
{
    if (rank == a->setup.rank)
        return (a->own->flags & FLAG_CHECKING ? MARK_CHECKING : MARK_JOINED) | MARK_VOTE;
    const struct voter *voter = voter_of(a, rank);
    return (set_has(&a->gone, rank) ? MARK_GONE : state_of(a, voter, now)) |
           (voter->vote && voter->vote == motion_of(a->own) ? MARK_VOTE : 0);
}

bool mark_is_given_up(const struct agreement *a, unsigned mark, double now)
{
    unsigned state = mark & MARK_STATE;
    if (state == MARK_LATE || state == MARK_HELD_UP)
        return now >= a->since + patience(a, state == MARK_HELD_UP);
    return state == MARK_SILENT || state == MARK_DONE || state == MARK_GONE;
}

/* Leaves out what the rank has shown that it knows, so a poll is short however much has gone wrong. */
void voter_send(struct agreement *a, int rank, enum agreement_request request, struct enclosure enclosure,
                double now)
{
    const struct voter *voter = voter_of(a, rank);
    enclosure.omits_dead = a->has_relays && voter->deaths == a->deaths;
    if (enclosure.flags & FLAG_CALL && voter->bulletin != a->bulletin_digest)
        enclosure.flags |= FLAG_BULLETIN;
    letter_send(a, rank, request, enclosure, now);
}

void voter_tell(struct agreement *a, int rank, enum agreement_request request, double now)
{
    if (rank == a->setup.rank || set_has(&a->gone, rank))
        return;
    struct voter *voter = request == AGREEMENT_REPORT ? NULL : voter_for(a, rank);
    if (voter)
        voter->asked_at = fmin(voter->asked_at, now);
    voter_send(a, rank, request, (struct enclosure){0}, now);
}

void agreement_note_answer(struct agreement *a, int rank, double now)
{
    struct voter *voter = voter_for(a, rank);
    if (!voter)
        return;
    bool ends_gap = !voter->heard || now >= voter->heard_at + outage_share * a->setup.silence;
    if (ends_gap && voter->returns < MOST_RETURNS) {
        voter->returns++;
        voter->mending_until = now + a->setup.silence;
    }
    voter->heard = true;
    voter->heard_at = now;
    voter->asked_at = INFINITY;
    voter->owes_root = false;
}

void agreement_note_death(struct agreement *a, int rank)
{
    if (!set_has(&a->dead, rank) && set_add(&a->gone, rank) && set_add(&a->dead, rank))
        a->deaths++;
    has_memory(a, set_has(&a->dead, rank));
}

void agreement_note_leaving(struct agreement *a, int rank)
{
    has_memory(a, set_add(&a->gone, rank));
}

static enum standing standing_of(unsigned mark)
{
    unsigned state = mark & MARK_STATE;
    if (state == MARK_LATE || state == MARK_HELD_UP)
        return STANDING_LATE;
    return state == 0 ? STANDING_UNKNOWN : state <= MARK_UNHEARD ? STANDING_SILENT : STANDING_JOINED;
}

enum standing agreement_standing(const struct agreement *a, int rank, double now)
{
    if (set_has(&a->gone, rank))
        return set_has(&a->dead, rank) ? STANDING_DEAD : STANDING_LEFT;
    const struct voter *voter = voter_of(a, rank);
    bool is_in_touch = voter->asked_at < INFINITY || (voter->heard && is_near_the_end(a, voter->heard_at));
    if (!a->has_relays || is_in_touch || rank == a->setup.rank)
        return standing_of(voter_mark(a, rank, now));
    return standing_of(roll_mark(&a->bulletin, rank));
}

int agreement_awaited(const struct agreement *a)
{
    if (a->leader != a->setup.rank)
        return a->leader;
    int late = -1, silent = -1;
    roll_each(run, &a->whole.roll) {
        late = standing_of(run->mark) == STANDING_LATE ? run->end - 1 : late;
        silent = standing_of(run->mark) == STANDING_SILENT && silent < 0 ? run->first : silent;
    }
    return late >= 0 ? late : silent;
}
