/* A transport between two ends in one thread, over cables that a test cuts and mends. */
#include "cables.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define insist(condition, ...) ((condition) ? (void)0 : (cr_log_error(__VA_ARGS__), abort()))

enum {
    MOST_WRITES = 40,
    POLLS_TO_CLOSE = 3
};

struct xylem_region {
    xylem_region *next;
    xylem_device *device;
    uint8_t *memory;
    size_t bytes;
    uint64_t key;
};

struct xylem_device {
    const xylem_services *services;
    int cable, rank;
    unsigned life; /* it is dead once its cable's has moved on */
};

struct packet {
    xylem_write write;
    uint8_t *payload;
    double due;
};

struct xylem_link {
    xylem_link *next, *other;
    xylem_endpoint *endpoint; /* null once it is closed */
    void *context;
    int cable, rank;
    unsigned depth, polls_to_close;
    bool is_broken, has_failed;
    struct packet packets[MOST_WRITES]; /* on their way from it */
    size_t packet_count;
    xylem_event events[2 * MOST_WRITES];
    size_t event_count;
    void *unacknowledged[MOST_WRITES]; /* the contexts of writes that have landed */
    size_t unacknowledged_count;
};

struct xylem_endpoint {
    xylem_device *device;
    bool has_failed;
};

struct cable cables[CABLES];
double simulated_time;
static struct cabling cabling;
static unsigned lives[CABLES];
static xylem_link *links;
static xylem_region *regions;
static uint64_t keys;

static bool is_dead(const xylem_device *device)
{
    return device->rank == 1 && device->life != lives[device->cable];
}

static bool is_blocked(const xylem_link *sender)
{
    enum cut cut = cables[sender->cable].cut;
    return sender->is_broken || (cut != CUT_NONE && cut != (sender->rank ? CUT_OUTWARD : CUT_HOMEWARD));
}

static void add_event(xylem_link *link, xylem_event event)
{
    insist(link->event_count < (size_t)2 * MOST_WRITES, "a link has too many events");
    link->events[link->event_count++] = event;
}

static void land(xylem_link *sender, const struct packet *packet, bool whole)
{
    const xylem_write *write = &packet->write;
    const xylem_region *region = regions;
    while (region && region->key != write->target.key)
        region = region->next;
    insist(region && region->device == sender->other->endpoint->device, "a write has a stale or foreign key");
    insist(write->target.address + write->bytes <= region->bytes, "a write is out of bounds");
    memcpy(region->memory + write->target.address, packet->payload, whole ? write->bytes : write->bytes / 2);
    if (!whole)
        return;
    add_event(sender->other, (xylem_event){XYLEM_EVENT_NOTIFIED, write->notification, NULL});
    if (!cabling.like_tcp && write->context)
        sender->unacknowledged[sender->unacknowledged_count++] = write->context;
}

static void drop_packets(xylem_link *link, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(link->packets[i].payload);
    link->packet_count -= count;
    memmove(link->packets, link->packets + count, link->packet_count * sizeof *link->packets);
}

static bool can_deliver(const xylem_link *sender)
{
    return sender && sender->packet_count && !is_blocked(sender) && !sender->other->is_broken &&
           sender->packets[0].due <= simulated_time;
}

static bool can_acknowledge(const xylem_link *sender)
{
    return sender->unacknowledged_count && !is_blocked(sender) && !is_blocked(sender->other);
}

static void deliver_late(xylem_link *sender, enum lateness lateness)
{
    for (size_t i = 0; i < sender->packet_count && lateness != LATE_NONE; i++)
        land(sender, &sender->packets[i], lateness == LATE_ALL || i % 2);
    drop_packets(sender, sender->packet_count);
}

static xylem_status open_device(const xylem_device_request *request, xylem_device **device,
                                xylem_device_info *info)
{
    int cable = (int)request->index;
    if (request->pkey == 1 && cables[cable].cut == CUT_DEVICE)
        return request->services->fail(XYLEM_ERR_TRANSPORT, "the device is gone");
    insist((*device = malloc(sizeof **device)), "out of memory");
    **device = (xylem_device){request->services, cable, request->pkey, lives[cable]};
    *info = (xylem_device_info){.size = info->size,
                                .max_write = LONGEST_WRITE,
                                .latency = 1e-7,
                                .bandwidth = 1e9,
                                .count = (uint32_t)cabling.count,
                                .network = request->index + 1,
                                .address = {(uint8_t)cable},
                                .abilities = XYLEM_DEVICE_CLOSES_LINKS |
                                             (cabling.like_tcp ? 0 : XYLEM_DEVICE_WRITTEN_IS_DELIVERED)};
    (void)snprintf(info->name, sizeof info->name, "cable%d", cable);
    return XYLEM_OK;
}

static void close_device(xylem_device *device)
{
    free(device);
}

static bool reaches(xylem_device *device, const uint8_t *address)
{
    return address[0] == device->cable;
}

static xylem_status open_endpoint(xylem_device *device, xylem_endpoint **endpoint)
{
    if (is_dead(device))
        return device->services->fail(XYLEM_ERR_TRANSPORT, "the device is dead");
    insist((*endpoint = calloc(1, sizeof **endpoint)), "out of memory");
    (*endpoint)->device = device;
    return XYLEM_OK;
}

static void close_endpoint(xylem_endpoint *endpoint)
{
    for (xylem_link *link = links; link; link = link->next)
        if (link->endpoint == endpoint)
            link->endpoint = NULL;
    free(endpoint);
}

static xylem_status open_link(xylem_endpoint *endpoint, const xylem_link_request *request,
                              xylem_link **opened, xylem_link_info *info)
{
    xylem_link *link = *opened = malloc(sizeof *link);
    insist(link, "out of memory");
    *link = (xylem_link){.next = links,
                         .endpoint = endpoint,
                         .context = request->context,
                         .cable = endpoint->device->cable,
                         .rank = endpoint->device->rank,
                         .depth = request->depth};
    links = link;
    cables[link->cable].links_opened += request->active;
    memcpy(info->address, (void *)&link, sizeof(xylem_link *));
    info->max_inline = cabling.like_tcp ? 0 : 64;
    return XYLEM_OK;
}

/* Like an adapter's direct connection, it succeeds whatever the cable does. */
static xylem_status connect_link(xylem_link *link, const uint8_t *address)
{
    memcpy((void *)&link->other, address, sizeof(xylem_link *));
    add_event(link, (xylem_event){XYLEM_EVENT_CONNECTED, 0, link->context});
    return XYLEM_OK;
}

static void close_link(xylem_link *link)
{
    insist(link->endpoint && !link->polls_to_close, "a link was closed twice");
    link->polls_to_close = POLLS_TO_CLOSE;
}

static size_t write_link(xylem_link *link, const xylem_write *writes, size_t count)
{
    insist(link->endpoint && !link->polls_to_close, "a closed link was written to");
    for (const xylem_write *write = writes; write < writes + count; write++) {
        if (cabling.before_write)
            cabling.before_write(link->cable);
        if (link->is_broken)
            return (size_t)(write - writes);
        const xylem_region *region = write->region;
        insist(!region || (region->device == link->endpoint->device &&
                           (size_t)((const uint8_t *)write->source - region->memory) + write->bytes <=
                               region->bytes),
               "a write's source is not in its region");
        insist(link->packet_count < link->depth, "more writes are on their way than the link's depth");
        double start = link->packet_count ? link->packets[link->packet_count - 1].due : simulated_time;
        struct packet *packet = &link->packets[link->packet_count++];
        *packet = (struct packet){*write, malloc(write->bytes),
                                  start + cabling.seconds_for_a_write * (double)write->bytes / LONGEST_WRITE};
        insist(packet->payload, "out of memory");
        memcpy(packet->payload, write->source, write->bytes);
        cables[link->cable].writes_held += is_blocked(link);
        cables[link->cable].data_writes += write->bytes == LONGEST_WRITE;
        if (cabling.like_tcp)
            add_event(link, (xylem_event){XYLEM_EVENT_WRITTEN, 0, write->context});
    }
    return count;
}

/* Gives one event at a time, so that a note or a cut can come between any two. */
static bool poll_link(xylem_link *link, xylem_event *event)
{
    if (can_deliver(link->other) && link->other->other == link) {
        land(link->other, link->other->packets, true);
        drop_packets(link->other, 1);
    }
    while (can_acknowledge(link))
        add_event(link,
                  (xylem_event){XYLEM_EVENT_WRITTEN, 0, link->unacknowledged[--link->unacknowledged_count]});
    if (link->event_count) {
        *event = link->events[0];
        memmove(link->events, link->events + 1, --link->event_count * sizeof *event);
        return true;
    }
    if (link->is_broken && !link->has_failed && !link->polls_to_close) {
        link->has_failed = true;
        link->endpoint->device->services->fail(XYLEM_ERR_TRANSPORT, "the cable was pulled");
        *event = (xylem_event){XYLEM_EVENT_FAILED, 0, link->context};
        return true;
    }
    if (link->polls_to_close > 1 && --link->polls_to_close == 1) {
        if (link->other)
            deliver_late(link->other, cabling.lateness);
        if (cabling.before_closed)
            cabling.before_closed();
    } else if (link->polls_to_close == 1) {
        link->endpoint = NULL;
        *event = (xylem_event){XYLEM_EVENT_CLOSED, 0, link->context};
        return true;
    }
    return false;
}

static size_t poll_endpoint(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    (void)capacity;
    insist(!endpoint->has_failed, "a failed endpoint was polled");
    for (xylem_link *link = links; link; link = link->next)
        if (link->endpoint == endpoint && (link->event_count || !is_dead(endpoint->device)) &&
            poll_link(link, events))
            return 1;
    if (!is_dead(endpoint->device))
        return 0;
    endpoint->has_failed = true;
    endpoint->device->services->fail(XYLEM_ERR_TRANSPORT, "the device has failed");
    *events = (xylem_event){.kind = XYLEM_EVENT_FAILED};
    return 1;
}

/* A sleeper learns of work by arming again. */
static bool arm(xylem_endpoint *endpoint, int *descriptor)
{
    *descriptor = 0;
    for (const xylem_link *link = links; link; link = link->next)
        if (link->endpoint == endpoint &&
            (link->event_count || link->polls_to_close || can_deliver(link->other) || can_acknowledge(link) ||
             (link->is_broken && !link->has_failed)))
            return false;
    return !is_dead(endpoint->device);
}

static xylem_status register_memory(xylem_device *device, void *memory, size_t bytes, bool writable,
                                    xylem_region **region, xylem_remote *remote)
{
    (void)writable;
    insist((*region = malloc(sizeof **region)), "out of memory");
    **region = (xylem_region){regions, device, memory, bytes, ++keys};
    regions = *region;
    *remote = (xylem_remote){.key = keys};
    return XYLEM_OK;
}

static void deregister_memory(xylem_device *device, xylem_region *region)
{
    (void)device;
    xylem_region **place = &regions;
    while (*place != region)
        place = &(*place)->next;
    *place = region->next;
    free(region);
}

const xylem_transport cable_transport = {.size = sizeof(xylem_transport),
                                         .version = XYLEM_TRANSPORT_VERSION,
                                         .name = "cables",
                                         .open_device = open_device,
                                         .close_device = close_device,
                                         .reaches = reaches,
                                         .open_endpoint = open_endpoint,
                                         .close_endpoint = close_endpoint,
                                         .open_link = open_link,
                                         .connect = connect_link,
                                         .poll = poll_endpoint,
                                         .arm = arm,
                                         .register_memory = register_memory,
                                         .deregister_memory = deregister_memory,
                                         .write = write_link,
                                         .close_link = close_link};

void cables_begin(struct cabling wanted)
{
    cabling = wanted;
    memset(cables, 0, sizeof cables);
}

void cables_end(void)
{
    for (xylem_link *link; (link = links); free(link)) {
        links = link->next;
        drop_packets(link, link->packet_count);
    }
    insist(!regions, "memory is still registered");
}

void cable_cut(int cable, enum cut cut)
{
    cables[cable].cut = cut;
    lives[cable] += cut == CUT_DEVICE;
    for (xylem_link *link = links; link; link = link->next)
        if (link->cable == cable)
            link->is_broken |= cut == CUT_LOUD || (cut >= CUT_LOUD_AT_ONE_END && link->rank == 1);
}

void cable_mend(int cable)
{
    cables[cable].cut = CUT_NONE;
}

void cables_release(void)
{
    for (xylem_link *link = links; link; link = link->next)
        if (link->other && link->other->endpoint && !link->other->is_broken && is_blocked(link))
            deliver_late(link, LATE_ALL);
}
