/* Agreement on who survives. The lowest rank that has not been given up on leads, and the others watch it. */
#include "control/agreement.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A ballot is, from its top bits down, the deaths that its leader knew of, a round, and the leader. With the
 * deaths on top, a ballot that does without the dead outranks every ballot that they began. */
enum {
    LEADER_BITS = 20,
    ROUND_BITS = 23,
    LAST_ROUND = (1 << ROUND_BITS) - 1,
    POLLS_IN_A_SILENCE = 16,
    MOST_RETURNS = 3 /* so that a rank that is always slow to answer cannot put the decision off for ever */
};

/* In silences: the gap between a rank's messages that may have been an outage, and how long past its patience
 * a leader may wait for the rest of the network to mend, which leaves time for the ballot. */
static const double outage_share = 0.25, mending_share = 2.75;

struct peer {
    double asked_at; /* INFINITY unless an answer is owed */
    double heard_at;
    uint8_t stage;
    uint8_t returns; /* after a gap; the first message counts, since nothing is known of the time before it */
    bool heard, left;
    bool voted; /* in the phase that this rank leads */
    bool checking, was_held_up;
};

struct agreement {
    struct agreement_setup setup;
    struct agreement_message *own;
    uint8_t *value, *dead; /* the sets in `own` */
    int deaths;
    uint64_t highest; /* ballot seen */
    bool dropped;
    double since, next_poll;
    double mending_until;
    int leader;

    enum agreement_request phase; /* ASK unless this rank leads a ballot */
    uint64_t ballot;
    uint64_t inherited; /* the latest ballot that a voter had accepted, whose value is then the proposal */
    uint8_t *proposal;
    struct reach *reach; /* by rank */
    struct peer peers[];
};

static int ballot_deaths(uint64_t ballot)
{
    return (int)(ballot >> (ROUND_BITS + LEADER_BITS));
}

static int ballot_leader(uint64_t ballot)
{
    return (int)(ballot & ((1 << LEADER_BITS) - 1));
}

static size_t message_bytes(int size)
{
    return sizeof(struct agreement_message) + 2 * set_bytes(size);
}

struct agreement *agreement_create(struct agreement_setup setup)
{
    struct agreement *a = calloc(1, sizeof *a + (size_t)setup.size * sizeof *a->peers);
    struct agreement_message *own = calloc(1, message_bytes(setup.size) + set_bytes(setup.size));
    struct reach *reach = calloc((size_t)setup.size, sizeof *reach);
    if (!a || !own || !reach) {
        free(reach);
        free(a);
        free(own);
        return NULL;
    }
    a->setup = setup;
    a->own = own;
    a->reach = reach;
    a->leader = -1;
    a->mending_until = -INFINITY;
    a->value = own->sets;
    a->dead = a->value + set_bytes(setup.size);
    a->proposal = a->dead + set_bytes(setup.size);
    a->phase = AGREEMENT_ASK;
    for (int rank = 0; rank < setup.size; rank++)
        a->peers[rank].asked_at = INFINITY;
    return a;
}

void agreement_destroy(struct agreement *a)
{
    if (!a)
        return;
    free(a->reach);
    free(a->own);
    free(a);
}

void agreement_join(struct agreement *a, double now)
{
    if (a->own->stage == STAGE_OUTSIDE)
        a->own->stage = STAGE_JOINED;
    a->since = now;
    a->leader = -1;
}

void agreement_note_death(struct agreement *a, int rank)
{
    a->deaths += !set_has(a->dead, rank);
    set_add(a->dead, rank);
}

void agreement_note_leaving(struct agreement *a, int rank)
{
    a->peers[rank].left = true;
}

const uint8_t *agreement_survivors(const struct agreement *a)
{
    return a->own->decided ? a->value : NULL;
}

static bool is_gone(const struct agreement *a, int rank)
{
    return set_has(a->dead, rank) || a->peers[rank].left;
}

static bool is_silent(const struct agreement *a, int rank, double now)
{
    return now >= a->peers[rank].asked_at + a->setup.silence;
}

enum standing agreement_standing(const struct agreement *a, int rank, double now)
{
    if (rank == a->setup.rank)
        return STANDING_JOINED;
    if (is_gone(a, rank))
        return set_has(a->dead, rank) ? STANDING_DEAD : STANDING_LEFT;
    if (!a->peers[rank].heard || is_silent(a, rank, now))
        return STANDING_SILENT;
    return a->peers[rank].stage == STAGE_OUTSIDE ? STANDING_LATE : STANDING_JOINED;
}

static double patience(const struct agreement *a, bool is_extended)
{
    return (is_extended ? 2 : 1) * a->setup.patience;
}

/* When the last late rank is given up on. */
static double end_of_patience(const struct agreement *a)
{
    return a->since + patience(a, a->own->flags & FLAG_EXTENDED);
}

static bool is_given_up(const struct agreement *a, int rank, double now)
{
    const struct peer *peer = &a->peers[rank];
    return is_gone(a, rank) || is_silent(a, rank, now) || peer->stage == STAGE_DONE ||
           (peer->heard && peer->stage == STAGE_OUTSIDE && now >= a->since + patience(a, peer->was_held_up));
}

/* `count` leaves out the dead. */
static bool is_quorum(const struct agreement *a, int count, bool has_rank_0)
{
    int size = a->setup.size;
    return 2 * count > size || (2 * count == size && has_rank_0) || count + a->deaths == size;
}

static void tell(struct agreement *a, int rank, enum agreement_request request, double now)
{
    if (rank == a->setup.rank || is_gone(a, rank))
        return;
    if (request != AGREEMENT_REPORT)
        a->peers[rank].asked_at = fmin(a->peers[rank].asked_at, now);
    a->own->request = request;
    a->own->waited = a->own->stage == STAGE_JOINED ? now - a->since : 0;
    a->setup.send(a->setup.context, rank, a->own, message_bytes(a->setup.size));
}

static void set_flag(struct agreement *a, enum agreement_flag flag, bool is_set)
{
    a->own->flags = is_set ? a->own->flags | flag : a->own->flags & ~(uint32_t)flag;
}

void agreement_note_answer(struct agreement *a, int rank, double now)
{
    struct peer *peer = &a->peers[rank];
    bool ends_gap = !peer->heard || now >= peer->heard_at + outage_share * a->setup.silence;
    if (ends_gap && peer->returns < MOST_RETURNS) {
        peer->returns++;
        a->mending_until = now + a->setup.silence;
    }
    peer->heard = true;
    peer->heard_at = now;
    peer->asked_at = INFINITY;
}

void agreement_set_held_up(struct agreement *a, bool is_held_up)
{
    set_flag(a, FLAG_HELD_UP, is_held_up);
}

void agreement_set_cuts(struct agreement *a, bool is_checking, struct cuts cuts, double now)
{
    struct peer *self = &a->peers[a->setup.rank];
    bool is_news = is_checking != self->checking || memcmp(&cuts, &a->own->cuts, sizeof cuts) != 0;
    set_flag(a, FLAG_CHECKING, is_checking);
    self->checking = is_checking;
    a->reach[a->setup.rank].cuts = a->own->cuts = cuts;
    if (is_news && a->own->stage == STAGE_JOINED && a->leader >= 0)
        tell(a, a->leader, AGREEMENT_REPORT, now);
}

int agreement_awaited(const struct agreement *a, double now)
{
    if (a->leader != a->setup.rank)
        return a->leader;
    int silent = -1;
    for (int rank = a->setup.size - 1; rank >= 0; rank--) {
        if (agreement_standing(a, rank, now) == STANDING_LATE)
            return rank;
        silent = agreement_standing(a, rank, now) == STANDING_SILENT ? rank : silent;
    }
    return silent;
}

static void promise(struct agreement *a, uint64_t ballot)
{
    a->own->promised = ballot;
    if (ballot != a->ballot)
        a->phase = AGREEMENT_ASK;
}

static void accept_value(struct agreement *a, uint64_t ballot, const uint8_t *value)
{
    promise(a, ballot);
    a->own->accepted = ballot;
    memcpy(a->value, value, set_bytes(a->setup.size));
}

static void finish(struct agreement *a)
{
    a->own->stage = STAGE_DONE;
    a->phase = AGREEMENT_ASK;
}

static void take_decision(struct agreement *a, uint64_t ballot, const uint8_t *value, double now)
{
    /* Stepping aside is safe even on stale news. */
    if (!set_has(value, a->setup.rank)) {
        a->dropped = true;
        finish(a);
    }
    /* All who knew of this decision may have died, and the later ballot may count on that. */
    if (ballot < a->own->promised)
        return;
    accept_value(a, ballot, value);
    a->own->decided = ballot;
    finish(a);
    for (int distance = 1; distance < a->setup.size; distance *= 2)
        tell(a, (a->setup.rank + distance) % a->setup.size, AGREEMENT_REPORT, now);
}

static bool is_well_formed(const struct agreement *a, int from, const struct agreement_message *message,
                           size_t bytes)
{
    int size = a->setup.size;
    if (from < 0 || from >= size || from == a->setup.rank || bytes != message_bytes(size))
        return false;
    const uint8_t *value = message->sets, *dead = value + set_bytes(size);
    if (message->request > AGREEMENT_ACCEPT || message->stage > STAGE_DONE || !(message->waited >= 0))
        return false;
    if (!cuts_are_well_formed(&message->cuts, from, size))
        return false;
    if (!set_is_within(value, size) || !set_is_within(dead, size) || set_has(dead, a->setup.rank) ||
        set_has(dead, from) || (message->accepted != 0) != (set_count(value, size) != 0))
        return false;
    if (message->decided > message->accepted || message->accepted > message->promised ||
        ballot_leader(message->promised) >= size || ballot_deaths(message->promised) > set_count(dead, size))
        return false;
    return message->request < AGREEMENT_PREPARE ||
           (message->promised && ballot_leader(message->promised) == from &&
            (message->request == AGREEMENT_PREPARE || message->accepted == message->promised));
}

static void take_news(struct agreement *a, int from, const struct agreement_message *message, double now)
{
    struct peer *peer = &a->peers[from];
    agreement_note_answer(a, from, now);
    peer->stage = (uint8_t)message->stage;
    peer->checking = message->flags & FLAG_CHECKING;
    a->reach[from].cuts = message->cuts;
    peer->was_held_up |= message->stage == STAGE_OUTSIDE && message->flags & FLAG_HELD_UP;
    if (peer->was_held_up || message->flags & FLAG_EXTENDED)
        a->own->flags |= FLAG_EXTENDED;
    a->own->flags |= message->flags & FLAG_QUORATE;
    const uint8_t *dead = message->sets + set_bytes(a->setup.size);
    for (size_t i = 0; i < set_bytes(a->setup.size); i++) {
        a->deaths += __builtin_popcount(dead[i] & (uint8_t)~a->dead[i]);
        a->dead[i] |= dead[i];
    }
    if (message->promised > a->highest)
        a->highest = message->promised;
    /* So that all run out of patience together. */
    a->since = fmin(a->since, now - fmin(message->waited, patience(a, a->own->flags & FLAG_EXTENDED)));
}

static void count_vote(struct agreement *a, int from, const struct agreement_message *message)
{
    if (a->phase == AGREEMENT_ACCEPT && message->accepted == a->ballot)
        a->peers[from].voted = true;
    if (a->phase != AGREEMENT_PREPARE || message->promised != a->ballot)
        return;
    a->peers[from].voted = true;
    if (message->accepted > a->inherited) {
        a->inherited = message->accepted;
        memcpy(a->proposal, message->sets, set_bytes(a->setup.size));
    }
}

bool agreement_receive(struct agreement *a, int from, const void *body, size_t bytes, double now)
{
    const struct agreement_message *message = body;
    if (!is_well_formed(a, from, message, bytes))
        return false;
    take_news(a, from, message, now);
    if (message->decided && !a->own->decided)
        take_decision(a, message->decided, message->sets, now);
    /* A rank that has decided goes on voting, which hands its decision to every later ballot. */
    if (a->own->stage != STAGE_OUTSIDE && message->promised >= a->own->promised) {
        if (message->request == AGREEMENT_PREPARE)
            promise(a, message->promised);
        else if (message->request == AGREEMENT_ACCEPT)
            accept_value(a, message->promised, message->sets);
    }
    count_vote(a, from, message);
    if (message->request == AGREEMENT_REPORT)
        return true;
    /* A rank that has only just joined need not wait for the next poll. */
    bool wants_vote = message->request == AGREEMENT_ASK && a->phase != AGREEMENT_ASK && !a->peers[from].voted;
    tell(a, from, wants_vote ? a->phase : AGREEMENT_REPORT, now);
    return true;
}

static void begin_phase(struct agreement *a, enum agreement_request phase, double now)
{
    a->phase = phase;
    for (int rank = 0; rank < a->setup.size; rank++) {
        a->peers[rank].voted = false;
        tell(a, rank, phase, now);
    }
    count_vote(a, a->setup.rank, a->own);
}

static void begin_ballot(struct agreement *a, double now)
{
    uint64_t round = ballot_deaths(a->highest) < a->deaths ? 0 : a->highest >> LEADER_BITS & LAST_ROUND;
    a->phase = AGREEMENT_ASK;
    if (round == LAST_ROUND)
        return;
    a->ballot = ((uint64_t)a->deaths << ROUND_BITS | (round + 1)) << LEADER_BITS | (uint64_t)a->setup.rank;
    a->highest = a->ballot;
    a->inherited = 0;
    promise(a, a->ballot);
    begin_phase(a, AGREEMENT_PREPARE, now);
}

static bool votes_are_a_quorum(const struct agreement *a)
{
    int votes = 0;
    for (int rank = 0; rank < a->setup.size; rank++)
        votes += a->peers[rank].voted;
    return is_quorum(a, votes, a->peers[0].voted);
}

/* The candidates are those who have voted, once nobody else is worth waiting for. */
static bool list_candidates(struct agreement *a, double now)
{
    memset(a->proposal, 0, set_bytes(a->setup.size));
    for (int rank = 0; rank < a->setup.size; rank++) {
        if (is_given_up(a, rank, now))
            continue;
        if (!a->peers[rank].voted || a->peers[rank].checking)
            return false;
        set_add(a->proposal, rank);
    }
    return true;
}

/* After an outage, connections come back one by one. Until all have had time to, a silence or a cut may be
 * old news, and would cost a rank of the side that had the quorum its place. */
static bool is_premature(const struct agreement *a, double now)
{
    if (now >= fmin(a->mending_until, end_of_patience(a) + mending_share * a->setup.silence))
        return false;
    for (int rank = 0; rank < a->setup.size; rank++)
        if (!set_has(a->proposal, rank) && !is_gone(a, rank))
            return true;
    return false;
}

static bool draw_up_proposal(struct agreement *a, double now)
{
    for (enum tie tie = TIE_SPARES_REPORTER; tie <= TIE_SPARES_LOWER; tie++) {
        if (!list_candidates(a, now))
            return false;
        cuts_separate(a->proposal, a->reach, a->setup.size, tie);
        if (is_quorum(a, set_count(a->proposal, a->setup.size), set_has(a->proposal, 0)))
            return !is_premature(a, now);
    }
    return false;
}

static void lead(struct agreement *a, bool polling, double now)
{
    /* A ballot counts on just the deaths that it began with. One that was beaten waits for the poll, which
     * gives its rival time to finish. */
    bool beaten = a->phase == AGREEMENT_ASK || a->highest > a->ballot;
    if (ballot_deaths(a->ballot) < a->deaths || (beaten && polling))
        begin_ballot(a, now);
    if (a->phase == AGREEMENT_PREPARE && votes_are_a_quorum(a)) {
        a->own->flags |= FLAG_QUORATE;
        if (a->inherited || draw_up_proposal(a, now)) {
            accept_value(a, a->ballot, a->proposal);
            begin_phase(a, AGREEMENT_ACCEPT, now);
        }
    }
    if (a->phase == AGREEMENT_ACCEPT && votes_are_a_quorum(a)) {
        a->own->decided = a->ballot;
        a->dropped = !set_has(a->value, a->setup.rank);
        finish(a);
        for (int rank = 0; rank < a->setup.size; rank++)
            tell(a, rank, AGREEMENT_REPORT, now);
    }
}

static void poll_everyone(struct agreement *a, double now)
{
    for (int rank = 0; rank < a->setup.size; rank++)
        if (a->peers[rank].asked_at == INFINITY)
            tell(a, rank, a->phase, now);
}

/* Asks twice as many at each poll until one has joined, so that a row of silent ranks costs one silence. */
static void poll_leaders(struct agreement *a, double now)
{
    for (int rank = 0, fresh = 1; rank < a->setup.rank && fresh > 0; rank++) {
        const struct peer *peer = &a->peers[rank];
        if (is_gone(a, rank))
            continue;
        if (peer->asked_at < INFINITY) {
            fresh++;
            continue;
        }
        tell(a, rank, AGREEMENT_ASK, now);
        if (peer->stage == STAGE_JOINED)
            return;
        fresh -= !peer->heard;
    }
}

static void take_part(struct agreement *a, double now)
{
    int leader = 0;
    while (leader < a->setup.rank && is_given_up(a, leader, now))
        leader++;
    bool polling = now >= a->next_poll || leader != a->leader;
    a->leader = leader;
    if (leader == a->setup.rank)
        lead(a, polling, now);
    else
        a->phase = AGREEMENT_ASK;
    if (!polling || a->own->stage == STAGE_DONE)
        return;
    a->next_poll = now + a->setup.silence / POLLS_IN_A_SILENCE;
    /* Near the end every rank calls the roll, so that it can say who is missing. */
    if (leader == a->setup.rank || now >= end_of_patience(a) + a->setup.silence)
        poll_everyone(a, now);
    else
        poll_leaders(a, now);
}

static enum agreement_outcome judge(const struct agreement *a, double now)
{
    if (a->own->stage == STAGE_DONE)
        return a->dropped ? AGREEMENT_DROPPED : AGREEMENT_SURVIVED;
    int remaining = 0;
    for (int rank = 0; rank < a->setup.size; rank++)
        remaining += !is_gone(a, rank);
    if (!is_quorum(a, remaining, !is_gone(a, 0)))
        return AGREEMENT_DESERTED;
    int silences = a->own->flags & FLAG_QUORATE ? 3 : 2;
    return now >= end_of_patience(a) + silences * a->setup.silence ? AGREEMENT_EXPIRED : AGREEMENT_OPEN;
}

void agreement_withdraw(struct agreement *a)
{
    a->own->stage = STAGE_OUTSIDE;
    a->phase = AGREEMENT_ASK;
}

enum agreement_outcome agreement_advance(struct agreement *a, double now, double *due)
{
    if (a->own->stage == STAGE_JOINED)
        take_part(a, now);
    enum agreement_outcome outcome = judge(a, now);
    if (outcome == AGREEMENT_DESERTED || outcome == AGREEMENT_EXPIRED)
        agreement_withdraw(a);
    *due = a->next_poll;
    return outcome;
}
