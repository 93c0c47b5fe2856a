/* The calling threads' side of an engine. Every call but engine_drive takes the lock itself. */
#ifndef XYLEM_WAITING_H
#define XYLEM_WAITING_H

#include "engine/engine.h"

/* The caller has filled in `wanted`. With a null `handle` this blocks. Otherwise it starts a copy of it. */
xylem_status engine_run(struct engine *engine, struct xylem_request *wanted, xylem_request **handle);

/* Fails the engine with the thread's last error, and returns the status. */
xylem_status engine_break(struct engine *engine, xylem_status status);

xylem_status engine_set_timeout(struct engine *engine, double seconds);

/* Room for three shares for each rank. Failing to get it breaks the engine. */
xylem_status engine_take_table(struct engine *engine, struct share **table);

/* Both free a request that has ended. */
xylem_status engine_wait(xylem_request *request);
xylem_status engine_test(xylem_request *request, bool *done);

xylem_status engine_notify(xylem_request *request, void (*ended)(void *context), void *context);

/* Drives the engine until the condition holds or the deadline passes. */
void engine_drive(struct engine *engine, bool (*reached)(const void *subject), const void *subject,
                  double deadline);

#endif
