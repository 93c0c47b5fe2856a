/* The state that the channel's files share. Nothing outside lib/channel includes this. */
#ifndef XYLEM_PEER_H
#define XYLEM_PEER_H

#include "channel/pool.h"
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

/* A device's endpoint, opened for the first peer that needs it. */
struct endpoint {
    const struct route *route;
    const xylem_transport *transport;
    struct device *device;
    xylem_endpoint *handle;
    bool maps;
    bool near;               /* on this rank's NUMA node */
    bool woken;              /* it was armed, so its descriptor may have something */
    bool failed;             /* the endpoint is dead */
    uint64_t expected_bytes; /* of the grants that use it */
};

/* A write that was posted, and that the transport has not reported as written yet. */
struct flight {
    struct link *link;
    struct transfer *transfer; /* null unless it is a piece of one */
    uint32_t bytes;            /* 0 while there is none */
};

enum arrival {
    ARRIVED_NOTHING,
    ARRIVED_MESSAGE,
    ARRIVED_SPENT /* nothing is left to take: it was a piece of data, or a message that was taken early */
};

/* One link to a peer. Its number is the same at both ends. All of a peer's links share one sequence. */
struct link {
    struct peer *peer;
    struct endpoint *endpoint;
    xylem_link *handle;
    uint32_t max_inline, batch_count;
    uint64_t flying_bytes; /* of the data writes in flight */
    struct pinned outbox;
    xylem_remote their_inbox;
    xylem_write batch[MAX_SLOTS + 1]; /* and a probe */
    struct flight probe;              /* has no bytes, since it holds no slot */
    bool probing;                     /* the probe has yet to leave, and counts as output */

    uint32_t number;
    uint16_t own_rail, their_rail;
    double bandwidth;        /* of its slower end */
    uint64_t expected_bytes; /* of the grants that use this link */
    bool has_address, connected, ready;
    bool usable, failed;
};

/* The search for pairs of devices that reach each other. */
struct pairing {
    struct rail_info theirs[MAX_RAILS];
    uint16_t listed;
    uint32_t first_pairs; /* the links of the first round */
    bool crossed;         /* the second round has begun */
    double deadline;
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
    struct link *primary; /* carries messages unless it is busy; null until one is usable */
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
    uint8_t pieces_since_message;
    bool may_overtake; /* a message has landed on one of several links */
    uint8_t arrived[MAX_SLOTS];
    struct flight flights[MAX_SLOTS];

    /* Set-up and leave-taking. connect.h draws their order. */
    const struct route *route;
    struct pairing *pairing; /* null unless the route has several links to a peer */
    struct segment slots;
    struct region slots_region;
    bool introduced;                         /* it has begun to set up its end */
    bool settling;                           /* set-up needs channel_progress */
    bool severed;                            /* a link in use has failed */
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
    uint32_t generation, next_free;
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
    size_t output;       /* queued parcels, unposted writes and flights, over all peers */
    size_t staged_bytes; /* offered copies that are not released yet */
    struct stager stager;
    struct block *last_staged;
    struct grant *grants;
    uint32_t grant_count, free_grant;
    uint64_t naps;
    unsigned peers_leaving; /* that are not gone yet */
    unsigned peers_settling;
    int peers_gone;
    bool armed, closing, said_goodbye, has_severed;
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

void peer_activate(struct channel *channel, struct peer *peer);

static inline void peer_heed(struct channel *channel, struct peer *peer)
{
    if (!peer->active)
        peer_activate(channel, peer);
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
