/* The processes that met in one rendezvous, its members. All communicators made from it share it. */
#ifndef XYLEM_JOB_H
#define XYLEM_JOB_H

#include "channel/route.h"
#include "control/mesh.h"

#include <pthread.h>
#include <sched.h>

enum {
    MAX_OTHER_ADDRESSES = 9,
    REMEMBERED_GROUPS = 1024
};

/* What each member tells the others about itself. */
struct member {
    union address address;                     /* of its control connections */
    union address others[MAX_OTHER_ADDRESSES]; /* where they can go instead; the rest have no family */
    uint64_t pid_space; /* equal where members share loopback and see each other's pids; 0 if unknown */
    int32_t pid;
    char host[64];
    uint64_t machine; /* equal where members share a kernel, and so its processors */
    cpu_set_t processors;
    uint64_t core_cache_bytes, shared_cache_bytes;
    int32_t algorithm, reproducible;
    char transports[96];
    char location[LOCATION_BYTES]; /* lower-case names between single slashes */

    /* Not told, but worked out alike by all before the first communicator is handed out. */
    double rate;     /* bytes a second, of its adapters together */
    double slowness; /* of its host link, against an ordinary member's */
};

/* A group that this member has destroyed, or could not build. */
struct closed_group {
    uint64_t id;
    struct failure *failure; /* null if it had none */
};

/* Constant after job_create, but for what the lock guards. */
struct job {
    struct settings settings; /* `rank` is this member's number */
    struct member *members;
    struct mesh *mesh; /* null in a job of one */

    struct route routes[MAX_TRANSPORTS];
    size_t route_count;
    uint8_t *route_of_member;
    int *host_of_member; /* the lowest member that it shares memory with */

    double crowding; /* members for each processor on rank 0's machine, and at least 1 */
    bool crowded;    /* this machine has more members than processors */
    size_t core_cache_bytes, shared_cache_bytes; /* the smallest of any member */

    _Atomic unsigned users;
    pthread_mutex_t lock;

    struct list groups;
    struct list early_mail; /* for groups that this member has not made yet */
    bool lost_early_mail;
    struct closed_group closed[REMEMBERED_GROUPS]; /* the latest, in a ring */
    uint64_t closed_count;
    uint8_t *partings; /* by member */

    struct list waits, askers; /* see blame.h */
    uint64_t waits_opened;
    struct list causes, suspects;
    struct census *census;
};

xylem_status job_create(const struct settings *settings, struct job **out);
/* Prepares the lists and the lock of a job whose settings are set, and gives it one user. */
void job_init(struct job *job);

void job_retain(struct job *job);
void job_release(struct job *job);

/* routes.c: finds, with the other members, which transport reaches each of them. */
xylem_status job_find_routes(struct job *job, struct rendezvous *rendezvous);

/* member.c */
void member_describe_self(struct member *member, const struct settings *settings);
xylem_status members_reconcile(struct job *job);

#endif
