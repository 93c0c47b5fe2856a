/* Waiting for requests. */
#include "gpu/gpu.h"

xylem_status xylem_wait(xylem_request *request)
{
    if (!request)
        return report_argument("xylem_wait: request is null");
    return reported(request->passage ? gpu_wait(request) : engine_wait(request));
}

xylem_status xylem_stream_wait(xylem_request *request, void *stream)
{
    if (!request || !request->passage)
        return report_argument("xylem_stream_wait: request is %s",
                               request ? "not that of a CUDA view" : "null");
    return reported(gpu_stream_wait(request, stream));
}

xylem_status xylem_test(xylem_request *request, bool *done)
{
    if (done)
        *done = false;
    if (!request || !done)
        return report_argument("xylem_test: %s is null", request ? "done" : "request");
    return reported(request->passage ? gpu_test(request, done) : engine_test(request, done));
}

xylem_status xylem_notify(xylem_request *request, void (*ended)(void *context), void *context)
{
    if (!request || !ended)
        return report_argument("xylem_notify: %s is null", request ? "ended" : "request");
    return reported(engine_notify(request, ended, context));
}
