/* One of NCCL's connections: messages in one direction, over a channel that has a single peer. */
#ifndef XYLEM_NCCL_CONNECTION_H
#define XYLEM_NCCL_CONNECTION_H

#include "abi.h"
#include "channel/channel.h"
#include "host.h"
#include "line.h"

#include <pthread.h>

enum {
    PIECE_BYTES = MAX_TRANSFER_BYTES,
    MOST_PIECES = 2 /* besides the first of each message */
};

/* One message. Its head tells its length, and holds it too if it is small and no GPU can be involved. */
struct request {
    struct list node;
    struct connection *connection;
    uint8_t *data;
    struct region *region; /* may be null */
    size_t bytes;          /* a receive's room, until its head has come */
    size_t started;        /* of those bytes */
    unsigned busy_pieces;
    struct transfer head, first_piece;
    bool has_length, done;
};

struct piece {
    struct request *request; /* null while it is free */
    struct transfer transfer;
};

/* What each end tells the other of its device. */
struct terms {
    char host[64], transport[32], device[XYLEM_DEVICE_NAME_BYTES];
    uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES];
    struct route_limits limits;
    uint32_t pid, memory_kinds;
};

/* Who has asked for a connection, and over which device. */
struct origin {
    const struct host *host;
    const void *owner; /* NCCL's context; null before version 11 */
    int device;
};

/* NCCL's threads and the caretaker share it, under its lock. */
struct connection {
    struct list node; /* the caretaker's */
    struct origin origin;
    struct keyed_list leases; /* see registration.h */
    int socket;               /* the line's, by which the caretaker knows it */
    _Atomic bool has_news;    /* the line may have something to read */
    _Atomic bool attended;    /* NCCL has made progress since the caretaker last looked */
    _Atomic bool unsettled;   /* the caretaker is to keep looking */

    pthread_mutex_t lock;
    bool sends;
    struct line line;
    struct phrase peer_name;
    struct route route;
    struct channel *channel; /* null after a failure */
    struct channel_failure failure;
    struct channel_stats stats;
    struct channel_demand demand;  /* stays zero: every message here is point-to-point, and so has a budget */
    double last_moved, last_heard; /* the first counts this end's calls too */
    bool opened;                   /* its link has come up */
    bool peer_takes_gpu_memory;
    bool counts_as_down; /* in the outage of its device */

    struct list unfinished, spare; /* requests, the first in the order of their start */
    struct request requests[NCCL_MOST_REQUESTS];
    struct piece pieces[MOST_PIECES];
    unsigned busy_pieces;
    uint64_t messages, later_pieces; /* so far */
};

/* connection.c. These take the lock themselves. */
struct terms terms_of(struct origin origin);

/* Takes over the line, even if it fails. */
xylem_status connection_create(struct line line, struct origin origin, struct terms theirs, bool sends,
                               struct connection **out);
xylem_status connection_check_open(struct connection *connection, bool *open);

/* Gives a null request if all are in use. */
xylem_status connection_post(struct connection *connection, void *data, size_t bytes, struct region *region,
                             struct request **request);

/* Frees the request once it is done. */
xylem_status connection_test(struct request *request, bool *done, size_t *bytes);

/* These two are for GPU memory. */
xylem_status connection_pin(struct connection *connection, struct region *region);
xylem_status connection_flush(struct connection *connection, struct region *region, const void *data);

/* Afterwards the connection does not touch that memory. It fails if a request still needed it. */
void connection_leave_region(struct connection *connection, const struct region *region);

/* Makes progress in NCCL's stead, unless NCCL is doing so. */
void connection_look_after(struct connection *connection);

void connection_close(struct connection *connection);

/* requests.c, with the lock held. A send goes out in the next requests_advance. */
void request_start(struct connection *connection, struct request *request);
bool requests_advance(struct connection *connection); /* true if any did */
bool requests_are_arriving(const struct connection *connection);

/* failover.c, with the lock held. */
extern const struct link_keeper connection_keeper;
void failover_forget(struct connection *connection);

static inline const struct device *origin_device(struct origin origin)
{
    return origin.host->route.devices[origin.device];
}

static inline int peer_rank(const struct connection *connection)
{
    return connection->sends;
}

/* Records the thread's last error, unless the connection has failed already. */
static inline void connection_fail(struct connection *connection, xylem_status status)
{
    if (connection->failure.status != XYLEM_OK)
        return;
    connection->failure.status = status;
    text_copy(connection->failure.text, sizeof connection->failure.text, error_latest());
}

#endif
