/* Waiting for requests. */
#include "engine/engine.h"

xylem_status xylem_wait(xylem_request *request)
{
    return request ? engine_wait(request) : fail(XYLEM_ERR_ARGUMENT, "xylem_wait: request is null");
}

xylem_status xylem_test(xylem_request *request, bool *done)
{
    if (done)
        *done = false;
    if (!request || !done)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_test: %s is null", request ? "done" : "request");
    return engine_test(request, done);
}

xylem_status xylem_notify(xylem_request *request, void (*ended)(void *context), void *context)
{
    if (!request || !ended)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_notify: %s is null", request ? "ended" : "request");
    return engine_notify(request, ended, context);
}
