/* Messages to standard error or the caller's function, at one level for the whole process. */
#ifndef XYLEM_LOG_H
#define XYLEM_LOG_H

#include "util/error.h"

#include <stdatomic.h>

extern _Atomic xylem_log_level log_level;

static inline bool log_shows(xylem_log_level level)
{
    return level <= atomic_load_explicit(&log_level, memory_order_relaxed);
}

void log_at(xylem_log_level level, const char *format, ...) PRINTF_LIKE(2);

#endif
