/* Hosts in network namespaces, joined by a router that can drop or reset what passes between them.
 *
 * The namespaces have no names, so they end with the processes that hold them. The caller lives in the
 * router's. Sets of ranks have a bit for each id. A command that fails ends the process. */
#ifndef XYLEM_TESTS_NETWORK_H
#define XYLEM_TESTS_NETWORK_H

#include "../job.h"

#include <stddef.h>

/* In memory that the ranks share. The caller fills in the first three, with rank 0 on host 0. */
struct network {
    int hosts, cables; /* each host has one cable or two, on as many networks */
    unsigned ranks_of_host[MOST_RANKS];
    int namespaces[MOST_RANKS];
    atomic_int control_ports[MOST_RANKS]; /* of each rank */
};

struct cut {
    unsigned from, to; /* ranks, which stand for their hosts */
    bool is_one_way;
    bool resets; /* each packet is answered with a reset, and not just dropped */
};

extern const char network_root[];

/* Leaves this machine's network for good. Returns null, or why this machine cannot have hosts. */
const char *network_prepare(void);

void network_build(struct network *network);
void network_free(struct network *network);
void network_enter(struct network *network, int rank); /* by the rank, before it makes a communicator */

int network_host_of(const struct network *network, int rank);
void network_name_host(const struct network *network, int rank, char *name, size_t size);

/* This, and a reset of control connections alone, know only the first network. */
void network_cut(const struct network *network, struct cut cut);
/* Of one cable of that rank's host: what leaves by it, what arrives, or both. */
void network_cut_cable(const struct network *network, int rank, int cable, bool leaving, bool arriving);
bool network_has_dropped_packets(void);
void network_heal(void);
/* Resets the connections of those ranks' hosts, and returns how many there were. */
int network_reset(const struct network *network, unsigned ranks, bool control_only);

#endif
