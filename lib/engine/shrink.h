/* Runs a failed engine's agreement on its survivors over the control mail. */
#ifndef XYLEM_SHRINK_H
#define XYLEM_SHRINK_H

#include "engine/engine.h"

/* Fails if the engine is being shrunk, or has been. Otherwise shrink_end must follow. */
xylem_status shrink_begin(struct engine *engine);

/* Breaks the engine if it is sound. `survivors` has room for every rank, and gets theirs in order. */
xylem_status shrink_agree(struct engine *engine, int *survivors, int *count);

/* After a failure, whose cause is the thread's last error, the shrink may be begun again. */
void shrink_end(struct engine *engine, xylem_status status);

#endif
