/* Fails an engine: destroys its channel, so that no peer can touch a buffer, and then ends its requests. */
#ifndef XYLEM_FAILURE_H
#define XYLEM_FAILURE_H

#include "engine/engine.h"

/* Every rank fails with this text. */
void engine_fail_with(struct engine *engine, xylem_status status, const char *cause);

/* The same, with the thread's last error as the text. */
void engine_fail(struct engine *engine, xylem_status status);

/* As engine_fail, and names this rank as the cause. */
void engine_fail_as_cause(struct engine *engine, xylem_status status);

/* Fails this rank's engine, and tells nobody. */
void engine_fail_locally(struct engine *engine, xylem_status status, const char *text);

/* Remembers, for later shrinks, that the link to the rank has broken this engine. It must not have failed
 * yet. */
void failure_suspect_link(struct engine *engine, int rank);

void failure_take_news(struct engine *engine, const struct mail *mail);

#endif
