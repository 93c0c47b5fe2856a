/* Simulated hosts, each with shared memory, an adapter that reaches all others, and nine IP networks. */
#ifndef XYLEM_TESTS_HOSTS_H
#define XYLEM_TESTS_HOSTS_H

#include "network.h"

enum {
    RANKS_ON_A_HOST = 8
};

union address host_address(int host, int network);

static inline uint16_t control_port(int rank)
{
    return (uint16_t)(1024 + rank % 1000);
}

#endif
