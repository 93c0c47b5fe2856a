/* Knows which send or receive has stood still longest, without looking at those that are only posted. */
#ifndef XYLEM_TIMING_H
#define XYLEM_TIMING_H

#include "engine/engine.h"
#include "engine/passage.h"

/* Starts the deadline of an unfinished send or receive anew. Call it after its phase or attention changes. */
void timing_restart(struct engine *engine, struct xylem_request *p2p);

/* A receiver that is busy with other large receives will get to an announced send in its turn. */
void timing_excuse_sends_to(struct engine *engine, int peer);

/* Brings the request's `still_since` up to date. */
static inline struct xylem_request *timing_note_movement(struct xylem_request *request, double now)
{
    if (request->moved || (request->passage && !passage_is_reached(request->passage)))
        request->still_since = now;
    request->moved = false;
    return request;
}

/* Null if no send or receive has a deadline. */
struct xylem_request *timing_longest_still(struct engine *engine, double now);

#endif
