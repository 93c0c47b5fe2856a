/* Operations on CUDA memory. Only the calling threads come here, and the engine never does: a thread that has
 * to release a held stream would deadlock in the driver. */
#ifndef XYLEM_GPU_H
#define XYLEM_GPU_H

#include "engine/waiting.h"

/* Loads the driver. UNSUPPORTED says why there is no GPU to use. */
xylem_status gpu_load(void);

/* As engine_run, for buffers on a GPU, in the order of the stream. */
xylem_status gpu_run(struct engine *engine, void *stream, struct xylem_request *wanted,
                     xylem_request **handle);

/* For requests that have a passage. */
xylem_status gpu_stream_wait(xylem_request *request, void *stream);
xylem_status gpu_wait(xylem_request *request);
xylem_status gpu_test(xylem_request *request, bool *done);

/* As engine_close, for an engine that may have been used with a GPU. */
xylem_status gpu_close_engine(struct engine *engine);

#endif
