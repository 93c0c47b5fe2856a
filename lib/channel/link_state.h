/* What the channel's files share of endpoints, links and the writes on them. */
#ifndef XYLEM_LINK_STATE_H
#define XYLEM_LINK_STATE_H

#include "channel/pool.h"

/* A device's endpoint, opened for the first peer that needs it. */
struct endpoint {
    const struct route *route;
    const xylem_transport *transport;
    struct device *device;
    xylem_endpoint *handle;
    bool maps;
    bool near;               /* on this rank's NUMA node */
    bool woken;              /* it was armed, so its descriptor may have something */
    bool failed;             /* it is dead; if the route recovers, only until it has been closed */
    uint64_t expected_bytes; /* of the grants that use it */
    double next_trial;       /* after its device could not be opened again */
};

/* The sending of a granted transfer, from its CTS until none of its pieces can need sending again. It is the
 * payload of the CTS's parcel. */
struct shipment {
    struct list node;
    struct transfer *transfer; /* null once the send has ended, which leaves the data in `block` */
    struct block *block;       /* null while the data is the caller's */
    struct link *link;         /* null after it has died, until another is chosen */
    struct pinned source;      /* these two hold for that link... */
    struct place place;
    bool is_placed;           /* ...once this is set */
    uint32_t bytes, numbered; /* in all, and in the pieces that have a number */
    uint32_t flying, held;    /* pieces that are not written yet, and those that a flight still holds */
};

/* One write of the sequence, which is kept until the peer has acknowledged it. */
struct flight {
    struct link *link;
    struct shipment *shipment; /* of a piece, while it is flying or could be sent again */
    uint32_t offset, bytes;    /* the offset is a piece's */
    bool is_piece;
    bool flying; /* the transport has yet to report it as written */
    bool landed; /* the peer has said so */
    bool lost;   /* its link has closed without bringing it */
};

enum link_state {
    LINK_OPENING,
    LINK_UP,
    LINK_CLOSING, /* until both ends are closed */
    LINK_DOWN
};

/* How far one epoch of a link has come. */
struct link_steps {
    bool has_address, connected, ready;
    bool probe_came, probe_went; /* the peer's, and this end's */
    bool closed, their_end_closed;
    bool device_failed; /* at either end */
    bool is_hearsay;    /* it was closed for no fault of its own that this channel saw */
};

/* One link to a peer. Its number is the same at both ends. All of a peer's links share one sequence. */
struct link {
    struct peer *peer;
    struct endpoint *endpoint;
    xylem_link *handle; /* null while this end is closed */
    uint32_t max_inline, batch_count;
    uint64_t flying_bytes; /* of the data writes in flight */
    struct pinned outbox;
    xylem_remote their_inbox;
    xylem_write batch[MAX_SLOTS + 1]; /* and a probe */
    struct flight probe;              /* holds no slot */
    bool probing;                     /* the probe has yet to leave, and counts as output */

    uint32_t number;
    uint16_t own_rail, their_rail;
    double bandwidth;        /* of its slower end */
    uint64_t expected_bytes; /* of the grants that use this link */
    char their_device[XYLEM_DEVICE_NAME_BYTES];

    enum link_state state;
    uint64_t epoch; /* how often it has been opened anew */
    double since;   /* when it came into this state or, while it opens, when the peer answered */
    struct link_steps steps;

    bool needs_flush;  /* it has filled GPU memory since the last flush */
    bool failed_flush; /* its latest flush failed */
    bool has_worked;   /* in any of the job's channels */
    bool counts_down;  /* in the statistics */
    unsigned flaps;    /* failures that each followed soon after its return */
    unsigned trials;   /* since it was last up */
    double next_trial;
    char cause[LINK_CAUSE_BYTES];

    /* The oldest write that the peer's receipts keep missing. */
    uint32_t overdue, misses;
    double overdue_since;
    unsigned false_alarms; /* it was taken for silent, and came back at once */
    bool was_silent;
};

/* For one that is up. What it did before then no longer counts against it. */
static inline bool link_is_steady(const struct link *link, double now)
{
    const double steady_seconds = 60;
    return now - link->since >= steady_seconds;
}

static inline bool link_has_failed(const struct link *link)
{
    return link->state >= LINK_CLOSING;
}

/* Whether it is tried again if it fails. One that never worked gets a second try only on a device that has
 * been opened afresh. */
static inline bool link_is_wanted(const struct link *link)
{
    return link->has_worked || (link->epoch == 0 ? link->steps.device_failed : link->state != LINK_DOWN);
}

static inline bool link_joins(const struct link *link, struct device_pair pair)
{
    return link->own_rail == pair.own_rail && link->their_rail == pair.their_rail;
}

#endif
