/* Runs point-to-point calls: sends and receives. */
#ifndef XYLEM_MESSAGES_H
#define XYLEM_MESSAGES_H

#include "engine/engine.h"

void message_start(struct engine *engine, struct xylem_request *request);

/* Returns true if any of them moved. */
bool messages_advance(struct engine *engine);

#endif
