/* Decides what a broken link or a lost rank means, after waiting a moment for news of the real cause. */
#ifndef XYLEM_VERDICT_H
#define XYLEM_VERDICT_H

#include "engine/engine.h"

void verdict_from_channel(struct engine *engine);
void verdict_take_fate(struct engine *engine, int rank, enum fate fate);

/* Fails the engine if its verdict is due. */
void verdict_check(struct engine *engine, double now);

#endif
