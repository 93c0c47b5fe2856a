/* Shares an engine's lanes among the slices of its requests. */
#ifndef XYLEM_SLICES_H
#define XYLEM_SLICES_H

#include "engine/engine.h"
#include "engine/lane.h"

/* False while a slice a whole lap of tags earlier is running, whose transfers the next slice's could meet. */
bool slice_may_start(const struct engine *engine, const struct xylem_request *request);

/* Gives the request's next slice a lane, and runs it as far as it goes. */
void slice_start(struct engine *engine, struct xylem_request *request);

/* Does that for the earliest collective that has slices left, and for the calls after it that bundle. Returns
 * false if none may start now. */
bool slices_start(struct engine *engine);

/* Runs the lane as far as it goes, and ends its request with the last slice. */
void slice_advance(struct engine *engine, struct lane *lane);

#endif
