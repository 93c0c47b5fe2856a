/* Finds the sockets on which a process's jobs listen, and connects to them. */
#ifndef INFO_SOCKETS_H
#define INFO_SOCKETS_H

#include <stddef.h>

struct connections {
    int pid; /* the process's, even if one of its threads was named */
    int *descriptors;
    size_t count;
};

/* It records a problem for each job that it cannot reach, and may move this process into the other's
 * namespaces. */
struct connections connect_to_jobs(int pid);

/* Records why a process that has a job sends nothing. */
void report_silence(int pid);

#endif
