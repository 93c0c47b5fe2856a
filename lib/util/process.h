/* What /proc tells of other processes. */
#ifndef XYLEM_PROCESS_H
#define XYLEM_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* 0 if it has none, or has gone. */
pid_t process_parent(pid_t process);

/* Whether it acts for no user but root and this process's own. False if that cannot be told. */
bool process_is_trusted(pid_t process);

/* False also if the kernel cannot tell. */
bool process_has_ended(pid_t process);

/* On one machine, equal in processes to which a pid means the same. 0 if it is unknown. */
uint64_t process_space(void);

#endif
