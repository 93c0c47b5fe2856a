/* Starts requests, and makes one pass over everything that an engine has to do. */
#ifndef XYLEM_STEP_H
#define XYLEM_STEP_H

#include "engine/engine.h"

void engine_choose_plan(struct engine *engine, struct xylem_request *request);
void engine_start(struct engine *engine, struct xylem_request *request);

/* One pass over the mail, the channel and the lanes. True if anything happened. */
bool engine_step(struct engine *engine);

/* Does what time has made due. Returns when to look again. */
double engine_check_deadlines(struct engine *engine, double now);

#endif
