/* A process's trace: a JSON array with an event on each line, which is complete after every flush. */
#ifndef XYLEM_TRACE_FILE_H
#define XYLEM_TRACE_FILE_H

#include "util/error.h"

#include <pthread.h>

/* Any thread may use it. It lasts as long as the process, whose later communicators add to it. */
struct trace_file;

/* The first caller's rank names the process's file in that folder. */
xylem_status trace_file_open(const char *folder, int rank, struct trace_file **out);

unsigned trace_file_new_track(struct trace_file *file);

/* Nanoseconds since 1970 at a time of clock_now's. */
int64_t trace_file_date(const struct trace_file *file, double time);

/* The format gives an event's members, but for its process. */
void trace_file_add(struct trace_file *file, const char *format, ...) PRINTF_LIKE(2);

void trace_file_flush(struct trace_file *file);

/* A signal handler may call exit while its own thread holds a lock, so these two give up after a while. */
bool lock_at_exit(pthread_mutex_t *lock);
bool trace_file_flush_at_exit(struct trace_file *file);

#endif
