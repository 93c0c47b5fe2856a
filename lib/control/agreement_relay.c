/* Passes the root's call down the tree, and sends what comes of it back up.
 *
 * A relay acts only when a message comes, so a rank that has not joined, or that has decided, serves too. It
 * answers each call at once with what it has, which shows that it is there, and again when that has settled.
 */
#include "control/agreement_state.h"

#include "util/numbers.h"

static void renew_edition(struct agreement *a)
{
    a->edition += a->edition_motion != motion_of(a->own);
    a->edition_motion = motion_of(a->own);
}

/* A rank has one question at a time, so a burst of new ballots costs a slow rank only the last. */
static void ask(struct agreement *a, int rank, bool is_call, bool polling, double now)
{
    if (rank == a->setup.rank || set_has(&a->gone, rank))
        return;
    struct voter *voter = voter_for(a, rank);
    if (!voter)
        return;
    bool is_busy = voter->owes_root && (!is_call || voter->called_at < INFINITY);
    if (is_busy || (!polling && voter->edition == a->edition))
        return;
    voter->asked_at = fmin(voter->asked_at, now);
    voter->owes_root = true;
    voter->called_at = is_call ? fmin(voter->called_at, now) : voter->called_at;
    voter->tally.is_settled &= voter->edition == a->edition;
    voter->edition = a->edition;
    struct enclosure enclosure = {is_call ? FLAG_CALL : 0, .is_for_root = true,
                                  .roll_digest = voter->roll_digest};
    voter_send(a, rank, AGREEMENT_ASK, enclosure, now);
}

static void call_branches(struct agreement *a, struct span span, bool polling, double now)
{
    int count = tree_branch_count(span, a->setup.fan_out);
    for (int index = 0; index < count; index++)
        ask(a, tree_head(tree_branch(span, count, index)), true, polling, now);
}

static void ask_below(struct agreement *a, bool polling, double now)
{
    call_branches(a, a->below, polling, now);
    for (int i = 0; a->wards && i < a->voter_count; i++)
        if (a->voters[i].is_ward)
            ask(a, a->voters[i].rank, false, polling, now);
}

/* Asks those who have not had the latest, and with `polling` all who owe no answer. */
void relay_ask(struct agreement *a, bool polling, double now)
{
    renew_edition(a);
    if (a->is_root) {
        a->root = a->setup.rank;
        ask(a, 0, true, polling, now);
        call_branches(a, (struct span){1, a->setup.size}, polling, now);
    }
    if (a->root >= 0)
        ask_below(a, polling, now);
}

/* A digest of only what may let the leader go on. Other news can wait for the next call. */
static uint64_t gist(const struct agreement *a, const struct tally *tally)
{
    uint64_t marks = 0;
    roll_each(run, &tally->roll)
        marks |= UINT64_C(1) << run->mark;
    uint32_t own[] = {a->edition, a->own->stage, a->own->flags & FLAG_CHECKING, a->own->cuts.count};
    uint64_t others[] = {marks, tally->cuts.count > 0, (uint64_t)roll_count(&tally->roll, MARK_STRAY)};
    return hash_bytes(hash_bytes(HASH_START, own, sizeof own), others, sizeof others);
}

static void send_roll(struct agreement *a, int rank, const struct tally *tally, const struct letter *call,
                      double now)
{
    uint64_t digest = hash_bytes(roll_digest(&tally->roll), tally->cuts.data, tally->cuts.count);
    struct voter *asker = voter_for(a, rank);
    if (!asker)
        return;
    uint64_t held = call ? call->postscript.roll : asker->roll_held;
    asker->roll_held = digest;
    uint32_t flags =
        FLAG_ROLL | (tally->is_settled ? FLAG_SETTLED : 0) | (held == digest ? FLAG_UNCHANGED : 0);
    voter_send(a, rank, AGREEMENT_REPORT, (struct enclosure){flags, .tally = tally, .roll_digest = digest},
               now);
}

/* `call` is null unless this answers one. */
static void report(struct agreement *a, int rank, const struct letter *call, double now)
{
    struct tally tally = {0};
    tally_below(a, &tally, now);
    uint64_t news = tally.is_settled ? gist(a, &tally) : a->reported;
    if ((call || news != a->reported) && !set_has(&a->gone, rank))
        send_roll(a, rank, &tally, call, now);
    if (rank == a->caller)
        a->reported = call && !tally.is_settled ? 0 : news;
    tally_free(&tally);
}

/* Sends the caller the roll, if there is news in it. */
void relay_report(struct agreement *a, double now)
{
    if (a->caller >= 0)
        report(a, a->caller, NULL, now);
}

static void take_roll(struct agreement *a, struct voter *voter, struct letter *letter, double now)
{
    voter->called_at = INFINITY;
    voter->motion = motion_of(letter->head) == motion_of(a->own) ? motion_of(a->own) : 0;
    voter->tally.is_settled = letter->head->flags & FLAG_SETTLED;
    voter->tally.mending_until = now + fmin(letter->postscript.mending, a->setup.silence);
    bool is_left_out = letter->head->flags & FLAG_UNCHANGED;
    if (is_left_out && letter->postscript.roll && letter->postscript.roll == voter->roll_digest)
        return;
    /* Another roll may have crossed the call. Then the next call draws out the right one. */
    voter->tally.cuts.count = 0;
    roll_swap(&voter->tally.roll, &letter->roll);
    bool is_whole = has_memory(a, bytes_append(&voter->tally.cuts, letter->cuts, letter->cut_bytes));
    voter->roll_digest = is_whole && !is_left_out ? letter->postscript.roll : 0;
}

static void take_call(struct agreement *a, int from, struct letter *letter, double now)
{
    if (a->caller < 0 || letter->head->promised == a->own->promised)
        a->caller = from;
    if (!a->is_root)
        a->root = letter->postscript.root;
    if (!a->is_root && letter->head->flags & FLAG_BULLETIN)
        strays_take_bulletin(a, &letter->roll);
    relay_ask(a, !a->is_root, now);
    report(a, from, letter, now);
}

/* Answers the letter, after the ballots in it have been taken. */
void relay_take(struct agreement *a, int from, struct letter *letter, double now)
{
    struct voter *voter = voter_for(a, from);
    int root = letter->postscript.root;
    if (!voter)
        return;
    voter->deaths = (int)letter->postscript.deaths;
    voter->bulletin = letter->postscript.bulletin;
    if (root >= 0 && root < a->setup.rank) {
        a->lower_root = root;
        a->lower_root_at = now;
    }
    if (letter->head->flags & FLAG_CALL) {
        take_call(a, from, letter, now);
        return;
    }
    bool is_below = voter->is_ward || letter->head->flags & FLAG_ROLL;
    if (letter->head->flags & FLAG_ROLL)
        take_roll(a, voter, letter, now);
    if (letter->head->request != AGREEMENT_REPORT) {
        a->guardian = root >= 0 ? from : a->guardian;
        voter_tell(a, from, AGREEMENT_REPORT, now);
    }
    if (is_below || a->edition_motion != motion_of(a->own)) {
        relay_ask(a, false, now);
        relay_report(a, now);
    }
}

static void tell_branches(struct agreement *a, struct span span, double now)
{
    int count = tree_branch_count(span, a->setup.fan_out);
    for (int index = 0; index < count; index++)
        voter_tell(a, tree_head(tree_branch(span, count, index)), AGREEMENT_REPORT, now);
}

/* Passes the outcome on to those that this rank asks. */
void relay_announce(struct agreement *a, double now)
{
    if (a->is_root) {
        voter_tell(a, 0, AGREEMENT_REPORT, now);
        tell_branches(a, (struct span){1, a->setup.size}, now);
    }
    tell_branches(a, a->below, now);
    for (int i = 0; a->wards && i < a->voter_count; i++)
        if (a->voters[i].is_ward)
            voter_tell(a, a->voters[i].rank, AGREEMENT_REPORT, now);
}
