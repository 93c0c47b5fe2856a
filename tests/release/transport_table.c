/* Shows abidw the transport interface, which no function of the library mentions. */
#include <xylem/transport.h>

const xylem_transport xylem_transport_module = {.size = sizeof xylem_transport_module};
