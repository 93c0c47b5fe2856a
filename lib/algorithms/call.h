/* One operation as its caller asked for it, without the buffers. */
#ifndef XYLEM_CALL_H
#define XYLEM_CALL_H

#include <xylem.h>

enum operation {
    OPERATION_ALLREDUCE,
    OPERATION_BARRIER,
    OPERATION_COUNT
};

struct call {
    enum operation operation;
    xylem_type type;
    xylem_op op;
    int root;
    uint64_t count;
    bool in_place;
};

#endif
