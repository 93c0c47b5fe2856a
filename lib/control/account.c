/* Puts a wait's blame into words. */
#include "control/account.h"

#include "control/causes.h"
#include "util/clock.h"
#include "util/numbers.h"

#include <inttypes.h>

struct finding wait_finding(const struct wait *wait)
{
    const struct blame *blame = &wait->blame;
    const struct edge *own = &wait->edge;
    if (blame->kind == BLAME_UNKNOWN || blame->kind == BLAME_OPEN)
        return (struct finding){own->kind, own};
    if (blame->kind != BLAME_STUCK)
        return (struct finding){blame->kind, &blame->edge};
    /* Any link of the circle may be the bad one, and one through a network is likelier than shared memory. */
    bool own_is_suspect = own->kind == BLAME_BLOCKED && !wait->group->job->routes[own->route].maps;
    return (struct finding){BLAME_BLOCKED, own_is_suspect ? own : &blame->edge};
}

static void describe_deadlock(const struct job *job, const struct blame *blame, const char *waited)
{
    size_t members = smaller(blame->length, NAMED_MEMBERS), edges = smaller(blame->late_count, NAMED_EDGES);
    error_set("deadlock after %s: ranks", waited);
    for (size_t i = members; i-- > 0;)
        error_set("%s %d%s", error_latest(), blame->members[i], i ? "," : "");
    error_set("%s%s wait for each other in a circle", error_latest(),
              blame->length > members ? phrase(" and %zu more", blame->length - members).text : "");
    for (size_t i = edges; i-- > 0;) {
        const struct edge *edge = &blame->late[i];
        error_set(
            "%s; %s is in %s and waits for rank %d%s", error_latest(),
            member_name(job, edge->waiter, edge->group, edge->waiters_rank).text, edge->call, edge->member,
            edge->kind == BLAME_UNBUILT ? ", which has created no communicator with that list and name" : "");
    }
    error_set("%s; check the order of the calls", error_latest());
}

static void describe_link(const struct job *job, const struct edge *edge, const char *who, const char *waited)
{
    const struct route *route = &job->routes[edge->route];
    error_set("%s is alive%s, but nothing has passed between it and %s for %s, by %s on %s; "
              "check the link, its MTU, and any firewall (RoCE needs UDP port 4791)",
              who,
              edge->subject == SUBJECT_COLLECTIVE
                  ? phrase(" and has made call #%" PRIu64, edge->sequence).text
                  : "",
              member_number(edge->waiter, edge->group, edge->waiters_rank).text, waited,
              route->device_count ? route->devices[0]->transport->name : "a transport",
              route->device_count ? route_name_devices(route).text : "their hosts");
}

static void describe_edge(const struct job *job, struct finding finding, const char *waited)
{
    const struct edge *edge = finding.edge;
    struct rank_name who = edge->member < 0 ? (struct rank_name){"any rank"}
                                            : member_name(job, edge->member, edge->group, edge->rank);
    /* Where packets are lost one way only, this may be the word of the rank that is cut off. */
    if (finding.kind == BLAME_SILENT)
        error_set("%s is not answering after %s; it may be stopped, swapped out, or cut off from %s",
                  who.text, waited, member_name(job, edge->waiter, "", 0).text);
    else if (finding.kind == BLAME_UNBUILT)
        error_set("%s is alive but has not created the communicator after %s; check that its ranks give the "
                  "same list and name",
                  who.text, waited);
    else if (finding.kind != BLAME_UNKNOWN && edge->subject == SUBJECT_SHRINK)
        error_set("%s is alive but has not %s shrink after %s", who.text,
                  finding.kind == BLAME_LATE ? "called" : "finished", waited);
    else if (finding.kind == BLAME_LATE)
        error_set("%s is alive but has not made call #%" PRIu64 " after %s; %s", who.text, edge->sequence,
                  waited,
                  edge->latest ? phrase("its last was #%" PRIu64, edge->latest).text : "it has made none");
    else if (finding.kind == BLAME_UNMATCHED)
        error_set("%s is alive but has not made the send or receive that %s waits for after %s; check the "
                  "peers and tags",
                  who.text, member_number(edge->waiter, edge->group, edge->waiters_rank).text, waited);
    else if (finding.kind == BLAME_BLOCKED)
        describe_link(job, edge, who.text, waited);
    else
        error_set("nothing has come from %s for %s to %s", who.text, waited,
                  member_name(job, edge->waiter, edge->group, edge->waiters_rank).text);
}

/* A chain that has just moved takes a moment to find its far end again, and the deadline may come first. */
static void add_earlier_blame(const struct wait *wait, int32_t named)
{
    const struct blamed *earlier = &wait->earlier;
    bool is_open = wait->blame.kind == BLAME_OPEN;
    if (earlier->seconds > (is_open ? 0 : clock_awake() - wait->blamed_since) && earlier->member != named)
        error_set("%s; before that, the wait led to %s, which was %s", error_latest(),
                  member_name(wait->group->job, earlier->member, "", 0).text,
                  earlier->was_silent ? "not answering" : "late");
}

void wait_describe(const struct wait *wait, double seconds)
{
    struct finding finding = wait_finding(wait);
    if (finding.kind == BLAME_DEADLOCK)
        describe_deadlock(wait->group->job, &wait->blame, phrase_seconds(seconds).text);
    else
        describe_edge(wait->group->job, finding, phrase_seconds(seconds).text);
    /* A rank that is blocked on one thread may be late on another, so it is named too. */
    const struct edge *own = &wait->edge;
    if (finding.kind != BLAME_DEADLOCK && finding.edge != own && own->kind != BLAME_BLOCKED &&
        own->member != finding.edge->member)
        error_set("%s; the wait runs through rank %d", error_latest(), own->member);
    if (finding.kind != BLAME_DEADLOCK)
        add_earlier_blame(wait, finding.edge->member);
    cause_add_to_error(wait->blame.cause);
}
