/* Two endpoints of the transport under test in one process, with a tally of what each has reported.
 *
 * TRANSPORT_MODULE is the module's path. TRANSPORT_ROUTE is this host's address: by default the host part of
 * XYLEM_ROOT, or else loopback. TRANSPORT_PROVIDER and TRANSPORT_DEVICES stand for the settings. */
#ifndef PAIR_H
#define PAIR_H

#include <xylem/transport.h>

enum {
    MAX_LINKS = 4,
    MAX_WRITES = 4096,
    DEPTH = 32,
    MAX_BUFFERS = 8,
    PATIENCE_SECONDS = 30
};

struct end {
    xylem_link *link;
    xylem_link_info info;
    unsigned connected, failed, closed;
};

/* Zeroed pages of their own, registered with one side's device. */
struct buffer {
    uint8_t *bytes;
    size_t size;
    xylem_region *region;
    xylem_remote remote;
};

/* One write as the test follows it. Its number decides its notification. */
struct transfer {
    const uint8_t *source, *target;
    size_t bytes;
    unsigned written, notified;
};

struct side {
    xylem_device *device;
    xylem_device_info info;
    xylem_endpoint *endpoint;
    struct end ends[MAX_LINKS];
    struct buffer buffers[MAX_BUFFERS];
    size_t buffer_count;
    size_t written, notified, connected, failed, closed;
    bool may_fail;
};

extern const xylem_transport *transport;
extern struct side alice, bob;
extern struct transfer transfers[MAX_WRITES];
extern size_t transfer_count;
extern uint16_t first_port, last_port; /* of the devices opened next */
extern uint32_t link_depth;            /* of the links opened next; DEPTH at first */

void load_module(void);
xylem_status open_device(struct side *side);
/* Does both of those, and opens the endpoints. */
void pair_open(void);
void pair_close(void);

double now(void);
const char *last_error(void);
uint8_t pattern(unsigned seed, size_t index);

/* Opens link `index` on both sides; alice's end is the active one. */
void open_links(size_t index);
void connect_end(struct side *side, size_t index);
void connect_links(size_t count);
void close_endpoint(struct side *side);

struct buffer *source_buffer(struct side *side, size_t size, unsigned seed); /* patterned and read-only */
struct buffer *target_buffer(struct side *side, size_t size);

/* Describe a write, and enter it in `transfers`. */
xylem_write registered_write(const struct buffer *from, const struct buffer *to, size_t offset, size_t bytes);
xylem_write inline_write(const uint8_t *from, const struct buffer *to, size_t offset, size_t bytes);

/* Offers writes until all are accepted, polling both sides in between. */
void post(struct side *side, size_t link, const xylem_write *writes, size_t count);
/* Polls once. A notified write's bytes are checked at that moment. */
void step(struct side *side);
void step_for(struct side *side, double seconds);
void step_both_until(const size_t *counter, size_t value);

#endif
