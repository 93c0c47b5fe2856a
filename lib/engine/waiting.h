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

/* For calls on a GPU. The first chooses the plan of a collective, and gives the engine its ring.
 */
struct bounce_ring;
xylem_status engine_prepare_passage(struct engine *engine, struct xylem_request *wanted,
                                    struct bounce_ring *ring);

/* The caller, or a stream that will tell when it gets there, now needs the request. Others are to drive it.
 */
void engine_await_passage(xylem_request *request, bool by_stream);

/* Whether a stream may be waiting for one of its calls. */
bool engine_has_passages(struct engine *engine);

/* A test and a wait that leave the request to be freed. */
bool engine_has_ended(xylem_request *request);
void engine_drive_to_end(xylem_request *request);

/* The request and its passage are freed when they end. Gives the status of one that already has. */
xylem_status engine_detach(xylem_request *request);

/* Drives the engine until the condition holds or the deadline passes. */
void engine_drive(struct engine *engine, bool (*reached)(const void *subject), const void *subject,
                  double deadline);

#endif
