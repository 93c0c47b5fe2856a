/* Tagged transfers between this rank and its peers, over links that open on first use.
 *
 * A small transfer is eager: it travels in a slot. For a large one over a transport that writes, the receiver
 * sends a clear-to-send (CTS), and the sender then writes straight to the receiver's memory. Over a transport
 * that maps, the sender offers its memory and the receiver reads it in place.
 *
 * Where the route recovers, a link that fails is replaced, and what it lost is sent again: see recovery.h.
 *
 * One thread at a time uses a channel. No call blocks, and the first failure stays in the owner's
 * channel_failure. */
#ifndef XYLEM_CHANNEL_H
#define XYLEM_CHANNEL_H

#include "channel/route.h"
#include "memory/region.h"
#include "util/error.h"
#include "util/keyed.h"

#include <poll.h>

enum {
    MAX_TRANSFER_BYTES = 1 << 24,
    MAX_ENDPOINTS = MAX_TRANSPORTS * MAX_RAILS,
    LINK_CAUSE_BYTES = 320
};

/* What both ends of a transfer must agree on. The channel only compares it. */
struct signature {
    uint64_t count;
    uint32_t shape;
};

enum transfer_flag {
    TRANSFER_LOAN = 1,      /* receive into memory that the channel lends until channel_release */
    TRANSFER_DETACHED = 2,  /* end this send without waiting for the receiver to use the data */
    TRANSFER_REPEAT = 4,    /* the send just before had the same data, so a staged copy can serve both */
    TRANSFER_STREAMING = 8, /* the destination will not be read soon */
    TRANSFER_PACED = 16,    /* end this send only when the receiver has the data, even if it was staged */
    /* The head of a point-to-point call, whose receive may be long in coming. The receive is a loan, and
     * learns its length and signature from the message. */
    TRANSFER_P2P = 32,
    TRANSFER_EXPECTED = 64,     /* this small send's receive is posted, so it ends once it is in its slot */
    TRANSFER_REPORTED = 128,    /* once done, it stays the channel's until channel_take_ended gives it back */
    TRANSFER_WRITTEN = 256,     /* the channel sets this on a send that only waits to be acknowledged */
    TRANSFER_FOLLOWS = 512,     /* this receive overwrites sends for which transfer_may_follow holds */
    TRANSFER_NARROW = 1024,     /* this receive keeps to as many devices as may pin a call's plain memory */
    TRANSFER_ADVERTISED = 2048, /* at both ends: see channel_set_length */
};

/* A transfer belongs to the channel from its start until `done`. Transfers match by peer and tag, and those
 * with equal tags match in order. A send of any size may last until its receive is posted, unless it is P2P
 * or EXPECTED. */
struct transfer {
    uint8_t *data;
    struct region *region; /* holds the data; null makes the channel stage it */
    uint64_t tag;
    struct signature signature;
    uint32_t bytes;
    int peer;
    uint16_t flags;
    bool done;

    /* The rest is the channel's own. */
    uint8_t offer; /* how a loan's memory was offered, if it is the peer's */
    uint32_t remaining;
    struct keyed entry;
    struct block *block;
    struct parcel *parcel;
};

/* Whether a receive may already overwrite the data of a send that has not ended. Its CTS comes later in the
 * sequence, so the peer writes nothing until it has all of the send. */
static inline bool transfer_may_follow(const struct transfer *send, int peer, size_t bytes)
{
    return send->flags & TRANSFER_WRITTEN && send->peer == peer && bytes >= send->bytes;
}

struct rail_info {
    uint32_t count;    /* of its owner's devices */
    uint8_t standing;  /* an enum rail_standing */
    uint8_t is_listed; /* so its place in the list is its position */
    uint8_t paths;
    uint32_t turn;
    uint64_t network, pci_address;
    double bandwidth;
    char name[XYLEM_DEVICE_NAME_BYTES];
    uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES];
};

/* Which of the peer's writes have landed here. */
struct receipt {
    uint64_t arrived;   /* from the lowest bit up, these from `taken` on... */
    uint32_t taken;     /* ...and all before it */
    uint8_t is_waiting; /* this end has long needed something more */
};

/* The set-up and recovery of links, and leave-taking, which the owner carries to the peer's channel: in
 * order, and in private. */
struct link_note {
    uint32_t kind;
    uint32_t sent;
    uint32_t link;
    uint16_t senders_rail, receivers_rail;
    xylem_remote memory; /* ADDRESS: the slots; MOVED: the grant's */
    uint32_t ticket;     /* MOVE and MOVED: the grant's notification */
    struct receipt receipt;
    uint8_t has_worked, is_hearsay, device_failed; /* BROKEN: as in struct link */
    union {
        struct {
            uint8_t address[XYLEM_LINK_ADDRESS_BYTES];
            char device[XYLEM_DEVICE_NAME_BYTES];
        };
        struct rail_info rail;
        char cause[LINK_CAUSE_BYTES];
    };
};

/* A device of this rank's and one of a peer's, which may have several links between them. */
struct device_pair {
    int peer;
    uint16_t own_rail, their_rail;
};

enum link_news_kind {
    NEWS_WORKS,
    NEWS_DOWN,
    NEWS_GIVEN_UP,
    NEWS_LEADS_NOWHERE /* nothing came through while the devices were paired */
};

struct link_news {
    enum link_news_kind kind;
    struct device_pair pair;
    const char *own_device, *their_device; /* the second may be "" */
    const char *cause;                     /* DOWN */
    bool peer_knows, has_sibling;          /* DOWN */
};

/* What a process's channels have learnt of their links, which the owner keeps for them all. Any but `tell`
 * may be null. */
struct link_keeper {
    void (*tell)(void *context, const struct link_news *news);
    bool (*has_worked)(void *context, struct device_pair pair);
    /* Whether that was lately the news of these devices, for any peer on this one's host. */
    bool (*leads_nowhere)(void *context, struct device_pair pair, const char *their_device);
    /* Since when no note could be carried to the peer's host, or INFINITY. */
    double (*cut_off_since)(void *context, int peer);
};

/* The channel's first failure. */
struct channel_failure {
    xylem_status status; /* OK while there is none */
    int peer;            /* the rank that it concerns, or -1 */
    char text[ERROR_TEXT_BYTES];

    /* For a MISMATCH: the transfer's tag, and the two signatures that differed. */
    uint64_t tag;
    struct signature ours, theirs;
};

struct channel_stats {
    uint64_t bytes_sent, bytes_copied, writes, inline_writes, registrations, buffer_bytes, peers, links;
    uint64_t links_down, link_failures, link_returns, writes_resent, gpu_flushes;
    uint64_t endpoints_closed; /* each took a descriptor that channel_arm may have given out */
};

/* What the owner is waiting for. The channel reads this to decide whether it must look past the unexpected
 * messages that it already holds. */
struct channel_demand {
    unsigned p2p_awaited;  /* point-to-point calls that a caller waits for, rather than has merely posted */
    unsigned p2p_from_any; /* receives that the owner will post for the peer that channel_pick_sender names */
};

/* What the pointers lead to outlives the channel. */
struct channel_owner {
    int self, peer_count;
    const struct route *routes;
    const uint8_t *route_of_peer;
    struct channel_failure *failure;
    struct channel_stats *stats;
    const struct channel_demand *demand;
    void (*carry)(void *context, int peer, const struct link_note *note);
    void *context;
    struct phrase (*name)(void *context, int rank); /* for the log; null gives "rank N" */

    /* These are needed only if a route recovers. */
    const struct link_keeper *keeper;
    double link_timeout;
    double latency; /* of the network, as measured */
};

struct channel;

xylem_status channel_create(const struct channel_owner *owner, struct channel **out);

/* Once this returns, no peer's write can land, and a peer that was still reading this rank's memory will find
 * that out. Unfinished transfers and loans are forgotten. */
void channel_destroy(struct channel *channel);

void channel_take_note(struct channel *channel, int rank, const struct link_note *note);

/* The peer will send nothing more. That becomes a failure only if a transfer needs it. */
void channel_peer_gone(struct channel *channel, int rank);

/* Another channel has lost its link between these devices, so this one does without its own if it can, and
 * tests its other links. The peer is -1 if it is none of this channel's. */
void channel_take_hearsay(struct channel *channel, struct device_pair pair);

/* Looks for silent links, and tries dead ones again. Call it while a transfer waits or the channel has
 * work. Returns when to call it again. */
double channel_watch_links(struct channel *channel, double now);

/* When the latest fault of the network began that seems to hold up what was sent to a peer, or -INFINITY. */
double channel_latest_hindrance(const struct channel *channel);

/* If no link to the peer works, this stops waiting for one, fails the channel, and returns true. */
bool channel_give_up_outage(struct channel *channel, int rank);

/* Whether a link to the peer is up, whether any message has come from it, and whether its goodbye has. */
bool channel_is_connected(const struct channel *channel, int rank);
bool channel_has_heard_from(const struct channel *channel, int rank);
bool channel_has_had_goodbye(const struct channel *channel, int rank);

/* A bit for each of this rank's devices that has had a link to the peer, and for each whose link came up. */
struct rail_sets {
    uint32_t tried, working;
};

struct rail_sets channel_rails_to(const struct channel *channel, int rank);

/* Where the sequence in each direction stands. A peer's `taken` catches up with this end's `sent`. */
struct position {
    uint32_t sent, taken;
};

struct position channel_position(const struct channel *channel, int rank);

/* Starts to open the links to a peer, as the first transfer would. */
void channel_connect(struct channel *channel, int rank);

/* Memory that a peer on this host shares has to be polled, and channel_progress takes the peers that the
 * owner needs nothing from a few at a time. The next pass after these looks at this peer, or at all, in any
 * case. */
void channel_heed(struct channel *channel, int rank);
void channel_heed_all(struct channel *channel);

/* Connects to the peer. If its budget for unexpected P2P messages is used up, this polls once, since the peer
 * may have returned some. */
void channel_make_room_for_p2p(struct channel *channel, int rank, size_t bytes);

/* Whether the payload fits both a slot and that budget. */
bool channel_has_room_for_p2p(const struct channel *channel, int rank, size_t bytes);

void channel_send(struct channel *channel, struct transfer *transfer);
void channel_receive(struct channel *channel, struct transfer *transfer);
void channel_release(struct channel *channel, struct transfer *loan);

/* An ADVERTISED receive sends its CTS before it knows its length, so its `bytes` are only room. The send is
 * written in place at any length, but for 0, and one that is too long never ends. The owner carries the
 * length across, and gives it here; 0 if no send will come. Such transfers need a transport that writes. */
void channel_set_length(struct channel *channel, struct transfer *receive, uint32_t bytes);

/* No ADVERTISED send will have this tag, or start with a lower one, so the peer's adverts for them are void.
 */
void channel_decline(struct channel *channel, int rank, uint64_t tag);

/* Pins GPU memory ahead of its use, for the link that is in use, if one is. A refusal leaves the channel
 * sound. */
xylem_status channel_pin(struct channel *channel, int rank, struct region *region);

/* Once this returns, the receives from the peer that are done have come all the way to the GPU. The address
 * is any in the region. */
void channel_flush_to_gpu(struct channel *channel, int rank, struct region *region, const void *address);

/* The next REPORTED transfer that is done, or null. */
struct transfer *channel_take_ended(struct channel *channel);

/* The express path: small messages to and from open peers, with no transfer and no matching. The
 * owner must have no transfer under way. */
struct label {
    uint64_t tag;
    struct signature signature;
    uint32_t bytes;
};

enum sight {
    SIGHT_NOTHING,
    SIGHT_EXPECTED, /* its payload stays where it is until channel_pass, or any other call for the peer */
    SIGHT_OTHER     /* something else is next, which only channel_receive and channel_progress can take */
};

bool channel_send_now(struct channel *channel, int rank, const struct label *label, const void *data);
enum sight channel_peek(struct channel *channel, int rank, const struct label *label,
                        const uint8_t **payload);
void channel_pass(struct channel *channel, int rank);

/* Lets channel_peek see what has landed from the network. False if channel_progress has to take over. */
bool channel_listen(struct channel *channel);

/* Posts the writes that the calls above have batched. Call it before computing, waiting or leaving. */
void channel_flush(struct channel *channel);

/* Takes in what has arrived. True if anything happened. */
bool channel_progress(struct channel *channel);

/* Whether something accepted earlier still needs channel_progress to get out. */
bool channel_has_output(const struct channel *channel);

/* Whether some of that is this end's messages to the peer, and not only the set-up or trial of a link. */
bool channel_has_unsent(const struct channel *channel, int rank);

/* Whether it has output, or links to watch. */
bool channel_has_work(const struct channel *channel);

/* Whether peers are so far behind with staged data that the owner should start nothing new. */
bool channel_is_backlogged(const struct channel *channel);

int channel_backlogged_peer(const struct channel *channel); /* one that is behind, or -1 */

/* Shows `wanted` the oldest message from each peer that no transfer has matched, until it returns true. */
bool channel_find_unexpected(const struct channel *channel,
                             bool (*wanted)(void *context, int peer, uint64_t tag,
                                            struct signature signature),
                             void *context);

/* Gives the tag of the next unexpected P2P message that it has not given yet. False if there is none. */
bool channel_next_p2p_tag(struct channel *channel, uint64_t *tag);

/* A peer with such a message whose tag has been given, or -1. Peers take turns. Once the channel is deserted
 * it names one anyway, so that the receive fails. */
int channel_pick_sender(struct channel *channel, uint64_t tag);
bool channel_is_deserted(const struct channel *channel); /* all of its peers are gone */

struct nap {
    struct pollfd descriptors[MAX_ENDPOINTS];
    size_t count;
    bool brief;      /* there is work that no descriptor will announce... */
    bool very_brief; /* ...and, as the owner may add, it is urgent */
};

/* False if there is work now. Otherwise the owner may sleep on the descriptors. Disarm either way. */
bool channel_arm(struct channel *channel, struct nap *nap);
void channel_disarm(struct channel *channel);

/* Leave-taking: stop matching, say goodbye once the output is out, and make progress until the peers have
 * what was sent. Unfinished transfers stay the channel's until it is destroyed. */
void channel_stop_matching(struct channel *channel);
void channel_say_goodbye(struct channel *channel);
bool channel_goodbye_is_heard(const struct channel *channel);

/* A peer that keeps the output from getting out or, once the goodbye is said, has not heard it; or -1. Peers
 * for which `is_spared` holds do not count. */
int channel_peer_that_delays_leaving(const struct channel *channel,
                                     bool (*is_spared)(void *context, int rank), void *context);

/* Scratch memory that any link can use in place. */
struct block {
    uint8_t *data;
    struct region *region;
    struct block *next_free, *next_made;
    unsigned size_class, users;
};

struct block *channel_take_block(struct channel *channel, size_t bytes); /* null after a failure */
void channel_return_block(struct channel *channel, struct block *block);

#endif
