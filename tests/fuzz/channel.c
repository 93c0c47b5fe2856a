/* Fuzzes a channel's slots, notifications and link notes, while it has transfers under way. */
#include "puppets.h"

#include "channel/wire.h"

enum {
    TRANSFERS = 16,
    LONGEST_TRANSFER = 8192
};

struct posted {
    struct transfer transfer;
    uint8_t *buffer; /* exactly as long as the transfer; null while this is free */
    struct region region;
    bool lent;
};

static void carry(void *context, int peer, const struct link_note *note)
{
    (void)context;
    require(peer >= 0 && peer < RANKS && peer != SELF && note->kind <= NOTE_HEARD);
}

static void forget(struct posted *posted)
{
    region_unpin_all(&posted->region);
    free(posted->buffer);
    *posted = (struct posted){0};
}

static void start(struct channel *channel, struct posted *posted, struct script *script)
{
    bool sending = script_below(script, 2);
    unsigned flags = script_below(script, UINT8_MAX + 1) &
                     (TRANSFER_P2P | (sending ? TRANSFER_DETACHED | TRANSFER_PACED : TRANSFER_LOAN));
    uint32_t bytes = (uint32_t)smaller(script_number(script), LONGEST_TRANSFER);
    int peer = puppets_pick(script);
    if (flags & TRANSFER_P2P && sending)
        channel_make_room_for_p2p(channel, peer, bytes);
    if (flags & TRANSFER_P2P && !sending)
        bytes = 0;
    else if (flags & TRANSFER_P2P && !channel_has_room_for_p2p(channel, peer, bytes))
        flags &= ~(unsigned)TRANSFER_P2P;
    posted->buffer = calloc(1, larger(bytes, 1));
    posted->region = (struct region){.base = posted->buffer, .bytes = bytes, .kind = REGION_USER};
    posted->lent = !sending && flags & (TRANSFER_LOAN | TRANSFER_P2P);
    posted->transfer =
        (struct transfer){.data = posted->buffer, .bytes = bytes, .peer = peer, .flags = (uint8_t)flags};
    posted->transfer.tag = script_number(script);
    posted->transfer.region = script_below(script, 2) ? &posted->region : NULL;
    (sending ? channel_send : channel_receive)(channel, &posted->transfer);
}

static void start_or_finish(struct channel *channel, struct posted *posted, struct script *script)
{
    if (!posted->buffer) {
        start(channel, posted, script);
    } else if (posted->transfer.done) {
        touch(posted->transfer.data, posted->transfer.bytes);
        if (posted->lent)
            channel_release(channel, &posted->transfer);
        forget(posted);
    }
}

static void do_rare_thing(struct channel *channel, struct script *script)
{
    struct nap nap;
    unsigned choice = script_below(script, 4);
    if (choice == 0) {
        channel_peer_gone(channel, puppets_pick(script));
    } else if (choice == 1) {
        channel_stop_matching(channel);
        channel_say_goodbye(channel);
    } else {
        channel_arm(channel, &nap);
        channel_disarm(channel);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct script script = {data, bytes};
    struct route routes[PUPPET_ROUTES];
    struct channel_failure failure = {0};
    struct channel_stats stats = {0};
    struct channel_demand demand = {0};
    struct posted posted[TRANSFERS] = {0};
    struct channel *channel;
    puppets_begin(routes);
    struct channel_owner owner = {.self = SELF,
                                  .peer_count = RANKS,
                                  .routes = routes,
                                  .route_of_peer = route_of_puppet,
                                  .failure = &failure,
                                  .stats = &stats,
                                  .demand = &demand,
                                  .carry = carry};
    require(channel_create(&owner, &channel) == XYLEM_OK);

    while (script.left && failure.status == XYLEM_OK) {
        unsigned move = script_below(&script, 4 * TRANSFERS);
        if (move < TRANSFERS)
            start_or_finish(channel, &posted[move], &script);
        else if (move == TRANSFERS)
            do_rare_thing(channel, &script);
        else
            puppets_act(channel, &script, script_number);
        if (move % 4 != 3 && failure.status == XYLEM_OK)
            channel_progress(channel);
        channel_flush(channel);
        require(stats.peers < RANKS);
    }
    require(failure.status == XYLEM_OK || (failure.text[0] && failure.peer >= -1 && failure.peer < RANKS));

    channel_destroy(channel);
    for (size_t i = 0; i < TRANSFERS; i++)
        forget(&posted[i]);
    puppets_end(routes);
    return 0;
}
