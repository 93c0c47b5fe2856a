/* What pinning memory for an adapter covers and costs, and what to say when it is refused. */
#ifndef XYLEM_TRANSPORT_PINNING_H
#define XYLEM_TRANSPORT_PINNING_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>
#include <unistd.h>

/* To register and deregister once, as is typical of adapters. */
#define PIN_SECONDS 16e-6
#define PIN_SECONDS_PER_BYTE 0.06e-9

/* The whole pages that hold these bytes. */
static inline struct iovec pages_holding(void *address, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = (uintptr_t)address % page;
    return (struct iovec){(uint8_t *)address - lead, (lead + bytes + page - 1) / page * page};
}

struct pinning_text {
    char text[96];
};

struct pinning_text size_text(uint64_t bytes);

/* Whether the locked-memory limit can be behind this errno value. */
bool is_pinning_refusal(int error);
struct pinning_text pinning_remedy(void);

#endif
