/* What channels exchange. Ranks share a byte order, which the rendezvous checks. */
#ifndef XYLEM_WIRE_H
#define XYLEM_WIRE_H

#include "util/numbers.h"
#include "util/settings.h"

#include <stdatomic.h>

enum {
    MAX_SLOTS = 64, /* in a ring */
    NEVER_OVERTAKES = UINT8_MAX
};

/* Everything that a rank sends to a peer takes the next number of one sequence, and the credit for one slot.
 */
enum message_kind {
    MESSAGE_EAGER,   /* the payload follows the header */
    MESSAGE_P2P,     /* the same, under a budget of its own */
    MESSAGE_MATCHED, /* the count is the weight of all P2P messages matched so far */
    MESSAGE_CTS,     /* write the transfer to the place that follows */
    MESSAGE_OFFER,   /* read the transfer from the place that follows */
    MESSAGE_RELEASE, /* the OFFER with this tag has been read, or the PACED matched */
    MESSAGE_ACK,     /* nothing but the header's acknowledgement */
    MESSAGE_PACED,   /* as EAGER, but its send ends only with a RELEASE */
    MESSAGE_FULL,    /* the count is 1 while the peer is to send PACED in place of EAGER, and then 0 */
    MESSAGE_ADVERT,  /* a CTS whose length is only room */
    MESSAGE_BUNDLED, /* as EAGER, and another of either kind follows in the same slot */
    MESSAGE_DATA     /* a piece of a granted transfer; it has no header, and leaves its slot empty */
};

/* Half a cache line, so that a tiny payload arrives in the same line as its stamp. */
struct header {
    uint32_t stamp; /* the sequence number plus one; in mapped slots it is stored last, and polled */
    uint8_t kind;
    uint8_t
        pieces_before; /* DATA since the sender's last message, up to a ring's worth; or NEVER_OVERTAKES */
    uint16_t ack;      /* the low bits of how many messages the sender has taken */
    uint32_t bytes;
    uint32_t shape;
    uint64_t count;
    uint64_t tag;
};

/* From a BUNDLED message's header to the next. */
static inline size_t bundled_bytes(const struct header *header)
{
    return sizeof *header + round_up(header->bytes, sizeof *header);
}

enum offer_kind {
    OFFER_NONE,
    OFFER_STAGED,  /* a copy, which stays valid whatever happens to its sender */
    OFFER_IN_PLACE /* the sender's own buffer, which it takes back if it fails */
};

struct place {
    uint64_t address; /* CTS: a remote address; OFFER: an offset... */
    uint64_t key;     /* ...and its key; or the segment's id */
    uint64_t ticket;  /* CTS: see below; OFFER: an offer_kind */
};

/* The line before a mapped link's slots. Only their sender writes it, and rarely. */
struct signals {
    /* Not 0 while it may be asleep. A peer wakes it once for each value, so this is too wide to come round.
     */
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t nap;
    _Atomic uint32_t withdrawn; /* its offers in place are void */
};

/* A notification, from the top bit down:
 *   0, 0, the sender's rank (22 bits), sequence (8)         a message is in its slot
 *   0, 1, the sender's rank (22), a link's number (8)       that link works
 *   1, generation (7), a grant's index (16), sequence (8)   a piece of that grant has landed */
#define NOTIFY_DATA UINT32_C(0x80000000)
#define NOTIFY_PROBE UINT32_C(0x40000000)
enum {
    NOTIFY_SEQUENCE_MASK = 0xff,
    NOTIFY_INDEX_SHIFT = 8,
    NOTIFY_GENERATION_SHIFT = 24,
    NOTIFY_GENERATION_MASK = 0x7f,
    MAX_GRANTS = 1 << 16,
    MAX_LINKS = 1 << 8
};

/* A CTS's ticket, from the top bit down: the link's epoch (23 bits), whether the receiver will acknowledge
 * the last piece at once (1), the link's number (8), and the notification to send (32). */
#define TICKET_PROMISES_ACK (UINT64_C(1) << 40)
enum {
    TICKET_LINK_SHIFT = 32,
    TICKET_EPOCH_SHIFT = 41
};

/* These start just below their wraps, so that every run crosses them. None can meet a pending use of itself:
 *   - Credit keeps a sequence, and so its stamps, acknowledgements and notifications, within one ring.
 *   - A grant is used again only after its last piece has landed. The generation just exposes a faulty peer.
 *   - Totals of P2P weights are only subtracted, and differ by no more than a process can hold. */
#define FIRST_SEQUENCE (UINT32_MAX - 127)
#define FIRST_GENERATION NOTIFY_GENERATION_MASK
#define FIRST_P2P_TOTAL (UINT64_MAX - 1023)

_Static_assert(sizeof(struct header) == 32 && sizeof(struct place) == 24, "their layout is the protocol's");
_Static_assert((MAX_SLOTS & (MAX_SLOTS - 1)) == 0, "a sequence keeps its slot across the wrap");
_Static_assert(UINT32_MAX - FIRST_SEQUENCE >= MAX_SLOTS, "no slot is still blank when the stamp 0 is due");
_Static_assert(2 * MAX_SLOTS <= NOTIFY_SEQUENCE_MASK + 1,
               "a notification tells a ring ahead from one behind");
_Static_assert(MAX_SLOTS < NEVER_OVERTAKES, "`pieces_before` and `ack` can count a ring");
_Static_assert((uint64_t)MAX_RANKS << NOTIFY_INDEX_SHIFT <= NOTIFY_PROBE, "a notification holds any rank");
_Static_assert(MAX_LINKS <= 1 << NOTIFY_INDEX_SHIFT, "a probe holds any link's number");
_Static_assert(MAX_GRANTS << NOTIFY_INDEX_SHIFT <= 1 << NOTIFY_GENERATION_SHIFT, "a piece names any grant");

enum link_note_kind {
    NOTE_ADDRESS,     /* this end's address and slots on a link */
    NOTE_READY,       /* this end of a link can receive */
    NOTE_GOODBYE,     /* this end has sent its last message */
    NOTE_HEARD,       /* this end has taken all of the peer's messages */
    NOTE_RAIL,        /* one of this end's devices, where a peer may have several links */
    NOTE_BROKEN,      /* this end of a link has failed and, if the route recovers, is closed */
    NOTE_UNREACHABLE, /* every link has failed, and there is none left to try */
    NOTE_PROBED,      /* the probe has come through a link that replaces another */
    NOTE_QUERY,       /* this end's receipt, which asks for the peer's */
    NOTE_RECEIPT,     /* answers that */
    NOTE_MOVE,        /* the rest of a granted transfer is to come over this link */
    NOTE_MOVED        /* answers that with the place to write to */
};

#endif
