/* Accepts callers during start-up, and tells the ranks of this job from strangers. */
#include "control/door.h"

#include "util/log.h"
#include "util/system.h"

#include <errno.h>
#include <string.h>

void door_init(struct door *door)
{
    *door = (struct door){.listener = -1, .password = RENDEZVOUS_JOIN};
    for (size_t i = 0; i < MOST_VISITORS; i++)
        door->visitors[i].connection.socket = -1;
}

void door_close(struct door *door)
{
    net_hang_up(&door->listener);
    for (size_t i = 0; i < MOST_VISITORS; i++)
        frame_disconnect(&door->visitors[i].connection);
}

/* A free place, or else that of the oldest silent visitor. -1 if all have shown the token. */
static int find_place(const struct door *door)
{
    int oldest = -1;
    for (int i = 0; i < MOST_VISITORS; i++) {
        const struct visitor *visitor = &door->visitors[i];
        if (visitor->connection.socket < 0)
            return i;
        if (visitor->state == VISITOR_SILENT &&
            (oldest < 0 || visitor->arrival < door->visitors[oldest].arrival))
            oldest = i;
    }
    return oldest;
}

size_t door_list(const struct door *door, struct pollfd *polled)
{
    size_t count = 0;
    for (size_t i = 0; i < MOST_VISITORS; i++)
        if (door->visitors[i].connection.socket >= 0)
            polled[count++] = (struct pollfd){door->visitors[i].connection.socket, POLLIN, 0};
    if (door->listener >= 0 && find_place(door) >= 0)
        polled[count++] = (struct pollfd){door->listener, POLLIN, 0};
    return count;
}

xylem_status door_accept(struct door *door)
{
    /* A visitor makes way only after it has had a turn to be heard. */
    uint64_t earlier = door->arrivals;
    for (int place; door->listener >= 0 && (place = find_place(door)) >= 0;) {
        struct visitor *visitor = &door->visitors[place];
        if (visitor->connection.socket >= 0 && visitor->arrival >= earlier)
            break;
        int socket = net_accept(door->listener);
        if (socket < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS))
            return fail_errno(XYLEM_ERR_RESOURCE, "start-up: cannot accept the other ranks");
        if (socket < 0)
            break;
        frame_disconnect(&visitor->connection);
        *visitor = (struct visitor){.connection.socket = socket, .arrival = door->arrivals++};
    }
    return XYLEM_OK;
}

void door_let_in(struct door *door, struct connection connection)
{
    int place = find_place(door);
    frame_disconnect(place < 0 ? &connection : &door->visitors[place].connection);
    if (place >= 0)
        door->visitors[place] = (struct visitor){connection, .arrival = door->arrivals++};
}

static xylem_status take_hello(struct rendezvous *rendezvous, struct visitor *visitor,
                               const struct hello *hello)
{
    if (!secrets_equal(hello->token, rendezvous->token, sizeof hello->token)) {
        /* Where jobs look for their root on several ports, one may well try another's. A stranger calls until
         * its deadline, so only its first call is news. */
        bool is_news = !rendezvous->has_met_other_token && !rendezvous->settings->spare_root_ports[0];
        rendezvous->has_met_other_token = true;
        log_at(is_news ? XYLEM_LOG_WARN : XYLEM_LOG_INFO,
               "start-up: dropped a connection that has another job's token");
        rendezvous_send_failure(
            &visitor->connection, XYLEM_ERR_ARGUMENT,
            "start-up: the job at this root has another token; check XYLEM_TOKEN and XYLEM_ROOT");
        frame_disconnect(&visitor->connection);
        return XYLEM_OK;
    }
    visitor->state = VISITOR_GREETED;
    visitor->rank = hello->rank;
    visitor->size = hello->size;
    if (hello->version == PROTOCOL_VERSION)
        return XYLEM_OK;
    return fail(
        XYLEM_ERR_MISMATCH,
        "start-up: rank %d speaks protocol version %u, and rank %d version %d; use one release of xylem",
        hello->rank, hello->version, rendezvous->settings->rank, PROTOCOL_VERSION);
}

static void take_join(struct rendezvous *rendezvous, struct visitor *visitor, enum rendezvous_frame kind,
                      const struct join *join)
{
    uint64_t identity = rendezvous_identity(rendezvous->settings);
    if (identity && join->identity && identity != join->identity) {
        log_at(XYLEM_LOG_INFO, "start-up: sent away a rank of another job");
        rendezvous->has_met_other_launch |= !rendezvous->settings->spare_root_ports[0];
        rendezvous_send(&visitor->connection, (struct frame){.kind = RENDEZVOUS_OTHER_JOB}, NULL, 0);
        frame_disconnect(&visitor->connection);
    } else if (kind == RENDEZVOUS_PROBE && !rendezvous_is_root(rendezvous->settings)) {
        /* The setting ports may have put this door on one of the root's spare ports. */
        frame_disconnect(&visitor->connection);
    } else if (kind == RENDEZVOUS_PROBE) {
        rendezvous_send(&visitor->connection, (struct frame){.kind = RENDEZVOUS_STILL_HERE}, NULL, 0);
    } else {
        visitor->state = VISITOR_JOINING;
        visitor->join = *join;
    }
}

xylem_status door_hear(struct rendezvous *rendezvous, const struct door *door, struct visitor *visitor)
{
    while (visitor->connection.socket >= 0 && visitor->state != VISITOR_JOINING) {
        struct frame frame;
        const uint8_t *body;
        union {
            struct hello hello;
            struct join join;
        } said;
        int error = frame_receive(&visitor->connection, sizeof said.hello, &frame, &body);
        if (error == EAGAIN || error == ENOMEM)
            return error == EAGAIN ? XYLEM_OK : fail_no_memory("the rendezvous");
        if (!error)
            memcpy(&said, body, frame.bytes);
        frame_done(&visitor->connection);
        if (!error && visitor->state == VISITOR_SILENT && frame.kind == RENDEZVOUS_HELLO &&
            frame.bytes == sizeof said.hello)
            TRY(take_hello(rendezvous, visitor, &said.hello));
        else if (!error && visitor->state == VISITOR_GREETED &&
                 (frame.kind == RENDEZVOUS_PROBE ? RENDEZVOUS_JOIN : frame.kind) == door->password &&
                 frame.bytes == sizeof said.join)
            take_join(rendezvous, visitor, frame.kind, &said.join);
        else
            frame_disconnect(&visitor->connection);
    }
    return XYLEM_OK;
}
