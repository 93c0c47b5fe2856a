/* Reads what a request for a device has gained since the first release. */
#ifndef XYLEM_COMMON_REQUEST_H
#define XYLEM_COMMON_REQUEST_H

#include <string.h>
#include <xylem/transport.h>

/* "" if the index is to choose the device. */
static inline const char *name_requested(const xylem_device_request *request)
{
    return request->size > offsetof(xylem_device_request, name) && request->name ? request->name : "";
}

/* The same request, with the settings that an older library lacks left unset. */
static inline xylem_device_request request_in_full(const xylem_device_request *request)
{
    xylem_device_request full = {0};
    memcpy(&full, request, request->size < sizeof full ? request->size : sizeof full);
    full.gid = full.gid ? full.gid : "";
    return full;
}

#endif
