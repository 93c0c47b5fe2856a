/* Runs a failed engine's agreement on its survivors over the control mail. */
#ifndef XYLEM_SHRINK_H
#define XYLEM_SHRINK_H

#include "engine/engine.h"

/* Breaks the engine if it is sound. `survivors` has room for every rank, and gets theirs in order. */
xylem_status shrink_agree(struct engine *engine, int *survivors, int *count);

/* Tells the survivors' engine of those among them who have died since, as the proof may not come again. */
void shrink_hand_down_deaths(struct engine *parent, const int *survivors, struct engine *child);

#endif
