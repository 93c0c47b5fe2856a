/* Runs point-to-point calls: sends and receives. */
#ifndef XYLEM_P2P_H
#define XYLEM_P2P_H

#include "engine/engine.h"

void p2p_start(struct engine *engine, struct xylem_request *request);

/* Returns true if any of them moved. */
bool p2p_advance(struct engine *engine);

#endif
