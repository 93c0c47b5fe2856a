/* The engine's side of calls on a GPU. passage.h draws the exchange. The engine's lock is held. */
#ifndef XYLEM_BOUNCE_H
#define XYLEM_BOUNCE_H

#include "engine/engine.h"
#include "engine/passage.h"

/* What an engine holds from its first collective on a GPU. */
struct bouncing {
    struct bounce_ring *ring;
    struct list collectives;   /* their passages, in order */
    uint32_t started, done;    /* tickets */
    uint64_t unfinished[BAYS]; /* slices */
    struct share shares[];     /* of the latest portion, for each buffer and rank */
};

void bounce_start(struct engine *engine, struct xylem_request *request);

/* Whether the GPU has brought the data of the request's next slice. If so, the request's buffers lead to it.
 */
bool bounce_admits_slice(struct engine *engine, struct xylem_request *request);
void bounce_end_slice(struct engine *engine, const struct xylem_request *request, uint64_t slice);

/* Ends the calls whose results have reached the GPU. True if there were any. */
bool bounce_advance(struct engine *engine);

/* For an engine that has failed, and whose channel is gone: lets every stream run on, into all ones. */
void bounce_release_streams(struct engine *engine);

#endif
