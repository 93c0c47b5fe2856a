/* Waiting for requests. */
#include "engine/waiting.h"

xylem_status xylem_wait(xylem_request *request)
{
    return request ? reported(engine_wait(request)) : report_argument("xylem_wait: request is null");
}

xylem_status xylem_test(xylem_request *request, bool *done)
{
    if (done)
        *done = false;
    if (!request || !done)
        return report_argument("xylem_test: %s is null", request ? "done" : "request");
    return reported(engine_test(request, done));
}

xylem_status xylem_notify(xylem_request *request, void (*ended)(void *context), void *context)
{
    if (!request || !ended)
        return report_argument("xylem_notify: %s is null", request ? "ended" : "request");
    return reported(engine_notify(request, ended, context));
}
