/* The ballots of the agreement on who survives: how a rank votes in them, and how it leads one. */
#include "control/agreement_state.h"

#include <stdlib.h>
#include <string.h>

/* In silences: how long past its patience a leader may wait for the rest of the network to mend, which leaves
 * time for the ballot. */
static const double mending_share = 2.75;

struct agreement *agreement_create(struct agreement_setup setup)
{
    struct agreement *a = calloc(1, sizeof *a + sizeof *a->own);
    if (!a)
        return NULL;
    setup.fan_out = setup.fan_out ? setup.fan_out : AGREEMENT_FAN_OUT;
    a->setup = setup;
    a->own = (struct agreement_message *)(a + 1);
    a->leader = a->root = a->caller = a->guardian = -1;
    a->lower_root_at = -INFINITY;
    a->phase = AGREEMENT_ASK;
    a->has_relays = setup.size - 1 > setup.fan_out;
    a->below = tree_below(setup.rank, setup.size, setup.fan_out);
    return a;
}

void agreement_destroy(struct agreement *a)
{
    if (!a)
        return;
    for (int i = 0; i < a->voter_count; i++)
        tally_free(&a->voters[i].tally);
    free(a->voters);
    tally_free(&a->whole);
    roll_free(&a->value);
    roll_free(&a->dead);
    roll_free(&a->gone);
    roll_free(&a->bulletin);
    bytes_free(&a->outgoing);
    free(a);
}

/* The questions and answers of the meantime were lost. */
static void recover(struct agreement *a, double now)
{
    a->is_starved = false;
    a->bulletin.count = 0;
    a->bulletin_digest = 0;
    for (int i = 0; i < a->voter_count; i++) {
        a->voters[i].asked_at = a->voters[i].called_at = INFINITY;
        a->voters[i].owes_root = false;
        a->voters[i].motion = 0;
        voter_tell(a, a->voters[i].rank, AGREEMENT_REPORT, now);
    }
}

/* Whoever has asked need not wait for its next poll. */
static void tell_askers(struct agreement *a, double now)
{
    if (a->guardian >= 0)
        voter_tell(a, a->guardian, AGREEMENT_REPORT, now);
    relay_report(a, now);
}

void agreement_join(struct agreement *a, double now)
{
    if (a->own->stage == STAGE_OUTSIDE)
        a->own->stage = STAGE_JOINED;
    a->since = now;
    a->leader = -1;
    if (a->is_starved)
        recover(a, now);
    tell_askers(a, now);
}

const struct roll *agreement_survivors(const struct agreement *a)
{
    return a->own->decided ? &a->value : NULL;
}

static void set_flag(struct agreement *a, enum agreement_flag flag, bool is_set)
{
    a->own->flags = is_set ? a->own->flags | flag : a->own->flags & ~(uint32_t)flag;
}

void agreement_set_held_up(struct agreement *a, bool is_held_up)
{
    set_flag(a, FLAG_HELD_UP, is_held_up);
}

void agreement_set_cuts(struct agreement *a, bool is_checking, struct cuts cuts, double now)
{
    bool was_checking = a->own->flags & FLAG_CHECKING;
    bool is_news = is_checking != was_checking || memcmp(&cuts, &a->own->cuts, sizeof cuts) != 0;
    set_flag(a, FLAG_CHECKING, is_checking);
    a->own->cuts = cuts;
    if (!is_news || a->own->stage != STAGE_JOINED || a->leader < 0)
        return;
    if (a->has_relays)
        tell_askers(a, now);
    else
        voter_tell(a, a->leader, AGREEMENT_REPORT, now);
}

static void promise(struct agreement *a, uint64_t ballot)
{
    a->own->promised = ballot;
    if (ballot != a->ballot)
        a->phase = AGREEMENT_ASK;
}

/* Takes the value in exchange for the old one. */
static void accept_value(struct agreement *a, uint64_t ballot, struct roll *value)
{
    a->own->accepted = ballot;
    roll_swap(&a->value, value);
}

static void stand_down(struct agreement *a, enum agreement_stage stage)
{
    a->own->stage = stage;
    a->phase = AGREEMENT_ASK;
    a->is_root = false;
}

static void decide(struct agreement *a, uint64_t ballot, double now)
{
    a->own->decided = ballot;
    a->own->stage = STAGE_DONE; /* the announcement carries it */
    a->dropped |= !set_has(&a->value, a->setup.rank);
    if (a->has_relays || ballot == a->ballot)
        relay_announce(a, now);
    stand_down(a, STAGE_DONE);
}

static void spread_outcome(struct agreement *a, double now)
{
    for (int distance = 1; distance < a->setup.size; distance = tree_next_distance(distance))
        voter_tell(a, (a->setup.rank + distance) % a->setup.size, AGREEMENT_REPORT, now);
}

/* Returns whether the letter's value was taken. */
static bool take_decision(struct agreement *a, struct letter *letter, double now)
{
    uint64_t ballot = letter->head->decided;
    /* Stepping aside is safe even on stale news. */
    if (!set_has(&letter->value, a->setup.rank)) {
        a->dropped = true;
        stand_down(a, STAGE_DONE);
    }
    /* All who knew of this decision may have died, and the later ballot may count on that. */
    if (ballot < a->own->promised)
        return false;
    promise(a, ballot);
    accept_value(a, ballot, &letter->value);
    decide(a, ballot, now);
    spread_outcome(a, now);
    return true;
}

static bool take_news(struct agreement *a, int from, const struct letter *letter, double now)
{
    const struct agreement_message *message = letter->head;
    agreement_note_answer(a, from, now);
    struct voter *voter = voter_for(a, from);
    if (!voter ||
        !has_memory(a, !letter->dead.count || roll_equals(&a->dead, &letter->dead) ||
                           (set_unite(&a->gone, &letter->dead) && set_unite(&a->dead, &letter->dead))))
        return false;
    if (letter->dead.count)
        a->deaths = set_count(&a->dead);
    voter->stage = (uint8_t)message->stage;
    voter->checking = message->flags & FLAG_CHECKING;
    voter->cuts = message->cuts;
    voter->was_held_up |= message->stage == STAGE_OUTSIDE && message->flags & FLAG_HELD_UP;
    if (voter->was_held_up || message->flags & FLAG_EXTENDED)
        a->own->flags |= FLAG_EXTENDED;
    a->own->flags |= message->flags & (FLAG_QUORATE | (a->has_relays ? FLAG_DESERTED : 0));
    if (message->promised > a->highest)
        a->highest = message->promised;
    /* So that all run out of patience together. */
    a->since = fmin(a->since, now - fmin(message->waited, patience(a, a->own->flags & FLAG_EXTENDED)));
    return true;
}

/* A rank that has decided goes on voting, which hands its decision to every later ballot.
 *
 * With relays, every message passes its ballot on, and binds also a rank that has not joined, though the vote
 * of that rank does not count yet. */
static void take_ballot(struct agreement *a, int from, struct letter *letter, bool has_value)
{
    const struct agreement_message *message = letter->head;
    bool is_binding =
        a->has_relays || (a->own->stage != STAGE_OUTSIDE && message->request >= AGREEMENT_PREPARE);
    if (is_binding && message->promised > a->own->promised)
        promise(a, message->promised);
    bool counts_votes = a->has_relays || a->phase != AGREEMENT_ASK;
    if (message->promised != a->own->promised ||
        !(counts_votes || (is_binding && message->request == AGREEMENT_ACCEPT)))
        return;
    /* Whoever counts a promise takes over the latest value that its giver had, so the leader inherits it. */
    if (message->accepted > a->own->accepted) {
        if (has_value)
            accept_value(a, message->accepted, &letter->value);
        else
            a->own->accepted = message->accepted;
    }
    struct voter *voter = voter_for(a, from);
    if (voter && message->stage != STAGE_OUTSIDE && motion_of(message) == motion_of(a->own))
        voter->vote = motion_of(message);
}

static void take_letter(struct agreement *a, int from, struct letter *letter, double now)
{
    const struct agreement_message *message = letter->head;
    bool is_echo = a->own->decided && message->decided && message->request == AGREEMENT_REPORT;
    if (a->is_starved || (is_echo && voter_of(a, from)->rank < 0) || !take_news(a, from, letter, now))
        return;
    bool has_value = !(message->decided && !a->own->decided && take_decision(a, letter, now));
    take_ballot(a, from, letter, has_value);
    if (a->has_relays) {
        relay_take(a, from, letter, now);
    } else if (message->request != AGREEMENT_REPORT) {
        /* A rank that has only just joined need not wait for the next poll. */
        bool wants_vote = message->request == AGREEMENT_ASK && a->phase != AGREEMENT_ASK &&
                          !(voter_mark(a, from, now) & MARK_VOTE);
        voter_tell(a, from, wants_vote ? a->phase : AGREEMENT_REPORT, now);
    }
}

bool agreement_receive(struct agreement *a, int from, const void *body, size_t bytes, double now)
{
    struct letter letter;
    bool is_sound = letter_read(a, from, body, bytes, &letter);
    if (is_sound)
        take_letter(a, from, &letter, now);
    letter_free(&letter);
    return is_sound || a->is_starved;
}

static void begin_phase(struct agreement *a, enum agreement_request phase, double now)
{
    a->phase = phase;
    for (int rank = 0; !a->has_relays && rank < a->setup.size; rank++)
        voter_tell(a, rank, phase, now);
    if (a->has_relays)
        relay_ask(a, false, now);
    tally_whole(a, now);
}

static void begin_ballot(struct agreement *a, double now)
{
    uint64_t round = ballot_deaths(a->highest) < a->deaths ? 0 : a->highest >> LEADER_BITS & LAST_ROUND;
    a->phase = AGREEMENT_ASK;
    if (round == LAST_ROUND)
        return;
    a->ballot = ((uint64_t)a->deaths << ROUND_BITS | (round + 1)) << LEADER_BITS | (uint64_t)a->setup.rank;
    a->highest = a->ballot;
    promise(a, a->ballot);
    begin_phase(a, AGREEMENT_PREPARE, now);
}

static bool votes_are_a_quorum(const struct agreement *a)
{
    const struct roll *roll = &a->whole.roll;
    return !a->is_starved && makes_quorum(a, roll_count(roll, MARK_VOTE), roll_mark(roll, 0) & MARK_VOTE);
}

/* The candidates are those who have voted, once nobody else is worth waiting for. */
static bool list_candidates(struct agreement *a, struct roll *proposal, double now)
{
    proposal->count = 0;
    roll_each(run, &a->whole.roll) {
        if (mark_is_given_up(a, run->mark, now))
            continue;
        if (!(run->mark & MARK_VOTE) || (run->mark & MARK_STATE) == MARK_CHECKING ||
            !has_memory(a, roll_append(proposal, (struct run){run->first, run->end, 1})))
            return false;
    }
    return roll_count(&a->whole.roll, MARK_STATE) == a->setup.size;
}

/* After an outage, connections come back one by one. Until all have had time to, a silence or a cut may be
 * old news, and would cost a rank of the side that had the quorum its place. */
static bool is_premature(const struct agreement *a, int survivors, double now)
{
    return now < fmin(a->whole.mending_until, end_of_patience(a) + mending_share * a->setup.silence) &&
           survivors + set_count(&a->gone) < a->setup.size;
}

static bool draw_up_proposal(struct agreement *a, struct roll *proposal, double now)
{
    for (enum tie tie = TIE_SPARES_REPORTER; tie <= TIE_SPARES_LOWER; tie++) {
        if (!list_candidates(a, proposal, now) ||
            !has_memory(a, cuts_separate(proposal, &a->whole.cuts, tie)))
            return false;
        if (makes_quorum(a, set_count(proposal), set_has(proposal, 0)))
            return !is_premature(a, set_count(proposal), now);
    }
    return false;
}

static void propose(struct agreement *a, double now)
{
    struct roll proposal = {0};
    if (a->own->accepted)
        a->own->accepted = a->ballot;
    else if (draw_up_proposal(a, &proposal, now))
        accept_value(a, a->ballot, &proposal);
    roll_free(&proposal);
    if (a->own->accepted)
        begin_phase(a, AGREEMENT_ACCEPT, now);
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
        propose(a, now);
    }
    if (a->phase == AGREEMENT_ACCEPT && votes_are_a_quorum(a))
        decide(a, a->ballot, now);
}

static void take_part(struct agreement *a, double now)
{
    int self = a->setup.rank, old_leader = a->leader;
    bool was_root = a->is_root;
    watch_choose_leader(a, now);
    bool polling = now >= a->next_poll || a->leader != old_leader || a->is_root != was_root;
    if (a->is_root)
        tally_whole(a, now);
    if (a->is_root && a->has_relays && (polling || a->whole.is_settled))
        strays_publish(a, polling, now);
    if (a->leader == self)
        lead(a, polling, now);
    else
        a->phase = AGREEMENT_ASK;
    if (a->is_root && a->has_relays)
        relay_ask(a, polling, now);
    if (!polling || a->own->stage == STAGE_DONE)
        return;
    a->next_poll = now + a->setup.silence / POLLS_IN_A_SILENCE;
    /* Near the end every rank calls the roll, so that it can say who is missing. */
    if (is_near_the_end(a, now) || (a->leader == self && !a->has_relays))
        watch_call_roll(a, now);
    watch_poll(a, now);
}

static enum agreement_outcome judge(const struct agreement *a, double now)
{
    if (a->own->stage == STAGE_DONE)
        return a->dropped ? AGREEMENT_DROPPED : AGREEMENT_SURVIVED;
    if (a->is_starved)
        return AGREEMENT_STARVED;
    if (a->own->flags & FLAG_DESERTED ||
        !makes_quorum(a, a->setup.size - set_count(&a->gone), !set_has(&a->gone, 0)))
        return AGREEMENT_DESERTED;
    int silences = a->own->flags & FLAG_QUORATE ? 3 : 2;
    return now >= end_of_patience(a) + silences * a->setup.silence ? AGREEMENT_EXPIRED : AGREEMENT_OPEN;
}

void agreement_withdraw(struct agreement *a)
{
    stand_down(a, STAGE_OUTSIDE);
}

enum agreement_outcome agreement_advance(struct agreement *a, double now, double *due)
{
    if (a->own->stage == STAGE_JOINED)
        take_part(a, now);
    enum agreement_outcome outcome = judge(a, now);
    /* Only the root may know of enough that have left. */
    if (outcome == AGREEMENT_DESERTED && a->has_relays) {
        a->own->flags |= FLAG_DESERTED;
        relay_announce(a, now);
        spread_outcome(a, now);
    }
    if (outcome >= AGREEMENT_DESERTED)
        agreement_withdraw(a);
    *due = a->next_poll;
    return outcome;
}
