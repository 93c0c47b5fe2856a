/* How much memory the kernel lets this process pin. */
#ifndef XYLEM_LOCK_LIMIT_H
#define XYLEM_LOCK_LIMIT_H

#include <stdbool.h>
#include <stdint.h>

/* What `ulimit -l` says, whether or not it holds. */
uint64_t lockable_bytes(void);

/* In bytes; UINT64_MAX if none holds for this process. */
uint64_t locked_memory_limit(void);

bool lock_limit_is_exceeded_by(uint64_t bytes);

#endif
