/* A transport module whose table is left for a test to fill in. */
#include <xylem/transport.h>

/* Under another name here, because the header declares it constant. */
xylem_transport blank_table __asm__("xylem_transport_module");
