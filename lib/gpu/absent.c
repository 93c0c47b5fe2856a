/* Stands for lib/gpu in a build that has no CUDA header. No view of a GPU can be made, so no call needs one.
 */
#include "gpu/gpu.h"

#include "engine/life.h"

xylem_status gpu_load(void)
{
    return fail(XYLEM_ERR_UNSUPPORTED, "this xylem was built without CUDA; build it with -Dcuda=enabled");
}

xylem_status gpu_run(struct engine *engine, void *stream, struct xylem_request *wanted,
                     xylem_request **handle)
{
    (void)engine, (void)stream, (void)wanted, (void)handle;
    return gpu_load();
}

xylem_status gpu_stream_wait(xylem_request *request, void *stream)
{
    (void)request, (void)stream;
    return gpu_load();
}

xylem_status gpu_wait(xylem_request *request)
{
    return engine_wait(request);
}

xylem_status gpu_test(xylem_request *request, bool *done)
{
    return engine_test(request, done);
}

xylem_status gpu_close_engine(struct engine *engine)
{
    return engine_close(engine);
}
