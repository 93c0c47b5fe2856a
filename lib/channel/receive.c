/* The receiving half of a transfer: from a slot, from offered memory, or by the peer's writes after a CTS. */
#include "channel/receive.h"

#include "channel/connect.h"
#include "channel/grants.h"
#include "channel/match.h"
#include "channel/outbox.h"
#include "reduce/reduce.h"

#include <string.h>

static void copy_in(struct channel *channel, struct transfer *transfer, const void *source)
{
    if (transfer->flags & TRANSFER_STREAMING)
        copy_streaming(transfer->data, source, transfer->bytes);
    else if (transfer->bytes)
        copy_payload(transfer->data, source, transfer->bytes);
    channel->stats->bytes_copied += transfer->bytes;
}

static struct parcel *keep(struct channel *channel, const struct header *header, const uint8_t *body)
{
    bool eager = header->kind != MESSAGE_OFFER;
    struct parcel *parcel = channel_take_parcel(channel, eager ? header->bytes : 0);
    if (!parcel)
        return NULL;
    parcel->header = *header;
    if (eager) {
        copy_payload(parcel->payload, body, header->bytes);
        channel->stats->bytes_copied += header->bytes;
    } else {
        memcpy(&parcel->place, body, sizeof parcel->place);
    }
    return parcel;
}

/* What a parcel counts against the budget for unexpected messages. P2P messages have a budget of their own.
 */
static size_t weight(const struct parcel *parcel)
{
    return parcel->header.kind == MESSAGE_P2P ? 0 : sizeof *parcel + ((size_t)1 << parcel->size_class);
}

/* The parcel has left the peer's unexpected messages. */
static void uncount(struct channel *channel, struct peer *peer, const struct parcel *parcel)
{
    peer->unexpected_bytes -= weight(parcel);
    if (peer->said_full && peer->unexpected_bytes < UNEXPECTED_BUDGET && !peer->gone) {
        outbox_say_full(channel, peer, false);
        outbox_pump(channel, peer);
    }
}

void receive_drop_unexpected(struct channel *channel, struct peer *peer)
{
    struct parcel *oldest = list_first(&peer->unexpected.entries, struct parcel);
    keyed_remove(&peer->unexpected, &oldest->entry);
    uncount(channel, peer, oldest);
    pool_return_parcel(&channel->pool, oldest);
}

static void release_offer(struct channel *channel, struct peer *peer, const struct transfer *transfer)
{
    /* The owner raises this flag before it takes its buffer back, so what was read before it is sound. */
    atomic_thread_fence(memory_order_acquire);
    if (transfer->offer == OFFER_IN_PLACE &&
        atomic_load_explicit(&peer->their_signals->withdrawn, memory_order_relaxed)) {
        channel_fail(channel, peer,
                     fail(XYLEM_ERR_PEER_LOST, "it gave up the operation while its data was read"));
        return;
    }
    outbox_answer(channel, peer, (struct header){.kind = MESSAGE_RELEASE, .tag = transfer->tag});
}

static void adopt_p2p(struct channel *channel, struct peer *peer, struct transfer *transfer,
                      const struct header *header)
{
    transfer->bytes = header->bytes;
    transfer->signature = (struct signature){header->count, header->shape};
    peer->p2p_matched += p2p_weight(header->bytes);
    if (peer->p2p_matched - peer->p2p_reported < p2p_budget(peer) / 4)
        return;
    peer->p2p_reported = peer->p2p_matched;
    outbox_answer(channel, peer, (struct header){.kind = MESSAGE_MATCHED, .count = peer->p2p_matched});
}

static void read_offer(struct channel *channel, struct peer *peer, struct transfer *transfer,
                       struct place place)
{
    const void *view;
    size_t view_bytes;
    xylem_status status =
        peer->primary->endpoint->transport->map(peer->primary->handle, place.key, &view, &view_bytes);
    if (status != XYLEM_OK) {
        channel_fail(channel, peer, status);
        return;
    }
    if (place.address > view_bytes || transfer->bytes > view_bytes - place.address) {
        channel_fail_protocol(channel, peer, "offered memory outside its segment");
        return;
    }
    const uint8_t *source = (const uint8_t *)view + place.address;
    transfer->offer = place.ticket == OFFER_STAGED ? OFFER_STAGED : OFFER_IN_PLACE;
    if (transfer->flags & TRANSFER_LOAN) {
        transfer->data = (uint8_t *)source;
    } else {
        copy_in(channel, transfer, source);
        release_offer(channel, peer, transfer);
    }
    transfer_end(channel, transfer);
}

/* Uses up the parcel. */
static void deliver(struct channel *channel, struct peer *peer, struct transfer *transfer,
                    struct parcel *parcel)
{
    if (transfer->flags & TRANSFER_P2P && parcel->header.kind == MESSAGE_P2P)
        adopt_p2p(channel, peer, transfer, &parcel->header);
    if (!match_check_signature(channel, peer, transfer, &parcel->header))
        return;
    if (parcel->header.kind == MESSAGE_PACED)
        outbox_answer(channel, peer, (struct header){.kind = MESSAGE_RELEASE, .tag = transfer->tag});
    if (parcel->header.kind == MESSAGE_OFFER) {
        read_offer(channel, peer, transfer, parcel->place);
    } else if (transfer->flags & TRANSFER_LOAN) {
        transfer->parcel = parcel;
        transfer->data = parcel->payload;
        transfer_end(channel, transfer);
        return;
    } else {
        copy_in(channel, transfer, parcel->payload);
        transfer_end(channel, transfer);
    }
    pool_return_parcel(&channel->pool, parcel);
}

void receive_take_message(struct channel *channel, struct peer *peer, const struct header *header,
                          const uint8_t *body)
{
    struct transfer *transfer =
        match_transfer(header->kind == MESSAGE_P2P ? &peer->receives_p2p : &peer->receives, header->tag);
    if (transfer && header->kind == MESSAGE_EAGER && !(transfer->flags & TRANSFER_LOAN)) {
        if (match_check_signature(channel, peer, transfer, header)) {
            copy_in(channel, transfer, body);
            transfer_end(channel, transfer);
        }
        return;
    }
    struct parcel *parcel = keep(channel, header, body);
    if (parcel && transfer) {
        deliver(channel, peer, transfer, parcel);
    } else if (parcel) {
        if (header->kind == MESSAGE_P2P)
            match_keep_p2p(channel, peer, parcel);
        else
            keyed_append(&peer->unexpected, &parcel->entry, header->tag);
        peer->unexpected_bytes += weight(parcel);
        if (peer->unexpected_bytes > UNEXPECTED_LIMIT && !peer->said_full)
            outbox_say_full(channel, peer, true);
    }
}

static void send_cts(struct channel *channel, struct peer *peer, struct transfer *transfer,
                     enum message_kind kind)
{
    struct parcel *cts = channel_take_parcel(channel, 0);
    if (!cts)
        return;
    cts->header = header_for(kind, transfer);
    cts->transfer = transfer;
    outbox_submit(channel, peer, cts);
}

static void end_granted(struct channel *channel, struct peer *peer, struct grant *grant)
{
    struct transfer *transfer = grant->transfer;
    grant_close(channel, grant);
    keyed_remove(&peer->receives, &transfer->entry);
    if (transfer->flags & TRANSFER_LOAN) {
        transfer->data = transfer->block->data;
    } else if (transfer->block) {
        copy_in(channel, transfer, transfer->block->data);
        channel_return_block(channel, transfer->block);
    }
    transfer_end(channel, transfer);
}

struct peer *receive_take_piece(struct channel *channel, uint32_t notification, enum arrival *arrival)
{
    struct grant *grant = grant_find(channel, notification);
    if (!grant)
        return NULL;
    struct transfer *transfer = grant->transfer;
    struct peer *peer = channel->peer_at[transfer->peer];
    bool is_last = --transfer->remaining == 0;
    bool may_be_last = is_last || transfer_lacks_length(transfer);
    *arrival = may_be_last && grant->promises_ack ? ARRIVED_LAST_PIECE : ARRIVED_SPENT;
    if (is_last)
        end_granted(channel, peer, grant);
    return peer;
}

static void withdraw_advert(struct channel *channel, struct peer *peer, const struct transfer *receive)
{
    list_each_safe(struct parcel, parcel, &peer->queue)
        if (parcel->transfer == receive) {
            list_remove(&parcel->node);
            pool_return_parcel(&channel->pool, parcel);
            channel->output--;
        }
}

/* Only from here on does the receive need its peer, which may have left after a send that made no use of it.
 */
void channel_set_length(struct channel *channel, struct transfer *receive, uint32_t bytes)
{
    struct peer *peer = channel->peer_at[receive->peer];
    uint32_t landed = PIECES_UNKNOWN - receive->remaining,
             pieces = (uint32_t)divide_up(bytes, peer->max_write);
    if (landed > pieces) {
        channel_fail_protocol(channel, peer, "wrote more than it announced");
        return;
    }
    receive->bytes = bytes;
    receive->remaining = pieces - landed;
    struct grant *grant = grant_of(channel, receive);
    peer->grant_count += grant != NULL;
    if (!grant && bytes == 0) {
        withdraw_advert(channel, peer, receive);
        transfer_end(channel, receive);
        return;
    }
    keyed_append(&peer->receives, &receive->entry, receive->tag);
    if (grant && receive->remaining == 0)
        end_granted(channel, peer, grant);
    else if (peer->gone)
        peer_fail_gone(channel, peer);
}

void channel_receive(struct channel *channel, struct transfer *transfer)
{
    transfer->done = false;
    if (transfer->flags & TRANSFER_P2P)
        transfer->flags |= TRANSFER_LOAN;
    transfer->offer = OFFER_NONE;
    transfer->block = NULL;
    transfer->parcel = NULL;
    struct peer *peer = peer_for(channel, transfer->peer);
    if (!peer)
        return;
    struct parcel *arrived = transfer->flags & TRANSFER_P2P ? match_p2p(channel, peer, transfer->tag)
                                                            : match_parcel(&peer->unexpected, transfer->tag);
    if (arrived) {
        uncount(channel, peer, arrived);
        deliver(channel, peer, transfer, arrived);
    } else if (transfer->flags & TRANSFER_ADVERTISED) {
        transfer->remaining = PIECES_UNKNOWN;
        send_cts(channel, peer, transfer, MESSAGE_ADVERT);
    } else if (peer->gone) {
        peer_fail_gone(channel, peer);
    } else if (transfer->flags & TRANSFER_P2P) {
        keyed_append(&peer->receives_p2p, &transfer->entry, transfer->tag);
    } else {
        keyed_append(&peer->receives, &transfer->entry, transfer->tag);
        if (!peer->maps && transfer->bytes > peer->eager_limit)
            send_cts(channel, peer, transfer, MESSAGE_CTS);
    }
}

void channel_release(struct channel *channel, struct transfer *loan)
{
    if (loan->parcel)
        pool_return_parcel(&channel->pool, loan->parcel);
    else if (loan->block)
        channel_return_block(channel, loan->block);
    else if (loan->offer != OFFER_NONE)
        release_offer(channel, channel->peer_at[loan->peer], loan);
}
