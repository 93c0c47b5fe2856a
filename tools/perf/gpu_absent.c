/* Refuses GPUs, in a build that found no header of CUDA's. */
#include "gpu.h"

static bool refuse_gpu(const struct bench *bench)
{
    return complain("rank %d: xylem-perf was built without CUDA's header; build it with -Dcuda=enabled",
                    bench->rank);
}

bool gpu_device_exists(void)
{
    return false;
}

bool gpu_open(struct bench *bench, struct identity *mine)
{
    (void)mine;
    return refuse_gpu(bench);
}

bool gpu_close(struct bench *bench)
{
    (void)bench;
    return true;
}

bool gpu_allocate(const struct bench *bench, size_t bytes, void **memory)
{
    (void)bytes;
    (void)memory;
    return refuse_gpu(bench);
}

bool gpu_free(const struct bench *bench, void *memory)
{
    (void)memory;
    return refuse_gpu(bench);
}

bool gpu_copy(const struct bench *bench, void *to, const void *from, size_t bytes)
{
    (void)to;
    (void)from;
    (void)bytes;
    return refuse_gpu(bench);
}

bool gpu_synchronize(const struct bench *bench)
{
    return refuse_gpu(bench);
}
