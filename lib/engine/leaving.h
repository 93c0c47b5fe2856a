/* Delivers what an engine has sent, before it closes. */
#ifndef XYLEM_LEAVING_H
#define XYLEM_LEAVING_H

#include "engine/engine.h"

/* Tells the other ranks that this one leaves, and waits a short while for them to take what it has sent. */
void engine_deliver_what_was_sent(struct engine *engine);

/* The caller has nothing to wait on for a call on a GPU that has no request. So those go on, while they move.
 */
void engine_finish_detached(struct engine *engine);

#endif
