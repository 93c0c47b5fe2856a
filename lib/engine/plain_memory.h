/* Decides, once for a call, whether adapters pin its plain buffers or the channel stages them. */
#ifndef XYLEM_PLAIN_MEMORY_H
#define XYLEM_PLAIN_MEMORY_H

#include "engine/engine.h"
#include "engine/lane.h"

/* The lane holds the call's first slice, and has taken no step. */
void plain_memory_decide(const struct engine *engine, const struct lane *lane);

#endif
