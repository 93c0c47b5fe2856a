/* How a job's ranks first meet: each connects to rank 0, which relays rounds of records. One deadline covers
 * it all, and any rank's failure reaches the others with its cause. */
#ifndef XYLEM_RENDEZVOUS_H
#define XYLEM_RENDEZVOUS_H

#include "control/frame.h"
#include "control/interfaces.h"
#include "util/settings.h"

enum {
    JOB_KEY_BYTES = 16,
    PROTOCOL_VERSION = 2
};

struct rendezvous {
    const struct settings *settings;
    double deadline;
    char token[TOKEN_BYTES];
    struct addresses root_addresses; /* from a store; with none, the setting is resolved */
    struct connection *ranks;        /* rank 0 has one for each rank; the others have one, to rank 0 */
    union address route;             /* this host's address, as the other hosts reach it */
    uint8_t key[JOB_KEY_BYTES];      /* random, and known to the ranks alone */
    bool failure_is_shared;
};

/* Close it whatever this returns. */
xylem_status rendezvous_open(struct rendezvous *rendezvous, const struct settings *settings);

/* Gives each rank all ranks' records, in rank order. */
xylem_status rendezvous_share(struct rendezvous *rendezvous, const void *record, size_t bytes, void *records);

/* With a failure, passes the thread's last error on to the other ranks. */
void rendezvous_close(struct rendezvous *rendezvous, xylem_status outcome);

/* The rest is shared by rank 0's side and the others'. */

enum rendezvous_frame {
    RENDEZVOUS_HELLO = 0x6d6c7978, /* "xylm" */
    RENDEZVOUS_WELCOME,
    RENDEZVOUS_RECORDS,
    RENDEZVOUS_FAILURE,  /* the subject is the status, and the body the text */
    RENDEZVOUS_IMPATIENT /* a rank's deadline has come before rank 0's, and it asks who is missing */
};

/* This layout and that of a failure never change, so that any two versions can tell that they differ. */
struct hello {
    uint32_t version;
    int32_t rank, size;
    char token[TOKEN_BYTES];
};

struct welcome {
    union address route;
    uint8_t key[JOB_KEY_BYTES];
};

/* Each adds a random part to the token. The listener is the caller's to close, whatever the status. */
xylem_status store_announce_root(struct rendezvous *rendezvous, int *listener);
xylem_status store_find_root(struct rendezvous *rendezvous);

/* The awake clock misses time spent in a call that blocks. This charges the deadline for `seconds` of that,
 * from when the clock read `start`. */
void rendezvous_charge(struct rendezvous *rendezvous, double start, double seconds);

/* Sets the thread's last error. */
void rendezvous_describe_missing(const bool *heard, int size, const char *what, const char *remedy);

xylem_status root_admit_ranks(struct rendezvous *rendezvous);
xylem_status root_share(struct rendezvous *rendezvous, const void *record, size_t bytes, void *records);

/* Sends one frame in full. Returns 0 or an errno. */
int rendezvous_send(struct connection *connection, struct frame frame, const void *body, double deadline);
void rendezvous_send_failure(struct connection *connection, xylem_status status, const char *text);
xylem_status rendezvous_take_failure(struct frame frame, const uint8_t *body);

#endif
