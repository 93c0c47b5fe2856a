/* Decides what a broken link or a lost rank means, after waiting a moment for news of the real cause. */
#ifndef XYLEM_VERDICT_H
#define XYLEM_VERDICT_H

#include "engine/engine.h"

void verdict_from_channel(struct engine *engine);

/* Only a witness, which would have heard if the rank had left first, takes a death for a failure. The other
 * ranks learn of the failure from a witness. */
void verdict_take_fate(struct engine *engine, int rank, enum fate fate, bool is_witness);

/* Fails the engine if its verdict is due. */
void verdict_check(struct engine *engine, double now);

#endif
