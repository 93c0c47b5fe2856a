/* Fails an engine: destroys its channel, so that no peer can touch a buffer, and then ends its requests. */
#ifndef XYLEM_FAILURE_H
#define XYLEM_FAILURE_H

#include "engine/engine.h"

/* Every rank fails with this text. */
void engine_fail_with(struct engine *engine, xylem_status status, const char *cause);

/* The same, and later shrinks know that the link to `peer` was the cause, unless that is -1. */
void engine_fail_for_link(struct engine *engine, int peer, xylem_status status, const char *cause);

/* As engine_fail_with, with the thread's last error as the text. */
void engine_fail(struct engine *engine, xylem_status status);

/* As engine_fail, and names this rank as the cause. */
void engine_fail_as_cause(struct engine *engine, xylem_status status);

/* Fails this rank's engine, and tells nobody. */
void engine_fail_locally(struct engine *engine, xylem_status status, const char *text);

void failure_take_news(struct engine *engine, const struct mail *mail);

#endif
