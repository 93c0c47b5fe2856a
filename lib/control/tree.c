/* Moves frames along the start-up tree, and finds out who holds it up.
 *
 * A rank whose deadline has passed prods the relatives that it waits for. One that runs answers, and does the
 * same. So the rank next to a stopped one is the first to give up, and its account reaches all the others. */
#include "control/tree.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <errno.h>
#include <string.h>

/* How long a prodded relative has to answer, and how long one that did has to name the culprit. */
static const double answer_seconds = 1, verdict_seconds = 3;

/* What a relative has not taken by then goes out during the next wait, so that this rank keeps answering. */
static const double sending_seconds = 0.25;

static bool is_root(const struct rendezvous *rendezvous, const struct relative *relative)
{
    return relative == &rendezvous->parent && rendezvous->parent_is_root;
}

static struct phrase name_root(const struct rendezvous *rendezvous)
{
    return phrase("%s at %s", rendezvous_root_name(rendezvous->settings),
                  address_text(&rendezvous->root_addresses.items[0]).text);
}

static xylem_status fail_on(struct rendezvous *rendezvous, const struct relative *relative, int error)
{
    if (error == ENOMEM)
        return fail_no_memory("the rendezvous");
    rendezvous->failure_is_shared = true;
    bool root = is_root(rendezvous, relative);
    if (error == ETIMEDOUT && root)
        return fail(XYLEM_ERR_TIMEOUT, "start-up: %s has not answered after %s", name_root(rendezvous).text,
                    phrase_seconds(rendezvous->settings->timeout).text);
    if (error == ETIMEDOUT)
        return fail(
            XYLEM_ERR_TIMEOUT,
            "start-up: of %d ranks, rank %d has not answered by the deadline; look for a stopped process",
            rendezvous->settings->size, relative->rank);
    if (error == EMSGSIZE && root)
        return fail(XYLEM_ERR_TRANSPORT,
                    "start-up: what listens at %s is not xylem's rank 0; check XYLEM_ROOT",
                    address_text(&rendezvous->root_addresses.items[0]).text);
    if (error == EMSGSIZE)
        return fail(XYLEM_ERR_TRANSPORT, "start-up: rank %d sent a malformed message", relative->rank);
    rendezvous->parent_hung_up = relative == &rendezvous->parent;
    if (root)
        return fail(XYLEM_ERR_PEER_LOST, "start-up: %s closed the connection; look at its output",
                    name_root(rendezvous).text);
    return fail(XYLEM_ERR_PEER_LOST, "start-up: rank %d was lost after it had joined; look at its output",
                relative->rank);
}

xylem_status tree_hear(struct rendezvous *rendezvous, struct relative *relative, uint32_t kind, size_t limit,
                       struct hearing *hearing)
{
    while (!hearing->is_whole) {
        struct frame frame;
        const uint8_t *body;
        int error = frame_receive(&relative->connection, larger(limit, ERROR_TEXT_BYTES), &frame, &body);
        if (error)
            return error == EAGAIN ? XYLEM_OK : fail_on(rendezvous, relative, error);
        if (frame.kind == RENDEZVOUS_FAILURE) {
            rendezvous->failure_is_shared = true;
            return rendezvous_take_failure(frame, body);
        }
        if (frame.kind == RENDEZVOUS_IMPATIENT) {
            hearing->is_impatient = true;
            rendezvous_send(&relative->connection, (struct frame){.kind = RENDEZVOUS_STILL_HERE}, NULL, 0);
        } else if (frame.kind == RENDEZVOUS_STILL_HERE) {
            hearing->has_answered = true;
        } else if (kind && frame.kind == kind && frame.bytes <= limit) {
            hearing->is_whole = true;
            break;
        } else {
            return fail_on(rendezvous, relative, EMSGSIZE);
        }
        frame_done(&relative->connection);
    }
    return XYLEM_OK;
}

xylem_status tree_send(struct rendezvous *rendezvous, struct relative *relative, enum rendezvous_frame kind,
                       const void *body, size_t bytes)
{
    int error = rendezvous_send(&relative->connection, (struct frame){.bytes = (uint32_t)bytes, .kind = kind},
                                body, clock_awake() + sending_seconds);
    if (!error || error == ETIMEDOUT)
        return XYLEM_OK;
    /* It may have left its reason. */
    TRY(error == ENOMEM ? XYLEM_OK : tree_hear(rendezvous, relative, 0, 0, &(struct hearing){0}));
    return fail_on(rendezvous, relative, error);
}

xylem_status tree_send_down(struct rendezvous *rendezvous, enum rendezvous_frame kind, const void *body,
                            size_t bytes)
{
    for (size_t i = 0; i < rendezvous->child_count; i++)
        TRY(tree_send(rendezvous, &rendezvous->children[i], kind, body, bytes));
    return XYLEM_OK;
}

struct relative *tree_add_child(struct rendezvous *rendezvous, struct visitor *visitor)
{
    struct relative *child = &rendezvous->children[rendezvous->child_count++];
    *child = (struct relative){visitor->connection, visitor->rank};
    visitor->connection = (struct connection){.socket = -1};
    return child;
}

static xylem_status adopt_visitors(struct rendezvous *rendezvous, struct door *door)
{
    TRY(door_accept(door));
    for (struct visitor *visitor = door->visitors; visitor < door->visitors + MOST_VISITORS; visitor++) {
        TRY(door_hear(rendezvous, door, visitor));
        if (visitor->connection.socket < 0 || visitor->state != VISITOR_JOINING)
            continue;
        if (rendezvous->child_count < BRANCHES)
            TRY(tree_send(rendezvous, tree_add_child(rendezvous, visitor), RENDEZVOUS_ADOPTED, NULL, 0));
        frame_disconnect(&visitor->connection);
    }
    return XYLEM_OK;
}

/* One wait, for a frame from the parent or from every child. The parent comes last in each list. */
struct vigil {
    struct rendezvous *rendezvous;
    bool for_parent;
    enum rendezvous_frame kind;
    size_t limit;
    struct door *door;
    struct bytes *bodies; /* the parent's, or one for each child */
    struct hearing hearings[MOST_OFFSPRING + 1];
    bool has_delivered[MOST_OFFSPRING + 1];
    double prodded_at; /* INFINITY until then */
};

/* Null for a child that is not there, or the root's parent. */
static struct relative *relative_at(const struct vigil *vigil, size_t index)
{
    struct rendezvous *rendezvous = vigil->rendezvous;
    if (index == MOST_OFFSPRING)
        return rendezvous->parent.connection.socket >= 0 ? &rendezvous->parent : NULL;
    return index < rendezvous->child_count ? &rendezvous->children[index] : NULL;
}

static bool is_due(const struct vigil *vigil, size_t index)
{
    return relative_at(vigil, index) && vigil->for_parent == (index == MOST_OFFSPRING) &&
           !vigil->has_delivered[index];
}

/* The first relative that still owes its frame, or null. With `only_silent`, one that has not answered
 * either. */
static struct relative *find_awaited(const struct vigil *vigil, bool only_silent)
{
    for (size_t i = 0; i <= MOST_OFFSPRING; i++)
        if (is_due(vigil, i) && !(only_silent && vigil->hearings[i].has_answered))
            return relative_at(vigil, i);
    return NULL;
}

/* Takes over the connection's buffer, which may be large. */
static void take_body(struct relative *relative, struct bytes *body)
{
    *body = relative->connection.in;
    relative->connection.in = (struct bytes){0};
    bytes_consume(body, sizeof(struct frame));
}

/* A relative that has delivered is still heard, since it may grow impatient. */
static xylem_status attend_to(struct vigil *vigil, size_t index)
{
    struct relative *relative = relative_at(vigil, index);
    struct hearing *hearing = &vigil->hearings[index];
    /* A connection that has broken shows when it is read. */
    net_send(relative->connection.socket, &relative->connection.out);
    TRY(tree_hear(vigil->rendezvous, relative, is_due(vigil, index) ? vigil->kind : 0, vigil->limit,
                  hearing));
    if (hearing->is_whole) {
        take_body(relative, &vigil->bodies[vigil->for_parent ? 0 : index]);
        vigil->has_delivered[index] = true;
        hearing->is_whole = false;
    }
    if (hearing->is_impatient)
        vigil->rendezvous->deadline = fmin(vigil->rendezvous->deadline, clock_awake());
    return XYLEM_OK;
}

static xylem_status hear_all(struct vigil *vigil)
{
    /* The parent comes first, since a failure of its is the likelier first cause. */
    for (size_t i = MOST_OFFSPRING + 1; i-- > 0;)
        TRY(relative_at(vigil, i) ? attend_to(vigil, i) : XYLEM_OK);
    return vigil->door ? adopt_visitors(vigil->rendezvous, vigil->door) : XYLEM_OK;
}

static void sleep_until_ready(const struct vigil *vigil, double deadline)
{
    struct pollfd polled[MOST_OFFSPRING + 1 + MOST_VISITORS + 1];
    size_t count = vigil->door ? door_list(vigil->door, polled) : 0;
    for (size_t i = 0; i <= MOST_OFFSPRING; i++) {
        const struct relative *relative = relative_at(vigil, i);
        if (relative)
            polled[count++] = (struct pollfd){relative->connection.socket,
                                              relative->connection.out.count ? POLLIN | POLLOUT : POLLIN, 0};
    }
    poll(polled, count, milliseconds_until(deadline));
}

static void prod(struct vigil *vigil)
{
    vigil->prodded_at = clock_awake();
    for (size_t i = 0; i <= MOST_OFFSPRING; i++)
        if (is_due(vigil, i))
            rendezvous_send(&relative_at(vigil, i)->connection, (struct frame){.kind = RENDEZVOUS_IMPATIENT},
                            NULL, 0);
}

/* Ranks deep in the tree stay quiet about their parents, since the root says who has not joined. */
static void warn_if_due(const struct vigil *vigil, const struct relative *awaited)
{
    struct rendezvous *rendezvous = vigil->rendezvous;
    if (!rendezvous_claim_warning(rendezvous))
        return;
    if (is_root(rendezvous, awaited))
        log_at(XYLEM_LOG_WARN,
               "start-up: rank %d waits for %s, which says in its own output whom it waits for",
               rendezvous->settings->rank, name_root(rendezvous).text);
    else if (!vigil->for_parent)
        log_at(XYLEM_LOG_WARN, "start-up: rank %d waits for rank %d, or for a rank that that one waits for",
               rendezvous->settings->rank, awaited->rank);
}

static xylem_status keep(struct vigil *vigil)
{
    struct rendezvous *rendezvous = vigil->rendezvous;
    for (vigil->prodded_at = INFINITY;;) {
        TRY(hear_all(vigil));
        const struct relative *awaited = find_awaited(vigil, false), *silent = find_awaited(vigil, true);
        if (!awaited)
            return XYLEM_OK;
        TRY(rendezvous_check_wanted(rendezvous));
        double now = clock_awake();
        if (now >= rendezvous->deadline && vigil->prodded_at == INFINITY)
            prod(vigil);
        double end = vigil->prodded_at + (silent ? answer_seconds : verdict_seconds);
        if (now >= end)
            return fail_on(rendezvous, silent ? silent : awaited, ETIMEDOUT);
        warn_if_due(vigil, awaited);
        sleep_until_ready(vigil, fmin(end < INFINITY ? end : rendezvous->deadline, rendezvous->warn_at));
    }
}

xylem_status tree_await_parent(struct rendezvous *rendezvous, enum rendezvous_frame kind, size_t limit,
                               struct door *door, struct bytes *body)
{
    xylem_status status = keep(&(struct vigil){rendezvous, true, kind, limit, door, .bodies = body});
    if (status != XYLEM_OK)
        bytes_free(body);
    return status;
}

xylem_status tree_await_children(struct rendezvous *rendezvous, size_t limit,
                                 struct bytes bodies[MOST_OFFSPRING])
{
    memset(bodies, 0, MOST_OFFSPRING * sizeof *bodies);
    xylem_status status =
        keep(&(struct vigil){rendezvous, false, RENDEZVOUS_RECORDS, limit, .bodies = bodies});
    for (size_t i = 0; status != XYLEM_OK && i < MOST_OFFSPRING; i++)
        bytes_free(&bodies[i]);
    return status;
}
