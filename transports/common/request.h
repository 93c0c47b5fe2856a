/* Reads what a request for a device has gained since the first release. */
#ifndef XYLEM_COMMON_REQUEST_H
#define XYLEM_COMMON_REQUEST_H

#include <xylem/transport.h>

/* "" if the index is to choose the device. */
static inline const char *name_requested(const xylem_device_request *request)
{
    return request->size > offsetof(xylem_device_request, name) && request->name ? request->name : "";
}

#endif
