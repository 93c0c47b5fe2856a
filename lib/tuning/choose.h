/* Picks how a call runs, from a model of the links that all ranks share. */
#ifndef XYLEM_CHOOSE_H
#define XYLEM_CHOOSE_H

#include "algorithms/algorithms.h"

struct model {
    int ranks;
    double latency, bandwidth; /* of the slowest route */
    size_t chunk_bytes;
    enum algorithm forced;
};

struct plan choose_plan(const struct model *model, const struct call *call);

#endif
