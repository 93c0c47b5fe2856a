/* Opens the listener at the setting root. */
#ifndef XYLEM_ROOT_LISTENER_H
#define XYLEM_ROOT_LISTENER_H

#include "control/greeting.h"

enum {
    REMEDY_BYTES = ERROR_TEXT_BYTES / 2
};

/* It also writes what to check if some ranks never come. */
xylem_status root_listen(struct rendezvous *rendezvous, int *listener, char remedy[REMEDY_BYTES]);

#endif
