/* Writes a communicator's operations to its process's file, in Chrome's trace format. */
#ifndef XYLEM_TRACE_H
#define XYLEM_TRACE_H

#include "control/group.h"
#include "engine/request.h"

/* One communicator's part of the file. Its engine's lock guards it. */
struct track;

/* Gives null if the job is not traced. The other calls but track_record accept that. */
xylem_status track_open(const struct group *group, struct track **out);

/* For a request that ends now. */
void track_record(struct track *track, const struct xylem_request *request, xylem_status status);

void track_flush(const struct track *track);
void track_close(struct track *track);

#endif
