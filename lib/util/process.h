/* What /proc tells of other processes. */
#ifndef XYLEM_PROCESS_H
#define XYLEM_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* 0 if it has none, or has gone. */
pid_t process_parent(pid_t process);

/* Whether it acts for no user but root and this process's own. False if that cannot be told. */
bool process_is_trusted(pid_t process);

#endif
