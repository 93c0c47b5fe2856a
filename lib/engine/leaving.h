/* Delivers what an engine has sent, before it closes. */
#ifndef XYLEM_LEAVING_H
#define XYLEM_LEAVING_H

#include "engine/engine.h"

/* Tells the other ranks that this one leaves, and waits a short while for them to take what it has sent. */
void engine_deliver_what_was_sent(struct engine *engine);

#endif
