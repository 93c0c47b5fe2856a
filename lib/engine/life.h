/* Builds an engine, and takes it down. */
#ifndef XYLEM_LIFE_H
#define XYLEM_LIFE_H

#include "engine/engine.h"

xylem_status engine_create(struct job *job, const struct charter *charter, struct link_cost network,
                           struct engine **out);

/* Delivers what was sent, aborts pending requests, and drops the caller's reference. Returns a mismatch that
 * no call has returned. */
xylem_status engine_close(struct engine *engine);

#endif
