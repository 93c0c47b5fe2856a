/* The frames of start-up, and what its files share in sending and reporting them. */
#ifndef XYLEM_GREETING_H
#define XYLEM_GREETING_H

#include "control/rendezvous.h"

enum rendezvous_frame {
    RENDEZVOUS_HELLO = 0x6d6c7978, /* "xylm" */
    RENDEZVOUS_ANSWER,
    RENDEZVOUS_RECORDS,
    RENDEZVOUS_FAILURE,    /* the subject is the status, and the body the text */
    RENDEZVOUS_IMPATIENT,  /* a deadline has passed somewhere, so find out who is missing */
    RENDEZVOUS_STILL_HERE, /* answers that, and a PROBE */
    RENDEZVOUS_PROBE,      /* a JOIN that only asks whether this is the job's root */
    RENDEZVOUS_JOIN,
    RENDEZVOUS_OTHER_JOB, /* answers either, if the launcher's identities differ */
    RENDEZVOUS_ADOPTED,
    RENDEZVOUS_ATTACHED,

    /* lobby.h draws these. */
    RENDEZVOUS_KNOCK,
    RENDEZVOUS_CALL,
    RENDEZVOUS_INVITATION,
    RENDEZVOUS_ADMITTED
};

/* This layout and that of a failure never change, so that any two versions can tell that they differ. */
struct hello {
    uint32_t version;
    int32_t rank, size;
    char token[TOKEN_BYTES];
};

struct join {
    uint64_t identity;      /* a digest of the launcher's name for the job, or 0 */
    union address listener; /* for children; it has no family in a job too small to need one */
    uint32_t unused;
};

struct referral {
    union address listener;
    int32_t rank;
};

/* The root's word to a rank: first a referral, unless it keeps the rank as a child, and in the end the
 * welcome. */
struct roots_answer {
    uint32_t is_welcome;
    struct referral referral;
    union address route; /* the root's own */
    uint8_t key[JOB_KEY_BYTES];
};

/* Start-up says whom it waits for after this long. */
static const double start_up_warning_seconds = 8;

/* Starts the clocks and takes the token. It opens nothing. */
void rendezvous_init(struct rendezvous *rendezvous, const struct settings *settings);

bool rendezvous_is_root(const struct settings *settings);
uint64_t rendezvous_identity(const struct settings *settings);

/* "rank 0", or what stands for it where another rank is the root. */
const char *rendezvous_root_name(const struct settings *settings);

/* The ports on which the root may listen, in the order in which all try them. 0 ends the list. */
struct root_ports {
    uint16_t items[1 + MAX_SPARE_ROOT_PORTS + 1];
};

struct root_ports rendezvous_root_ports(const struct settings *settings, bool spares_first);

/* Fails once the communicator that is growing has. */
xylem_status rendezvous_check_wanted(const struct rendezvous *rendezvous);

/* Returns true once, when it is time to say whom start-up waits for. */
bool rendezvous_claim_warning(struct rendezvous *rendezvous);

/* The awake clock misses time spent in a call that blocks. This charges the deadline for `seconds` of that,
 * from when the clock read `start`. */
void rendezvous_charge(struct rendezvous *rendezvous, double start, double seconds);

/* As address_resolve, for the setting root. */
size_t rendezvous_resolve_root(struct rendezvous *rendezvous, union address *addresses, size_t capacity);

/* Sleeps a little longer the longer it has waited, and never past the deadline. */
void rendezvous_pause(const struct rendezvous *rendezvous, double waited);

/* Sets the thread's last error. `what` is such as "not joined by the deadline". */
void rendezvous_describe_missing(const bool *heard, int size, const char *what, const char *remedy);

/* Returns 0, or an errno with the thread's last error. */
int rendezvous_dial(struct connection *connection, const union address *address, double deadline);

/* Sends a frame of this kind, behind a hello if it is the first. A broken connection shows when it is read.
 */
xylem_status rendezvous_greet(const struct rendezvous *rendezvous, struct connection *connection,
                              bool is_first, enum rendezvous_frame kind, struct join join);

/* Both move one whole frame, and return 0 or an errno. */
int rendezvous_send(struct connection *connection, struct frame frame, const void *body, double deadline);
int rendezvous_receive(struct connection *connection, size_t limit, struct frame *frame, const uint8_t **body,
                       double deadline);

void rendezvous_send_failure(struct connection *connection, xylem_status status, const char *text);
xylem_status rendezvous_take_failure(struct frame frame, const uint8_t *body);

#endif
