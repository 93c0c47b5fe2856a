/* Thin wrappers over the operating system. */
#ifndef XYLEM_SYSTEM_H
#define XYLEM_SYSTEM_H

#include "util/text.h"

#include <pthread.h>

struct phrase host_name(void);

/* Equal in processes that share a kernel. */
uint64_t machine_id(void);

/* Without its line end. False if the file cannot be read. */
bool read_first_line(const char *path, char *line, size_t capacity);

xylem_status random_bytes(void *out, size_t bytes);

/* Takes the same time wherever the two differ. */
bool secrets_equal(const void *a, const void *b, size_t bytes);

/* The thread blocks all signals. */
xylem_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* A bell is a descriptor that is readable from when it is rung until it is silenced. */
xylem_status bell_open(int *bell);
void bell_ring(int bell);
void bell_silence(int bell);

/* Waits for one of poll's events. False if the deadline comes first. */
bool descriptor_await(int descriptor, short events, double deadline);

/* Leaves -1, and does nothing with -1. */
void descriptor_close(int *descriptor);

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* For the baseline x86-64, the builtin would only fetch the line to be read. */
static inline void cpu_prefetch_to_write(const uint8_t *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
