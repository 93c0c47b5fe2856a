/* Names a request for messages and the trace. */
#include "engine/request.h"

#include <inttypes.h>

struct phrase request_name(const struct xylem_request *request)
{
    const struct call *call = &request->call;
    if (request_awaits_anyone(request))
        return phrase("%s from any rank, tag %d", operations[call->operation].name, request->tag);
    if (request_is_p2p(request))
        return phrase("%s %s rank %d, tag %d", operations[call->operation].name,
                      call->operation == OPERATION_SEND ? "to" : "from", request_peer(request), request->tag);
    return phrase("%s #%" PRIu64, operations[call->operation].name, request->sequence);
}
