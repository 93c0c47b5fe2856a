/* The processes that met in one rendezvous, its members. All communicators made from it share it. */
#ifndef XYLEM_JOB_H
#define XYLEM_JOB_H

#include "channel/route.h"
#include "control/mesh.h"

#include <pthread.h>
#include <sched.h>

/* What each member tells the others about itself. */
struct member {
    union address address; /* of its control connections */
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

/* Constant after job_create, but for what the lock guards. */
struct job {
    struct settings settings; /* `rank` is this member's number */
    struct member *members;
    union address *addresses;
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
    struct bytes closed_groups; /* their ids */
    uint8_t *partings;          /* by member */
};

xylem_status job_create(const struct settings *settings, struct job **out);
void job_retain(struct job *job);
void job_release(struct job *job);

/* routes.c: finds, with the other members, which transport reaches each of them. */
xylem_status job_find_routes(struct job *job, struct rendezvous *rendezvous);

/* member.c */
void member_describe_self(struct member *member, const struct settings *settings);
xylem_status members_reconcile(struct job *job);

#endif
