/* Finds ranks that made different calls. Each function fails the engine if it finds one, which destroys the
 * channel. */
#ifndef XYLEM_MISMATCH_H
#define XYLEM_MISMATCH_H

#include "engine/engine.h"

void mismatch_fail(struct engine *engine, uint64_t tag, int rank, struct signature theirs,
                   struct signature ours);
void mismatch_take_claim(struct engine *engine, const struct mail *mail);
void mismatch_check_claim(struct engine *engine, struct claim claim);
void mismatch_check_unexpected(struct engine *engine);

#endif
