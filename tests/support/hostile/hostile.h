/* A transport between the processes of one host that is as awkward as xylem/transport.h allows, and fails a
 * link whose user breaks that contract.
 *
 * HOSTILE_SEED picks the delays and refusals. HOSTILE_MAX_WRITE is the longest write, in bytes.
 * With HOSTILE_BREAK_ODDS, one write in that many breaks its link, and the library can close links. Without,
 * this stands for a module that was built for release 1.0. Each letter of the setting `devices` is a device,
 * on the wire of that letter: see wires.h. */
#ifndef HOSTILE_H
#define HOSTILE_H

#include "wires.h"

#include <xylem/transport.h>

#include <pthread.h>

enum {
    MAX_INLINE = 48,
    SEND_QUEUE = 16,
    CAUSE_BYTES = 160
};

struct xylem_region {
    xylem_region *next;
    uint8_t *memory;
    uint64_t bytes;
    uint64_t key;
    bool writable;
};

/* Any thread may use it; the lock guards what follows it. */
struct xylem_device {
    const xylem_services *services;
    uint64_t max_write, break_odds;
    struct wire *wire;
    pthread_mutex_t lock;
    uint64_t random;
    xylem_region *regions;
};

/* What precedes a write's bytes on the socket. */
struct header {
    xylem_remote target;
    uint64_t accepted; /* how many writes the link had accepted when this one left */
    uint64_t notification;
};

/* A write waits twice on each side: to be read and to be reported, then to land and to be reported. */
struct outgoing {
    xylem_write write;
    uint64_t source_key;
    uint64_t due;
    bool sent;
};

struct incoming {
    struct header header;
    uint8_t *payload;
    uint64_t bytes;
    uint64_t due;
    bool landed;
};

enum link_state {
    LINK_OPEN,
    LINK_CONNECTING,
    LINK_CONNECTED,
    LINK_BROKEN, /* FAILED follows the arrivals that it still holds */
    LINK_FAILED,
};

struct xylem_link {
    xylem_endpoint *endpoint;
    xylem_link *next;
    void *context;
    enum link_state state;
    char cause[CAUSE_BYTES];
    uint64_t connect_due;
    int listener, socket;
    bool active; /* it belongs to the lower rank */
    bool full;   /* the socket takes nothing more for now */
    bool closing;
    bool astray; /* its other end is on another wire */

    uint64_t accepted, reported;
    size_t depth, outgoing_count, incoming_count;
    struct outgoing outgoing[SEND_QUEUE];
    uint8_t *payloads;
    struct incoming incoming[]; /* one more than the depth, to see an excess */
};

/* One thread at a time uses it. */
struct xylem_endpoint {
    xylem_device *device;
    xylem_link *links;
    int epoll;
    uint64_t random;
    uint64_t polls; /* the clock by which things fall due */
    bool refused;
};

struct batch {
    xylem_event *events;
    size_t count, capacity;
};

/* device.c */
uint64_t next_random(uint64_t *state);
/* These return what is wrong, or NULL. */
const char *check_source(xylem_device *device, const xylem_write *write, uint64_t *key);
const char *land(xylem_device *device, xylem_remote target, const void *payload, uint64_t bytes);

/* endpoint.c */
xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened);
void endpoint_close(xylem_endpoint *endpoint);
xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info);
xylem_status link_connect(xylem_link *link, const uint8_t *address);
size_t endpoint_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity);
bool endpoint_arm(xylem_endpoint *endpoint, int *descriptor);
void link_break(xylem_link *link, const char *cause);
void link_close(xylem_link *link);
void link_set_full(xylem_link *link, bool full);

/* traffic.c */
uint64_t random_due(xylem_endpoint *endpoint);
size_t link_write(xylem_link *link, const xylem_write *writes, size_t count);
void link_receive(xylem_link *link);
void link_advance(xylem_link *link, struct batch *batch);

#endif
