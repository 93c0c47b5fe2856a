/* The secret by which a link's passive end knows its peer from a stranger. */
#ifndef XYLEM_TRANSPORT_SECRET_H
#define XYLEM_TRANSPORT_SECRET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SECRET_BYTES = 16
};

/* Takes the same time wherever they differ. */
static inline bool secrets_match(const uint8_t *a, const uint8_t *b)
{
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < SECRET_BYTES; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}

#endif
