/* The library's version, and the names of its statuses. */
#include <xylem.h>

const char *xylem_version(void)
{
    return XYLEM_VERSION;
}

const char *xylem_status_name(xylem_status status)
{
    static const char *const names[] = {"XYLEM_OK",
                                        "XYLEM_ERR_ARGUMENT",
                                        "XYLEM_ERR_MISMATCH",
                                        "XYLEM_ERR_PEER_LOST",
                                        "XYLEM_ERR_TIMEOUT",
                                        "XYLEM_ERR_ABORTED",
                                        "XYLEM_ERR_RESOURCE",
                                        "XYLEM_ERR_TRANSPORT",
                                        "XYLEM_ERR_UNSUPPORTED"};
    return (unsigned)status <= XYLEM_ERR_UNSUPPORTED ? names[status] : "an unknown status";
}
