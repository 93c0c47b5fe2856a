/* What /proc tells of other processes. */
#ifndef XYLEM_PROCESS_H
#define XYLEM_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* 0 if it has none, or has gone. */
pid_t process_parent(pid_t process);

#endif
