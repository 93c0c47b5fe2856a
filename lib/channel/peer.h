/* The state that the channel's files share. Nothing outside lib/channel includes this. */
#ifndef XYLEM_PEER_H
#define XYLEM_PEER_H

#include "channel/link_state.h"
#include "channel/stager.h"

enum {
    ACK_SLOTS = 2 /* kept free for ACK messages, so that returning credit never waits for credit */
};

/* The bounds on one peer's unexpected messages, other than P2P ones. Past the first, further messages stay in
 * their slots, unless this rank needs something that may lie behind them. Past the second, the peer is told
 * that this end is FULL, and its small sends then last until they are matched, as large ones may. */
enum {
    UNEXPECTED_BUDGET = 256 * KIB,
    UNEXPECTED_LIMIT = 2 * UNEXPECTED_BUDGET
};

enum arrival {
    ARRIVED_NOTHING,
    ARRIVED_MESSAGE,
    ARRIVED_SPENT, /* nothing is left to take: it was a piece of data, or a message that was taken early */
    ARRIVED_LAST_PIECE /* the same, and its sender waits for the acknowledgement */
};

/* What the watch on a peer's links remembers from one look to the next. */
struct vigil {
    uint32_t taken;  /* at the last look... */
    bool was_needed; /* ...and whether this end needed the peer then */
    bool is_waiting; /* it has told the peer that it waits, with `taken` where it stands */
    bool is_awaited; /* the peer has said the same */
    bool is_testing; /* it has written to the links just to see whether they work */
    bool has_asked;  /* a QUERY is unanswered */
    uint32_t sent_when_asked;
    double asked_at;

    /* An outage begins when the last link fails, and ends when the sequence moves again. */
    double outage_since;
    uint32_t first_missing;
    const struct link *last_lost;
};

/* The search for pairs of devices that reach each other. */
struct pairing {
    struct rail_info theirs[MAX_RAILS];
    uint16_t listed;
    uint32_t first_pairs; /* the links of the first round */
    unsigned round;       /* the latest that has begun */
    double deadline;
    double next_retry;                 /* of a stand-in that has never worked */
    char causes[ERROR_TEXT_BYTES / 2]; /* of the links that failed before use */
};

/* All that a channel holds for one other rank. */
struct peer {
    /* The sequence in each direction. */
    uint32_t sent, acked;     /* messages sent, and how many of them the peer has acknowledged */
    uint32_t taken, ack_sent; /* messages taken, and how many of them this end has acknowledged */
    uint32_t slot_mask, slot_bytes, eager_limit;
    uint8_t *outbox;
    const uint8_t *inbox; /* null until it can be read */
    int rank;
    bool maps;
    bool open;       /* messages can be sent */
    bool unhindered; /* it is open and not full, as one test for a small send */
    bool unflushed;  /* it is on the channel's list of peers to flush */
    bool active;     /* each pass looks at it */
    struct peer *next, *next_unflushed;
    struct list node;     /* among the channel's active peers or, if it maps, its resting ones */
    struct link *primary; /* carries messages unless it is busy; null while none is up */
    struct link **links;
    uint32_t link_count;

    struct list queue;                /* parcels that wait for a slot */
    struct keyed_list receives;       /* transfers that wait for the peer, other than... */
    struct keyed_list receives_p2p;   /* ...those that wait for a P2P message */
    struct keyed_list sends;          /* transfers that wait for a CTS */
    struct keyed_list unexpected;     /* EAGER, PACED and OFFER parcels that wait for a receive */
    struct keyed_list unexpected_p2p; /* P2P parcels that wait for a receive */
    struct keyed_list early_cts;      /* CTS parcels that wait for a send */
    struct list offers;               /* OFFER and PACED parcels that wait for a RELEASE */
    size_t unexpected_bytes;
    bool is_full;   /* it holds too many of this end's messages unmatched, and has said so */
    bool said_full; /* this end has said the same to it */

    /* The budget for unexpected P2P messages, as running totals of their weights: what this end has sent, how
     * much of that the peer has matched, what this end has matched, and how much of that it has told the
     * peer. */
    uint64_t p2p_sent, p2p_returned, p2p_matched, p2p_reported;

    /* Only over a transport that maps. */
    const struct signals *their_signals;
    uint64_t nap_rung;
    uint64_t *shared_segments;
    size_t shared_count;

    /* Only over a transport that writes. */
    uint64_t max_write;
    uint32_t flying;
    struct list shipments;
    uint64_t declined;         /* the latest tag given to channel_decline */
    uint32_t grant_count;      /* of those that are open, and know their length */
    struct header *bundle_end; /* the latest message, if it is EAGER and not posted yet */
    uint8_t pieces_since_message;
    uint8_t last_pieces; /* that have landed, and are not taken yet */
    bool owes_ack;       /* for one that is */
    bool may_overtake;   /* a message has landed on one of several links */
    uint8_t arrived[MAX_SLOTS];
    struct flight flights[MAX_SLOTS];
    struct vigil vigil;

    /* Set-up and leave-taking. connect.h draws their order. */
    const struct route *route;
    struct pairing *pairing; /* null unless the route has several links to a peer */
    struct segment slots;
    struct region slots_region;
    bool introduced;                         /* it has begun to set up its end */
    bool was_connected, was_open;            /* at any time */
    bool settling;                           /* set-up needs channel_progress */
    bool severed;                            /* a link in use has failed */
    bool said_goodbye;                       /* so it leaves in good order */
    bool leaving;                            /* it has named its last message */
    uint32_t last;                           /* the value of `taken` after its last message */
    bool gone;                               /* nothing more will come from it */
    bool heard;                              /* it has taken this end's last message */
    char link_failure[ERROR_TEXT_BYTES / 2]; /* the cause, if a link's failure made it gone */
};

/* A receive for which this end has sent a CTS. */
struct grant {
    struct transfer *transfer; /* null while it is free */
    struct link *link;
    uint32_t bytes; /* that its link expects */
    uint32_t generation, next_free;
    bool promises_ack;
};

struct channel {
    struct channel_owner owner;
    struct channel_failure *failure; /* the owner's, as are the statistics */
    struct channel_stats *stats;
    struct peer **peer_at; /* by rank */
    struct peer *peers, *unflushed;

    /* A peer that writes is made active by its notifications, and so is on no list while it rests. */
    struct list active, resting;
    unsigned passes;

    struct list ended; /* REPORTED transfers */

    /* Unexpected P2P messages by tag: those that channel_next_p2p_tag has not given yet, and of the others
     * each peer's oldest with each tag. */
    struct keyed_list unseen_p2p, next_p2p;

    struct endpoint endpoints[MAX_TRANSPORTS][MAX_RAILS];
    struct endpoint *open_endpoints[MAX_ENDPOINTS];
    size_t open_endpoint_count;
    size_t output;        /* queued parcels, unposted writes and flights, over all peers */
    unsigned last_pieces; /* of all peers that are not gone */
    double acks_due;      /* when those that were put off go out; 0 if there are none */
    size_t staged_bytes;  /* offered copies that are not released yet */
    struct stager stager;
    struct block *last_staged;
    struct grant *grants;
    uint32_t grant_count, free_grant;
    uint64_t naps;
    unsigned peers_leaving; /* that are not gone yet */
    unsigned peers_settling;
    int peers_gone;
    const struct peer *deserter; /* it has gone with a P2P receive posted, which fails the channel... */
    unsigned passes_of_grace;    /* ...once the owner has had these to end the calls that it did answer */
    bool armed, closing, said_goodbye;
    bool has_wreckage; /* a peer is severed or has deserted, or an endpoint has failed */
    bool recovers;     /* the route of some peer does */
    bool has_chores;   /* a link or a peer needs watching, whether or not a transfer waits */
    double next_look, next_test_of_all;
    struct pool pool;
};

/* Records the thread's last error as the channel's failure, unless it has one. `peer` may be null. */
__attribute__((cold)) void channel_fail(struct channel *channel, const struct peer *peer,
                                        xylem_status status);
__attribute__((cold)) void channel_fail_protocol(struct channel *channel, const struct peer *peer,
                                                 const char *what);

static inline bool channel_failed(const struct channel *channel)
{
    return channel->failure->status != XYLEM_OK;
}

/* Null after a failure. */
struct parcel *channel_take_parcel(struct channel *channel, size_t payload_bytes);

void peer_send_note(struct channel *channel, const struct peer *peer, struct link_note note);
void peer_set_settling(struct channel *channel, struct peer *peer, bool settling);
/* For a peer with a pairing: settles for a whole round from now. */
void peer_extend_round(struct channel *channel, struct peer *peer);
void peer_mark_leaving(struct channel *channel, struct peer *peer, uint32_t last);
/* For a peer that has not said which message is its last. */
void peer_mark_vanishing(struct channel *channel, struct peer *peer);

/* Gives the peer up, with the thread's last error as the cause. The channel fails only if a transfer needs
 * it. */
void peer_sever(struct channel *channel, struct peer *peer);

/* Fails the channel, since a transfer needs a peer that is gone. */
void peer_fail_gone(struct channel *channel, const struct peer *peer);

/* Makes the best of the links that are up the primary one. */
void peer_choose_primary(struct peer *peer);

bool peer_has_wanted_link(const struct peer *peer);

void peer_activate(struct channel *channel, struct peer *peer);

static inline void peer_heed(struct channel *channel, struct peer *peer)
{
    if (!peer->active)
        peer_activate(channel, peer);
}

static inline void peer_mark_unflushed(struct channel *channel, struct peer *peer)
{
    if (peer->unflushed)
        return;
    peer->unflushed = true;
    peer->next_unflushed = channel->unflushed;
    channel->unflushed = peer;
}

/* An ADVERTISED receive counts its pieces down from this, until its length is set. */
#define PIECES_UNKNOWN (UINT32_C(1) << 31)

static inline bool transfer_lacks_length(const struct transfer *receive)
{
    return receive->flags & TRANSFER_ADVERTISED && receive->remaining > PIECES_UNKNOWN / 2;
}

static inline void transfer_end(struct channel *channel, struct transfer *transfer)
{
    transfer->done = true;
    if (transfer->flags & TRANSFER_REPORTED)
        list_append(&channel->ended, &transfer->entry.node);
}

static inline void peer_set_open(struct peer *peer, bool open)
{
    peer->open = open;
    peer->unhindered = open && !peer->is_full;
}

static inline void peer_set_full(struct peer *peer, bool full)
{
    peer->is_full = full;
    peer->unhindered = peer->open && !full;
}

static inline const xylem_device_info *own_info(const struct peer *peer, uint16_t rail)
{
    return &peer->route->devices[rail]->info;
}

static inline bool peer_is_led_from_here(const struct channel *channel, const struct peer *peer)
{
    return channel->owner.self < peer->rank;
}

static inline struct flight *flight_at(struct peer *peer, uint32_t sequence)
{
    return &peer->flights[sequence & peer->slot_mask];
}

static inline struct device_pair link_pair(const struct link *link)
{
    return (struct device_pair){link->peer->rank, link->own_rail, link->their_rail};
}

/* Whether a write that the transport reports as written can never need sending again. */
static inline bool link_written_is_final(const struct link *link)
{
    return !link->peer->route->recovers ||
           device_can(link->endpoint->device, XYLEM_DEVICE_WRITTEN_IS_DELIVERED);
}

/* Whether links to the peer may have a probe on their way, besides a ring of other writes. */
static inline bool peer_is_probed(const struct peer *peer)
{
    return peer->route->multi_link || peer->route->recovers;
}

static inline struct header header_for(enum message_kind kind, const struct transfer *transfer)
{
    return (struct header){.kind = kind,
                           .bytes = transfer->bytes,
                           .shape = transfer->signature.shape,
                           .count = transfer->signature.count,
                           .tag = transfer->tag};
}

static inline uint64_t p2p_weight(size_t bytes)
{
    return sizeof(struct parcel) + bytes;
}

static inline uint64_t p2p_budget(const struct peer *peer)
{
    return larger(256 * KIB, 16 * p2p_weight(peer->eager_limit));
}

static inline size_t slot_offset(const struct peer *peer, uint32_t sequence)
{
    return (size_t)(sequence & peer->slot_mask) * peer->slot_bytes;
}

static inline size_t ring_bytes(const struct peer *peer)
{
    return (size_t)(peer->slot_mask + 1) * peer->slot_bytes;
}

/* A probe is written from, and to, one cache line that lies after the inbox and the outbox. */
static inline size_t probe_offset(const struct peer *peer)
{
    return 2 * ring_bytes(peer);
}

static inline struct signals *own_signals(const struct peer *peer)
{
    return (struct signals *)(void *)peer->slots.base;
}

#endif
