/* A transport that costs next to nothing, for measuring what lies above it.
 *
 * It claims to be a 400 Gbit/s adapter, and joins processes of one host. Writes that fit a slot pass through
 * shared memory. Of a longer one only the notification arrives, so the results of large calls are
 * meaningless. */
#include "costless.h"

#include "pretend_device.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    MAX_INLINE = 256,
    MAX_CARRIED = 8192 + CACHE_LINE, /* the largest slot on a transport that pins */
    MAX_WRITE = 1 << 30,
    DEPTH = 64
};

struct packet {
    _Alignas(CACHE_LINE) uint64_t target;
    uint32_t notification, carried;
    uint8_t payload[MAX_CARRIED];
};

/* One direction of a link. The library's credits keep the sender from overtaking the receiver. */
struct wire {
    _Atomic uint64_t landed;
    struct packet packets[DEPTH];
};

struct xylem_link {
    xylem_link *next;
    void *context;
    int memfd; /* of `in`; its path under /proc is the link's address */
    struct wire *in, *out;
    bool announced;
    uint64_t posted, landed, completed, received;
    uint64_t flying_bytes;
    void *write_contexts[DEPTH];
};

struct xylem_endpoint {
    xylem_link *links;
};

struct xylem_device {
    const xylem_services *services;
};

flight_observer *_Atomic costless_observer;
static xylem_device the_device;

static xylem_status cannot(const char *what)
{
    return the_device.services->fail(XYLEM_ERR_RESOURCE, "costless: cannot %s: %s", what, strerror(errno));
}

static xylem_status open_device(const xylem_device_request *request, xylem_device **device,
                                xylem_device_info *info)
{
    the_device.services = request->services;
    *device = &the_device;
    *info = (xylem_device_info){
        .size = info->size,
        .name = "costless",
        .max_write = MAX_WRITE,
        .latency = 10e-6,
        .bandwidth = 400e9 / 8,
        .register_seconds = 16e-6,
        .register_seconds_per_byte = 0.06e-9,
        .pins = true,
    };
    return XYLEM_OK;
}

static void close_device(xylem_device *device)
{
    (void)device;
}

static xylem_status open_endpoint(xylem_device *device, xylem_endpoint **endpoint)
{
    (void)device;
    *endpoint = calloc(1, sizeof **endpoint);
    return *endpoint ? XYLEM_OK : cannot("allocate an endpoint");
}

static void close_endpoint(xylem_endpoint *endpoint)
{
    for (xylem_link *link; (link = endpoint->links); free(link)) {
        endpoint->links = link->next;
        if (link->in)
            munmap(link->in, sizeof *link->in);
        if (link->out)
            munmap(link->out, sizeof *link->out);
        if (link->memfd >= 0)
            close(link->memfd);
    }
    free(endpoint);
}

static xylem_status map_wire(int file, struct wire **wire)
{
    void *memory = mmap(NULL, sizeof **wire, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        return cannot("map a wire");
    *wire = memory;
    return XYLEM_OK;
}

static xylem_status open_link(xylem_endpoint *endpoint, const xylem_link_request *request,
                              xylem_link **opened, xylem_link_info *info)
{
    if (request->depth > DEPTH)
        return the_device.services->fail(XYLEM_ERR_ARGUMENT, "costless: a link holds only %d writes", DEPTH);
    xylem_link *link = malloc(sizeof *link);
    if (!link)
        return cannot("allocate a link");
    *link = (xylem_link){endpoint->links, request->context, .memfd = memfd_create("costless", MFD_CLOEXEC)};
    *opened = endpoint->links = link;
    if (link->memfd < 0 || ftruncate(link->memfd, sizeof(struct wire)) != 0)
        return cannot("make a wire");
    snprintf((char *)info->address, sizeof info->address, "/proc/%d/fd/%d", getpid(), link->memfd);
    info->max_inline = MAX_INLINE;
    return map_wire(link->memfd, &link->in);
}

static xylem_status connect_link(xylem_link *link, const uint8_t *address)
{
    int file = open((const char *)address, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return cannot("open the peer's wire");
    xylem_status status = map_wire(file, &link->out);
    close(file);
    return status;
}

static void land(xylem_link *link)
{
    link->landed = link->posted;
    link->flying_bytes = 0;
    atomic_store_explicit(&link->out->landed, link->landed, memory_order_release);
}

/* The benchmark leaves this and costless_poll out of its count of instructions, by name. */
static size_t costless_write(xylem_link *link, const xylem_write *writes, size_t count)
{
    size_t accepted = 0;
    for (; accepted < count && link->posted - link->completed < DEPTH; accepted++) {
        const xylem_write *write = &writes[accepted];
        struct packet *packet = &link->out->packets[link->posted % DEPTH];
        packet->target = write->target.address;
        packet->notification = write->notification;
        packet->carried = write->bytes <= MAX_CARRIED ? (uint32_t)write->bytes : 0;
        memcpy(packet->payload, write->source, packet->carried);
        link->write_contexts[link->posted++ % DEPTH] = write->context;
        link->flying_bytes += write->bytes;
    }
    if (!costless_observer)
        land(link);
    return accepted;
}

static bool has_arrival(const xylem_link *link)
{
    return link->announced && link->received != atomic_load_explicit(&link->in->landed, memory_order_acquire);
}

static size_t poll_link(xylem_link *link, xylem_event *events, size_t capacity)
{
    size_t count = 0;
    if (link->out && !link->announced && count < capacity) {
        link->announced = true;
        events[count++] = (xylem_event){.kind = XYLEM_EVENT_CONNECTED, .context = link->context};
    }
    while (link->completed != link->landed && count < capacity) {
        void *context = link->write_contexts[link->completed++ % DEPTH];
        if (context)
            events[count++] = (xylem_event){.kind = XYLEM_EVENT_WRITTEN, .context = context};
    }
    while (has_arrival(link) && count < capacity) {
        const struct packet *packet = &link->in->packets[link->received++ % DEPTH];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): a target is an address in this process */
        memcpy((void *)(uintptr_t)packet->target, packet->payload, packet->carried);
        events[count++] = (xylem_event){.kind = XYLEM_EVENT_NOTIFIED, .notification = packet->notification};
    }
    return count;
}

static size_t costless_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    size_t count = 0;
    for (xylem_link *link = endpoint->links; link; link = link->next)
        count += poll_link(link, events + count, capacity - count);
    return count;
}

static bool arm(xylem_endpoint *endpoint, int *descriptor)
{
    flight_observer *observer = costless_observer;
    bool idle = true;
    for (xylem_link *link = endpoint->links; link; link = link->next) {
        if (has_arrival(link) || link->completed != link->landed || (link->out && !link->announced))
            return false;
        if (link->landed == link->posted)
            continue;
        if (observer)
            observer(link->flying_bytes);
        land(link);
        idle = false;
    }
    *descriptor = -1;
    return idle;
}

const xylem_transport xylem_transport_module = {
    .size = sizeof(xylem_transport),
    .version = XYLEM_TRANSPORT_VERSION,
    .name = "costless",
    .open_device = open_device,
    .close_device = close_device,
    .reaches = reaches,
    .open_endpoint = open_endpoint,
    .close_endpoint = close_endpoint,
    .open_link = open_link,
    .connect = connect_link,
    .poll = costless_poll,
    .arm = arm,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .write = costless_write,
};
