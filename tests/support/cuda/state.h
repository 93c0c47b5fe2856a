/* What the stand-in's files share. */
#ifndef XYLEM_TESTS_STATE_H
#define XYLEM_TESTS_STATE_H

#include "stand_in.h"

#include <pthread.h>
#include <stdbool.h>

extern pthread_mutex_t state_lock; /* guards the queues, the events and the lists of memory */
extern pthread_cond_t state_changed;
extern _Atomic CUresult sticky_error;

#define RETURN_UNLESS_OK(call)                                                                               \
    do {                                                                                                     \
        CUresult result_ = (call);                                                                           \
        if (result_ != CUDA_SUCCESS)                                                                         \
            return result_;                                                                                  \
    } while (0)

/* context.c */
bool has_hazard(const char *name);
CUresult check_initialized(void);
CUresult enter_driver(void);  /* waits out a module load */
CUresult enter_context(void); /* the same, and the thread must have a context */
CUcontext only_context(void);
CUresult with_streams_drained(void (*act)(void *subject), void *subject);

/* streams.c */
struct work {
    struct work *next;
    CUstream stream;
    bool (*run)(struct work *work); /* without the lock; false to be tried again */
    void *to, *from;
    size_t bytes;
    uint32_t value;
    void (*function)(void *data);
};

CUresult queue_work(CUstream stream, struct work work);
void drain_streams(void);
CUresult
check_spares_captures(void); /* for a call that spoils a global capture, unless the thread is relaxed */

/* memory.c: null unless all of it is pinned, or on the GPU. */
void *reach_from_gpu(CUdeviceptr address, size_t bytes);

#endif
