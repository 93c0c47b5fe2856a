/* Writes a communicator's operations to its process's file, in Chrome's trace format. */
#ifndef XYLEM_TRACE_H
#define XYLEM_TRACE_H

#include "engine/request.h"

/* One communicator's part of the file. Its engine's lock guards it. */
struct track;

/* Gives null if the job is not traced. Flushing and closing accept that. */
xylem_status track_open(struct engine *engine, struct track **out);

/* For a request that ends now. */
void track_record(struct track *track, const struct xylem_request *request, xylem_status status);

/* For a call that a failed engine does not start. It fills in what starting would have. */
void track_record_refusal(struct track *track, struct xylem_request *wanted);

void track_flush(const struct track *track);
void track_close(struct track *track);

#endif
