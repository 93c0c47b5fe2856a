/* Peers that do whatever a script says. They look into the channel's state, so most of it is plausible. */
#include "puppets.h"

#include "channel/peer.h"

enum {
    EAGER_LIMIT = 256,
    MAX_WRITE = 512,
    MAX_INLINE = 64,
    SLOTS = 8,
    MOST_EVENTS = 256,
    DATA_SEGMENT = 0,
    SLOTS_SEGMENT = 1,
    DATA_BYTES = 4096,
    SLOTS_BYTES = sizeof(struct signals) + SLOTS * (EAGER_LIMIT + CACHE_LINE)
};

struct xylem_endpoint {
    xylem_event events[MOST_EVENTS];
    size_t count;
};

struct xylem_link {
    xylem_endpoint *endpoint;
    uint8_t *slots, *data; /* the peer's two segments */
    void *written[SLOTS];  /* contexts of writes that have not been reported */
    size_t written_count;
    bool failed, full;
};

struct xylem_region {
    const uint8_t *base;
    size_t bytes;
};

const uint8_t route_of_puppet[RANKS] = {0, 0, 1, 0};

static struct {
    xylem_link links[RANKS];
    int endpoints, regions;
} stage;

static xylem_status open_device(const xylem_device_request *request, xylem_device **device,
                                xylem_device_info *info)
{
    (void)request;
    *device = NULL;
    info->max_write = MAX_WRITE;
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
    require(*endpoint != NULL);
    stage.endpoints++;
    return XYLEM_OK;
}

static void close_endpoint(xylem_endpoint *endpoint)
{
    stage.endpoints--;
    free(endpoint);
}

static xylem_status open_link(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **link,
                              xylem_link_info *info)
{
    const struct peer *peer = ((const struct link *)request->context)->peer;
    require(peer->rank != SELF && !stage.links[peer->rank].endpoint);
    *link = &stage.links[peer->rank];
    **link = (xylem_link){.endpoint = endpoint,
                          .slots = aligned_alloc(_Alignof(struct signals), SLOTS_BYTES),
                          .data = calloc(1, DATA_BYTES)};
    require((*link)->slots && (*link)->data);
    memset((*link)->slots, 0, SLOTS_BYTES);
    info->max_inline = MAX_INLINE;
    return XYLEM_OK;
}

static xylem_status connect_link(xylem_link *link, const uint8_t *address)
{
    require(link != NULL);
    return address[0] == UINT8_MAX ? fail(XYLEM_ERR_TRANSPORT, "no such address") : XYLEM_OK;
}

static size_t poll_events(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    size_t count = 0;
    while (count < capacity && count < endpoint->count) {
        events[count] = endpoint->events[count];
        if (events[count++].kind == XYLEM_EVENT_FAILED) {
            error_set("the script broke the link");
            break;
        }
    }
    endpoint->count -= count;
    memmove(endpoint->events, endpoint->events + count, endpoint->count * sizeof *events);
    return count;
}

static bool arm(xylem_endpoint *endpoint, int *descriptor)
{
    *descriptor = -1;
    return endpoint->count == 0;
}

static xylem_status register_memory(xylem_device *device, void *memory, size_t bytes, bool writable,
                                    xylem_region **region, xylem_remote *remote)
{
    (void)device, (void)writable;
    *region = malloc(sizeof **region);
    require(*region != NULL);
    **region = (xylem_region){memory, bytes};
    *remote = (xylem_remote){0};
    stage.regions++;
    return XYLEM_OK;
}

static void deregister_memory(xylem_device *device, xylem_region *region)
{
    (void)device;
    stage.regions--;
    free(region);
}

/* Whatever a peer has said, this rank's own writes keep to the transport's contract. */
static size_t post(xylem_link *link, const xylem_write *writes, size_t count)
{
    require(count <= MAX_SLOTS + 1);
    for (size_t i = 0; i < count && !link->full; i++) {
        const xylem_region *region = writes[i].region;
        const uint8_t *source = writes[i].source;
        require(writes[i].bytes > 0 && writes[i].bytes <= (region ? MAX_WRITE : MAX_INLINE));
        require(!region ||
                (source >= region->base && source + writes[i].bytes <= region->base + region->bytes));
        touch(source, writes[i].bytes);
        if (!writes[i].context)
            continue;
        require(link->written_count < SLOTS);
        link->written[link->written_count++] = writes[i].context;
    }
    return link->full ? 0 : count;
}

static xylem_status share(xylem_link *link, uint64_t id, int memfd)
{
    require(link && id && memfd >= 0);
    return XYLEM_OK;
}

static xylem_status map(xylem_link *link, uint64_t id, const void **memory, size_t *bytes)
{
    if (id != SLOTS_SEGMENT && id != DATA_SEGMENT)
        return fail(XYLEM_ERR_TRANSPORT, "no such segment");
    *memory = id == SLOTS_SEGMENT ? link->slots : link->data;
    *bytes = id == SLOTS_SEGMENT ? SLOTS_BYTES : DATA_BYTES;
    return XYLEM_OK;
}

static void wake(xylem_link *link)
{
    require(link != NULL);
}

#define SHARED_CALLS                                                                                         \
    .open_device = open_device, .close_device = close_device, .open_endpoint = open_endpoint,                \
    .close_endpoint = close_endpoint, .open_link = open_link, .connect = connect_link, .poll = poll_events,  \
    .arm = arm

static const xylem_transport transports[PUPPET_ROUTES] = {
    {.name = "writing",
     SHARED_CALLS,
     .register_memory = register_memory,
     .deregister_memory = deregister_memory,
     .write = post},
    {.name = "mapping", SHARED_CALLS, .share = share, .map = map, .wake = wake}};

void puppets_begin(struct route routes[PUPPET_ROUTES])
{
    memset(&stage, 0, sizeof stage);
    for (size_t i = 0; i < PUPPET_ROUTES; i++) {
        static struct device_choice choice;
        choice.transport = &transports[i];
        routes[i] = (struct route){.device_count = 1,
                                   .max_write = MAX_WRITE,
                                   .maps = transport_maps(&transports[i]),
                                   .needed = true,
                                   .slots = SLOTS,
                                   .eager_limit = EAGER_LIMIT};
        require(device_acquire(&choice, &routes[i].devices[0]) == XYLEM_OK);
    }
}

void puppets_end(struct route routes[PUPPET_ROUTES])
{
    require(stage.endpoints == 0 && stage.regions == 0);
    for (size_t i = 0; i < PUPPET_ROUTES; i++)
        device_release(routes[i].devices[0]);
    for (size_t i = 0; i < RANKS; i++) {
        free(stage.links[i].slots);
        free(stage.links[i].data);
    }
}

int puppets_pick(struct script *script)
{
    return (SELF + 1 + (int)script_below(script, RANKS - 1)) % RANKS;
}

static xylem_link *link_of(const struct peer *peer)
{
    return peer->link_count ? peer->links[0]->handle : NULL;
}

static void report(const struct peer *peer, xylem_event event)
{
    xylem_endpoint *endpoint = link_of(peer)->endpoint;
    if (endpoint->count < MOST_EVENTS && !link_of(peer)->failed)
        endpoint->events[endpoint->count++] = event;
    link_of(peer)->failed |= event.kind == XYLEM_EVENT_FAILED;
    peer->links[0]->endpoint->woken = true;
}

static void notify(const struct peer *peer, uint32_t notification)
{
    if (!peer->maps)
        report(peer, (xylem_event){XYLEM_EVENT_NOTIFIED, notification, NULL});
}

static void connect_properly(struct channel *channel, int rank)
{
    channel_take_note(channel, rank, &(struct link_note){.kind = NOTE_ADDRESS, .memory.key = SLOTS_SEGMENT});
    struct peer *peer = channel->peer_at[rank];
    if (channel_failed(channel) || !link_of(peer))
        return;
    report(peer, (xylem_event){XYLEM_EVENT_CONNECTED, 0, peer->links[0]});
    channel_take_note(channel, rank, &(struct link_note){.kind = NOTE_READY});
}

static void send_note(struct channel *channel, int rank, struct script *script)
{
    const struct peer *peer = channel->peer_at[rank];
    struct link_note note = {.kind = script_below(script, NOTE_HEARD + 2)};
    note.sent = (peer ? peer->taken : 0) + (uint32_t)script_number(script);
    note.memory.address = script_number(script);
    note.memory.key = script_number(script);
    script_read(script, note.address, 1);
    channel_take_note(channel, rank, &note);
}

/* One that copies a waiting transfer's header gets past the comparison of the two. */
static struct header make_header(const struct peer *peer, struct script *script,
                                 uint64_t (*tag)(struct script *script))
{
    enum message_kind kind = script_below(script, MESSAGE_DATA + 2);
    const struct keyed_list *waiting = kind == MESSAGE_CTS   ? &peer->sends
                                       : kind == MESSAGE_P2P ? &peer->receives_p2p
                                                             : &peer->receives;
    struct header header = {.kind = kind};
    if (!keyed_empty(waiting))
        header = header_for(kind, keyed_item(keyed_oldest(waiting), struct transfer, entry));
    unsigned changed = script_below(script, UINT8_MAX + 1);
    header.tag = changed & 1 ? tag(script) : header.tag;
    header.bytes = changed & 2 ? (uint32_t)script_number(script) : header.bytes;
    header.count = changed & 4 ? script_number(script) : header.count;
    header.count += kind == MESSAGE_MATCHED ? peer->p2p_returned : 0;
    header.shape = changed & 8 ? (uint32_t)script_number(script) : header.shape;
    header.ack = (uint16_t)(changed & 16 ? peer->acked + script_number(script) : peer->sent);
    header.stamp = changed & 32 ? (uint32_t)script_number(script) : 0;
    return header;
}

static void send_message(struct peer *peer, struct script *script, uint64_t (*tag)(struct script *script))
{
    uint32_t sequence = peer->taken + (uint32_t)script_number(script);
    struct header header = make_header(peer, script, tag);
    header.stamp += sequence + 1;
    struct place place;
    place.address = script_number(script);
    place.key = script_number(script);
    place.ticket = script_number(script);
    uint8_t *slot = peer->maps ? link_of(peer)->slots + sizeof(struct signals) : peer->slots.base;
    slot += slot_offset(peer, sequence);
    memcpy(slot, &header, sizeof header);
    memcpy(slot + sizeof header, &place, sizeof place);
    notify(peer, (uint32_t)peer->rank << NOTIFY_INDEX_SHIFT | (sequence & NOTIFY_SEQUENCE_MASK));
}

static void send_piece(const struct peer *peer, struct script *script)
{
    uint32_t grant = (uint32_t)script_number(script) << NOTIFY_INDEX_SHIFT;
    grant |= (uint32_t)(FIRST_GENERATION + script_number(script)) << NOTIFY_GENERATION_SHIFT;
    notify(peer, NOTIFY_DATA | grant | ((peer->taken + script_number(script)) & NOTIFY_SEQUENCE_MASK));
}

static void end_write(const struct peer *peer, struct script *script)
{
    xylem_link *link = link_of(peer);
    if (!link->written_count)
        return;
    void **context = &link->written[script_below(script, (unsigned)link->written_count)];
    report(peer, (xylem_event){XYLEM_EVENT_WRITTEN, 0, *context});
    *context = link->written[--link->written_count];
}

enum act {
    ACT_CONNECT,
    ACT_NOTE,
    ACT_MESSAGE,
    ACT_PIECE,
    ACT_END_WRITE,
    ACT_NOTIFY,
    ACT_SIGNAL,
    ACT_FILL_QUEUE,
    ACT_BREAK,
    ACT_COUNT
};

void puppets_act(struct channel *channel, struct script *script, uint64_t (*tag)(struct script *script))
{
    int rank = puppets_pick(script);
    struct peer *peer = channel->peer_at[rank];
    enum act act = script_below(script, ACT_COUNT);
    if (act == ACT_NOTE)
        send_note(channel, rank, script);
    else if (act == ACT_CONNECT || !peer || !link_of(peer))
        connect_properly(channel, rank);
    else if (act == ACT_MESSAGE)
        send_message(peer, script, tag);
    else if (act == ACT_PIECE)
        send_piece(peer, script);
    else if (act == ACT_END_WRITE)
        end_write(peer, script);
    else if (act == ACT_NOTIFY)
        notify(peer, (uint32_t)script_number(script));
    else if (act == ACT_SIGNAL)
        script_read(script, link_of(peer)->slots, sizeof(uint64_t) + sizeof(uint32_t));
    else if (act == ACT_FILL_QUEUE)
        link_of(peer)->full ^= true;
    else
        report(peer, (xylem_event){XYLEM_EVENT_FAILED, 0, peer->links[0]});
}
