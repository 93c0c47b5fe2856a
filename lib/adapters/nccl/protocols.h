/* Keeps NCCL's LL128 protocol off.
 *
 * Under LL128 the GPU takes the end of each 128 bytes as proof of the rest, without waiting for the receive.
 * A copy, or an adapter, may store them in any order. Left to itself, NCCL turns it on with NVLink and
 * GPUDirect, and on Grace machines even without. */
#ifndef XYLEM_NCCL_PROTOCOLS_H
#define XYLEM_NCCL_PROTOCOLS_H

#include "util/error.h"

/* Adds to NCCL_PROTO unless that decides the matter already, and returns whether it did. NCCL reads the
 * variable for each communicator, after it has started the plugin. */
bool protocols_turn_ll128_off(void);

xylem_status protocols_check(bool nccl_may_be_old);

#endif
