/* Prints a job's snapshot for people: the culprits first, and all of it on one screen. */
#include "../output.h"
#include "job.h"
#include "rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_CULPRITS = 3,
    MOST_MEMBERS = 12, /* of all the deadlocks that are shown */
    MOST_CALL_ROWS = 12,
    MOST_FAILURE_ROWS = 3,
    MOST_LINKS = 4,
    MOST_HOSTS = 3
};

static struct phrase identity_of(const struct snapshot *snapshot, int rank)
{
    const struct rank_state *state = &snapshot->ranks[rank];
    return state->host ? phrase("rank %d (%s, pid %d)", rank, state->host, state->pid)
                       : phrase("rank %d", rank);
}

static struct phrase group_of(const struct stall *stall)
{
    return stall->group_name[0] ? phrase("\"%s\"", stall->group_name) : phrase("group %s", stall->group_id);
}

static struct phrase folded_copy(const struct ranks *ranks)
{
    struct ranks copy = {0};
    for (size_t i = 0; i < ranks->count; i++)
        ranks_add(&copy, ranks->items[i]);
    struct phrase text = ranks_fold(&copy);
    free(copy.items);
    return text;
}

/* ", on node1, node2", since ranks that share a fault often share a host. */
static struct phrase hosts_of(const struct snapshot *snapshot, const struct ranks *ranks)
{
    const char *named[MOST_HOSTS];
    size_t count = 0;
    struct phrase text = {""};
    for (size_t i = 0; i < ranks->count; i++) {
        const char *host = snapshot->ranks[ranks->items[i]].host;
        for (size_t j = 0; host && j < count; j++)
            host = strcmp(host, named[j]) == 0 ? NULL : host;
        if (!host)
            continue;
        if (count == MOST_HOSTS)
            return phrase("%s and more", text.text);
        text_append(text.text, sizeof text.text, "%s%s", count ? ", " : ", on ", host);
        named[count++] = host;
    }
    return text;
}

static struct phrase whom_it_holds_up(const struct culprit *culprit)
{
    return culprit->held_up.count ? phrase(", and holds up %s", folded_copy(&culprit->held_up).text)
                                  : (struct phrase){""};
}

static void print_deadlock(const struct snapshot *snapshot, const struct culprits *culprits,
                           const struct culprit *deadlock)
{
    const struct ranks *members = &deadlock->members;
    size_t most = MOST_MEMBERS / (culprits->count < MOST_CULPRITS ? culprits->count : MOST_CULPRITS);
    say("a deadlock joins %s%s", folded_copy(members).text, whom_it_holds_up(deadlock).text);
    for (size_t i = 0; i < members->count && i < most; i++) {
        const struct stall *call = culprits->circling[members->items[i]];
        if (call)
            say("  %s waits for rank %d, in %s of %s", identity_of(snapshot, call->rank).text, call->awaited,
                call->what, group_of(call).text);
        else
            say("  %s: %s", identity_of(snapshot, members->items[i]).text, deadlock->witness->account);
    }
    if (members->count > most)
        say("  and so on round the circle; --json lists every member");
}

static const char *const fault_phrases[FAULT_COUNT] = {[FAULT_DEAD] = "is dead",
                                                       [FAULT_SILENT] = "does not answer",
                                                       [FAULT_LEFT] = "has left the job",
                                                       [FAULT_DEADLOCK] = "is in a deadlock",
                                                       [FAULT_UNREACHABLE] = "is cut off from a peer",
                                                       [FAULT_LATE] = "is late"};

static void print_culprit(const struct snapshot *snapshot, const struct culprit *culprit)
{
    const struct stall *witness = culprit->witness;
    say("%s %s%s", identity_of(snapshot, culprit->members.items[0]).text, fault_phrases[culprit->fault],
        whom_it_holds_up(culprit).text);
    say("  rank %d says of %s in %s: %s", witness->rank, witness->what, group_of(witness).text,
        witness->account);
}

static void print_further_culprits(const struct snapshot *snapshot, const struct culprits *culprits)
{
    for (int fault = 0; fault < FAULT_COUNT; fault++) {
        struct ranks ranks = {0};
        for (size_t i = MOST_CULPRITS; i < culprits->count; i++)
            for (size_t j = 0; (int)culprits->items[i].fault == fault && j < culprits->items[i].members.count;
                 j++)
                ranks_add(&ranks, culprits->items[i].members.items[j]);
        if (ranks.count == 1)
            say("%s %s", identity_of(snapshot, ranks.items[0]).text, fault_phrases[fault]);
        else if (ranks.count > 1)
            say("each of %s %s%s", folded_copy(&ranks).text, fault_phrases[fault],
                hosts_of(snapshot, &ranks).text);
        free(ranks.items);
    }
}

static void print_culprits(const struct snapshot *snapshot, const struct culprits *culprits)
{
    if (culprits->count > 0)
        heading(culprits->count == 1 ? "Culprit" : "Culprits");
    for (size_t i = 0; i < culprits->count && i < MOST_CULPRITS; i++) {
        if (culprits->items[i].fault == FAULT_DEADLOCK)
            print_deadlock(snapshot, culprits, &culprits->items[i]);
        else
            print_culprit(snapshot, &culprits->items[i]);
    }
    print_further_culprits(snapshot, culprits);
}

static struct phrase ranks_of(const struct row *row)
{
    struct ranks ranks = {0};
    for (size_t i = 0; i < row->count; i++)
        ranks_add(&ranks, row->stalls[i]->rank);
    struct phrase text = ranks_fold(&ranks);
    free(ranks.items);
    return text;
}

static struct phrase groups_of(const struct row *row)
{
    size_t count = row_group_count(row);
    if (count == 1)
        return group_of(row->stalls[0]);
    struct phrase name = row_group_name(row);
    return name.text[0] ? phrase("%zu groups \"%s\"", count, name.text) : phrase("%zu groups", count);
}

static struct phrase duration_of(const struct row *row)
{
    double shortest = INFINITY;
    for (size_t i = 0; i < row->count; i++)
        shortest = fmin(shortest, row->stalls[i]->seconds);
    struct phrase least = phrase_seconds(shortest), most = phrase_seconds(row->longest_seconds);
    return strcmp(least.text, most.text) == 0 ? most : phrase("%s to %s", least.text, most.text);
}

/* How far round the job's ranks the awaited one is, by the shorter way. */
static int step_of(const struct snapshot *snapshot, const struct stall *stall)
{
    int step = (stall->awaited - stall->rank + snapshot->size) % snapshot->size;
    return step > snapshot->size / 2 ? step - snapshot->size : step;
}

static struct phrase awaited_by(const struct snapshot *snapshot, const struct row *row)
{
    struct ranks awaited = {0};
    int step = step_of(snapshot, row->stalls[0]);
    bool awaits_anyone = false, is_a_ring = row->count > 2;
    for (size_t i = 0; i < row->count; i++) {
        if (row->stalls[i]->awaited == NO_RANK)
            awaits_anyone = true;
        else
            ranks_add(&awaited, row->stalls[i]->awaited);
        is_a_ring &= step_of(snapshot, row->stalls[i]) == step;
    }
    struct phrase text = ranks_fold(&awaited);
    free(awaited.items);
    if (awaited.count == 0)
        return phrase("any rank");
    if (awaited.count > 1 && is_a_ring && !awaits_anyone)
        return phrase("the rank %d %s each", abs(step), step < 0 ? "below" : "above");
    return phrase("%s%s%s", awaited.count > 1 ? "one of " : "", text.text,
                  awaits_anyone ? " or any rank" : "");
}

static void print_call_row(const struct snapshot *snapshot, const struct row *row)
{
    static const char *const verbs[NEED_COUNT] = {"only posted, for", "watching for", "waiting for"};
    say("%s: %s in %s for %s, %s %s", ranks_of(row).text, row_what(row).text, groups_of(row).text,
        duration_of(row).text, verbs[row->stalls[0]->need], awaited_by(snapshot, row).text);
}

static void print_failure_row(const struct row *row)
{
    say("%s: %s in %s", ranks_of(row).text, row_what(row).text, groups_of(row).text);
    say("  rank %d says: %s", row->stalls[0]->rank, row->stalls[0]->account);
}

static void print_rows(const struct snapshot *snapshot, bool failures)
{
    size_t most = failures ? MOST_FAILURE_ROWS : MOST_CALL_ROWS;
    struct rows rows = rows_fold(snapshot, failures, most);
    if (rows.count > 0)
        heading(failures ? "Communicators that have failed" : "Calls that stand still");
    for (size_t i = 0; i < rows.count && i < most; i++) {
        if (failures)
            print_failure_row(&rows.items[i]);
        else
            print_call_row(snapshot, &rows.items[i]);
    }
    if (rows.count > most)
        say("and %zu more kinds; --json lists all", rows.count - most);
    rows_destroy(&rows);
}

static void print_links(const struct snapshot *snapshot)
{
    size_t unlisted_down = 0;
    if (snapshot->link_count > 0)
        heading("Links that have failed");
    for (size_t i = 0; i < snapshot->link_count; i++) {
        const struct link_state *link = &snapshot->links[i];
        if (i >= MOST_LINKS) {
            unlisted_down += link->is_down;
            continue;
        }
        say("%s of %s to %s%s%s: %s for %s, after %d failure%s", link->device,
            identity_of(snapshot, link->rank).text, link->peer_device, link->peer_device[0] ? " of " : "",
            identity_of(snapshot, link->peer).text, link->is_down ? "down" : "up again",
            phrase_seconds(link->seconds).text, link->failures, link->failures == 1 ? "" : "s");
        if (link->is_down)
            say("  %s", link->cause);
    }
    if (snapshot->link_count > MOST_LINKS)
        say("and %zu more, of which %zu are down; --json lists all", snapshot->link_count - MOST_LINKS,
            unlisted_down);
}

static bool is_in_a_stalled_call(const struct rank_state *state)
{
    each_stall(stall, state)
        if (!stall->is_failure && !stall_is_harmless(stall))
            return true;
    return false;
}

static void print_other_ranks(const struct snapshot *snapshot)
{
    static const enum presence order[] = {PRESENCE_ANSWERED, PRESENCE_LEFT, PRESENCE_DEAD, PRESENCE_SILENT};
    static const char *const labels[PRESENCE_COUNT] = {[PRESENCE_ANSWERED] = "in no stalled call",
                                                       [PRESENCE_LEFT] = "left the job",
                                                       [PRESENCE_DEAD] = "dead",
                                                       [PRESENCE_SILENT] = "do not answer"};
    bool has_heading = false;
    for (size_t i = 0; i < PRESENCE_COUNT; i++) {
        struct ranks ranks = {0};
        for (int rank = 0; rank < snapshot->size; rank++)
            if (snapshot->ranks[rank].presence == order[i] && !is_in_a_stalled_call(&snapshot->ranks[rank]))
                ranks_add(&ranks, rank);
        if (ranks.count == (size_t)snapshot->size && order[i] == PRESENCE_ANSWERED)
            ranks.count = 0; /* that goes without saying */
        if (ranks.count > 0 && !has_heading)
            heading("Other ranks");
        has_heading |= ranks.count > 0;
        if (ranks.count == 1)
            say("%s: %s", labels[order[i]], identity_of(snapshot, ranks.items[0]).text);
        else if (ranks.count > 1)
            say("%s: %s%s", labels[order[i]], folded_copy(&ranks).text,
                order[i] == PRESENCE_ANSWERED ? "" : hosts_of(snapshot, &ranks).text);
        free(ranks.items);
    }
    if (snapshot->cut_short)
        say("the asked process hung up early, so these may only have lacked the time; ask another rank");
}

void print_snapshot(const struct snapshot *snapshot, const struct culprits *culprits)
{
    const char *verdict = culprits->count > 0 ? "is held up" : "is in trouble, with no culprit to be seen";
    title("The job of %d ranks, asked through %s, %s", snapshot->size,
          identity_of(snapshot, snapshot->asked_rank).text,
          snapshot_is_well(snapshot) ? "is well: nobody is held up" : verdict);
    print_culprits(snapshot, culprits);
    print_rows(snapshot, false);
    print_rows(snapshot, true);
    print_links(snapshot);
    print_other_ranks(snapshot);
}
