/* Works out the blame for a wait from the answer of the member that it waits for. */
#include "control/chain.h"

#include "util/clock.h"

#include <math.h>
#include <string.h>

static bool is_through_network(const struct job *job, const struct edge *edge)
{
    return !job->routes[edge->route].maps;
}

static struct blame extend(const struct wait *wait, struct blame chain)
{
    const struct edge *edge = &wait->edge;
    if (chain.length == 0 || !is_through_network(wait->group->job, &chain.edge))
        chain.edge = *edge;
    if (chain.length < NAMED_MEMBERS)
        chain.members[chain.length] = edge->waiter;
    chain.length++;
    if (edge->kind != BLAME_BLOCKED && chain.late_count++ < NAMED_EDGES)
        chain.late[chain.late_count - 1] = *edge;
    return chain;
}

static struct blame begin_chain(const struct wait *wait)
{
    return extend(wait, (struct blame){.kind = BLAME_OPEN, .leader = wait->id});
}

/* Works out a wait's blame from that of the wait which holds its member up. */
static struct blame follow(const struct wait *wait, struct blame onward)
{
    const struct job *job = wait->group->job;
    bool is_circle = onward.kind == BLAME_DEADLOCK || onward.kind == BLAME_STUCK;
    /* Old news could go round a circle for ever, unless the member that it blames or its age stops it. */
    bool is_stale = ++onward.hops > 2 * SUBJECT_COUNT * (uint32_t)job->settings.size ||
                    (onward.kind < BLAME_BLOCKED && onward.edge.member == job->settings.rank);
    if (is_circle && onward.leader == wait->id)
        return wait->blame.kind == onward.kind && wait->blame.leader == wait->id ? wait->blame
                                                                                 : begin_chain(wait);
    if (is_stale || onward.kind == BLAME_UNKNOWN || (onward.kind == BLAME_OPEN && onward.leader > wait->id))
        return begin_chain(wait);
    if (onward.kind != BLAME_OPEN)
        return onward;
    if (onward.leader != wait->id)
        return extend(wait, onward);
    onward.kind = onward.late_count ? BLAME_DEADLOCK : BLAME_STUCK;
    onward.hops = 0;
    return onward;
}

static bool is_member(const struct job *job, int32_t member)
{
    return member >= 0 && member < job->settings.size;
}

static bool is_sound_edge(const struct job *job, const struct edge *edge)
{
    return edge->kind <= BLAME_BLOCKED && is_member(job, edge->waiter) && is_member(job, edge->member) &&
           edge->route < job->route_count && !edge->group[sizeof edge->group - 1] &&
           !edge->call[sizeof edge->call - 1];
}

bool chain_is_sound(const struct job *job, const struct answer *answer)
{
    const struct blame *blame = &answer->blame;
    bool sound = answer->kind >= BLAME_UNBUILT && answer->kind <= BLAME_BLOCKED &&
                 blame->kind <= BLAME_STUCK && !blame->cause[sizeof blame->cause - 1] &&
                 is_sound_edge(job, &blame->edge);
    for (size_t i = 0; i < NAMED_EDGES; i++)
        sound &= is_sound_edge(job, &blame->late[i]);
    for (size_t i = 0; i < NAMED_MEMBERS; i++)
        sound &= is_member(job, blame->members[i]);
    return sound;
}

void chain_set_blame(struct wait *wait, struct blame blame)
{
    int32_t culprit = blame_culprit(&wait->blame);
    if (culprit != blame_culprit(&blame)) {
        double now = clock_awake(), seconds = now - wait->blamed_since;
        if (culprit >= 0 && seconds > wait->earlier.seconds)
            wait->earlier = (struct blamed){culprit, wait->blame.kind == BLAME_SILENT, seconds};
        wait->blamed_since = now;
    }
    wait->blame = blame;
}

void chain_apply(struct wait *wait, const struct answer *answer)
{
    struct edge *edge = &wait->edge;
    wait->unanswered_since = INFINITY;
    wait->peer_is_busy |= answer->is_busy != 0;
    edge->kind = answer->kind == BLAME_UNMATCHED && edge->link_is_suspect ? BLAME_BLOCKED : answer->kind;
    edge->latest = answer->latest;
    if (answer->is_held_up && !(edge->kind == BLAME_BLOCKED && edge->link_is_suspect)) {
        chain_set_blame(wait, follow(wait, answer->blame));
        return;
    }
    chain_set_blame(wait, (struct blame){.kind = edge->kind, .edge = *edge});
    if (!answer->is_held_up)
        memcpy(wait->blame.cause, answer->blame.cause, sizeof wait->blame.cause);
}
