/* A simulated TCP network, which takes the place of lib/control/net.c and counts what each process uses. */
#ifndef XYLEM_TESTS_NETWORK_H
#define XYLEM_TESTS_NETWORK_H

#include "control/net.h"

#include <pthread.h>

/* A thread that stands for a process. */
struct process {
    union address address;
    uint64_t bytes_sent;
    int connections, most_connections;
    pthread_cond_t wake;
};

/* The calling thread is that process from now on. */
void network_enter(struct process *process);
struct process *network_self(void);

/* For a connection that the simulation does not carry. */
void network_count_connection(void);

#endif
