/* What it costs to pin memory for an adapter, and what to say when that is refused. */
#ifndef XYLEM_TRANSPORT_PINNING_H
#define XYLEM_TRANSPORT_PINNING_H

#include <stdbool.h>
#include <stdint.h>

/* To register and deregister once, as is typical of adapters. */
#define PIN_SECONDS 16e-6
#define PIN_SECONDS_PER_BYTE 0.06e-9

struct pinning_text {
    char text[96];
};

struct pinning_text size_text(uint64_t bytes);

/* Whether the locked-memory limit can be behind this errno value. */
bool is_pinning_refusal(int error);
struct pinning_text pinning_remedy(void);

#endif
