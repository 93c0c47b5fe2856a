/* A communicator, as the public entry points see it. */
#ifndef XYLEM_COMM_H
#define XYLEM_COMM_H

#include "engine/engine.h"
#include "tuning/choose.h"

struct xylem_comm {
    struct engine *engine;
    int rank, size;
    struct model model;
    char transports[128];
};

#endif
