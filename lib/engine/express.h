/* Runs a small blocking call straight through, reading its peers' slots in place. */
#ifndef XYLEM_EXPRESS_H
#define XYLEM_EXPRESS_H

#include "engine/engine.h"

/* True if the blocking call is done. Otherwise engine_start takes it on from where it has got to. */
bool express_run(struct engine *engine, struct xylem_request *request);

#endif
