/* The processes that met in one rendezvous, its members. All communicators made from it share it. */
#ifndef XYLEM_JOB_H
#define XYLEM_JOB_H

#include "channel/route.h"
#include "control/mesh.h"
#include "util/keyed.h"

#include <pthread.h>

enum {
    MAX_MEMBER_ADDRESSES = 10,
    REMEMBERED_GROUPS = 1024
};

/* What the members on one host have in common. */
struct host_info {
    uint64_t machine;   /* equal where members share a kernel, and so its processors */
    uint64_t pid_space; /* equal where members share loopback and see each other's pids; 0 if unknown */
    char name[64];
    union address addresses[MAX_MEMBER_ADDRESSES]; /* for control connections, the best first; unused ones
                                                      have no family */
};

struct member {
    const struct host_info *host;
    const char *location; /* lower-case names between single slashes */
    int32_t pid;
    uint16_t port;     /* of its control connections */
    int16_t numa_node; /* to which it is bound, or -1 */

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
    struct host_info *hosts; /* the members point into these two */
    char (*locations)[LOCATION_BYTES];
    size_t host_count;
    struct mesh *mesh; /* null in a job of one */

    struct route routes[MAX_TRANSPORTS];
    size_t route_count;
    uint8_t *route_of_member;
    int *host_of_member; /* the lowest member that it shares memory with */

    double crowding; /* members for each processor on rank 0's machine, and at least 1 */
    bool crowded;    /* this machine has more members than processors */
    size_t core_cache_bytes, shared_cache_bytes; /* the smallest of any member */
    uint64_t descriptor_limit, lock_limit;       /* likewise */

    _Atomic unsigned users;
    pthread_mutex_t lock;

    struct list groups;
    struct keyed_list groups_by_id;
    struct keyed_list early_mail; /* by group, for those that this member has not made yet */
    bool lost_early_mail;
    struct closed_group closed[REMEMBERED_GROUPS]; /* the latest, in a ring */
    uint64_t closed_count;
    uint8_t *partings; /* by member */

    struct list waits, blocked_waits, polled_waits; /* see blame.h */
    struct keyed_list waits_by_id, waits_by_queue, askers, askers_by_queue;
    uint64_t waits_opened, told_holder; /* the id of the process's holder, as the askers last heard */
    struct list causes, suspects;
    struct keyed_list device_pairs, dead_ends; /* see outages.h */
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
void host_describe(struct host_info *host); /* all but its addresses */
void member_find_location(char location[LOCATION_BYTES], const struct settings *settings);

/* Tells the other members of this one, and learns of them. With no rendezvous, it is the only one. */
xylem_status job_find_members(struct job *job, struct rendezvous *rendezvous, const struct host_info *host,
                              uint16_t port);

#endif
