/* What the files of the agreement share. Each calls only those whose functions come before its own here. */
#ifndef XYLEM_AGREEMENT_STATE_H
#define XYLEM_AGREEMENT_STATE_H

#include "control/agreement.h"
#include "control/agreement_tree.h"

#include <math.h>

/* A ballot is, from its top bits down, the deaths that its leader knew of, a round, and the leader. With the
 * deaths on top, a ballot that does without the dead outranks every ballot that they began. */
enum {
    LEADER_BITS = 20,
    ROUND_BITS = 23,
    LAST_ROUND = (1 << ROUND_BITS) - 1,
    POLLS_IN_A_SILENCE = 16,
    POLLS_BEFORE_A_DETOUR = 2,
    MOST_RELAYED_CUTS = 8192 /* in one message; a later shrink finds the rest */
};

/* What a roll says of a rank. Of two accounts the later state in this list holds, and the bits add up. */
enum mark {
    MARK_SILENT = 1,
    MARK_UNHEARD,
    MARK_LATE,
    MARK_HELD_UP,
    MARK_CHECKING,
    MARK_JOINED,
    MARK_DONE,
    MARK_GONE,
    MARK_STATE = 15,
    MARK_VOTE = 16, /* on the motion of the rank that keeps the roll */
    MARK_STRAY = 32 /* the tree does not reach it */
};

/* What one rank knows of others. */
struct tally {
    struct roll roll;
    struct bytes cuts; /* struct cut */
    double mending_until;
    bool is_settled;
};

/* A rank that this one has asked or heard from. */
struct voter {
    int rank;
    uint8_t stage;
    uint8_t returns; /* after a gap; the first message counts, since nothing is known of the time before it */
    bool heard, checking, was_held_up;
    bool is_ward;    /* a stray that this rank answers for */
    double asked_at; /* INFINITY unless an answer is owed */
    double heard_at;
    double mending_until; /* a silence after its latest return */
    uint64_t vote;        /* the latest motion that it has voted on */
    struct cuts cuts;
    int deaths; /* this and the next are from its latest postscript */
    uint64_t bulletin;

    bool owes_root;   /* an answer to a question on the root's behalf */
    uint32_t edition; /* of this rank's, when it was last asked */
    double called_at; /* INFINITY unless a roll is owed */
    uint64_t motion;  /* that the votes in its tally are on */
    struct tally tally;
    uint64_t roll_digest;
    uint64_t roll_held; /* the digest of this rank's roll that it was last sent */
};

struct agreement {
    struct agreement_setup setup;
    struct agreement_message *own; /* with no sets */
    struct roll value, dead, gone; /* the gone are dead or have left */
    int deaths;
    uint64_t highest; /* ballot seen */
    bool dropped, is_starved;
    double since, next_poll;
    int leader; /* this rank, or a lower one that it waits for */

    enum agreement_request phase; /* ASK unless this rank leads a ballot */
    uint64_t ballot;

    bool has_relays;
    bool is_root;         /* it calls the roll, because it leads or may soon */
    struct span below;    /* the ranks that it answers for */
    struct tally whole;   /* while it is the root */
    struct roll bulletin; /* the strays and the gone, and near the end all who are missing */
    uint64_t bulletin_digest;
    int root;             /* whose call came last */
    int caller, guardian; /* who takes its roll, and who answers for it as a stray; or -1 */
    int wards;
    int lower_root; /* the latest root below this rank whose call has reached it */
    double lower_root_at;
    uint32_t edition; /* grows when the motion or the bulletin changes */
    uint64_t edition_motion;
    uint64_t reported; /* the gist of what the caller last got */

    struct voter *voters; /* in order of rank; adding one moves the others */
    int voter_count, voter_capacity;
    struct bytes outgoing;
};

/* A message that has been read. */
struct letter {
    const struct agreement_message *head;
    struct roll value, dead, roll;
    struct agreement_postscript postscript;
    const uint8_t *cuts;
    size_t cut_bytes;
};

/* What a message carries besides its sender's state. */
struct enclosure {
    uint32_t flags;
    bool is_for_root, omits_dead;
    const struct tally *tally;
    uint64_t roll_digest;
};

static inline int ballot_deaths(uint64_t ballot)
{
    return (int)(ballot >> (ROUND_BITS + LEADER_BITS));
}

static inline int ballot_leader(uint64_t ballot)
{
    return (int)(ballot & ((1 << LEADER_BITS) - 1));
}

/* A motion is a phase of a ballot. A message is a vote on the latest that its sender knows of. */
static inline uint64_t motion_of(const struct agreement_message *state)
{
    return state->promised ? state->promised << 1 | (state->accepted == state->promised) : 0;
}

/* Takes the result of a call that needs memory, and returns whether all is still well. */
static inline bool has_memory(struct agreement *a, bool fits)
{
    a->is_starved |= !fits;
    return !a->is_starved;
}

static inline double patience(const struct agreement *a, bool is_extended)
{
    return (is_extended ? 2 : 1) * a->setup.patience;
}

/* When the last late rank is given up on. */
static inline double end_of_patience(const struct agreement *a)
{
    return a->since + patience(a, a->own->flags & FLAG_EXTENDED);
}

static inline bool is_near_the_end(const struct agreement *a, double now)
{
    return now >= end_of_patience(a) + a->setup.silence;
}

/* Whether an answer is late enough to look for another way to the rank, which costs nobody its place. */
static inline bool is_overdue(const struct agreement *a, double asked_at, double now)
{
    return now >= asked_at + a->setup.silence * POLLS_BEFORE_A_DETOUR / POLLS_IN_A_SILENCE;
}

/* `count` leaves out the dead. */
static inline bool makes_quorum(const struct agreement *a, int count, bool has_rank_0)
{
    int size = a->setup.size;
    return 2 * count > size || (2 * count == size && has_rank_0) || count + a->deaths == size;
}

/* agreement_letter.c */
bool letter_read(struct agreement *a, int from, const void *body, size_t bytes, struct letter *letter);
void letter_free(struct letter *letter);
void letter_send(struct agreement *a, int rank, enum agreement_request request, struct enclosure enclosure,
                 double now);

/* agreement_voters.c */
const struct voter *voter_of(const struct agreement *a, int rank); /* a blank one if there is none */
struct voter *voter_for(struct agreement *a, int rank);            /* null if memory runs out */
unsigned voter_mark(const struct agreement *a, int rank, double now);
bool mark_is_given_up(const struct agreement *a, unsigned mark, double now);
void voter_send(struct agreement *a, int rank, enum agreement_request request, struct enclosure enclosure,
                double now);
void voter_tell(struct agreement *a, int rank, enum agreement_request request, double now);

/* agreement_tally.c */
void tally_below(struct agreement *a, struct tally *tally, double now);
void tally_whole(struct agreement *a, double now);
void tally_free(struct tally *tally);

/* agreement_strays.c */
void strays_take_bulletin(struct agreement *a, struct roll *bulletin);
void strays_publish(struct agreement *a, bool polling, double now);

/* agreement_relay.c */
void relay_take(struct agreement *a, int from, struct letter *letter, double now);
void relay_ask(struct agreement *a, bool polling, double now);
void relay_report(struct agreement *a, double now);
void relay_announce(struct agreement *a, double now);

/* agreement_watch.c */
void watch_choose_leader(struct agreement *a, double now);
void watch_poll(struct agreement *a, double now);
void watch_call_roll(struct agreement *a, double now);

#endif
