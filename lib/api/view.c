/* Views: further handles on a communicator, whose operations take another kind of memory. */
#include "api/comm.h"

#include <stdlib.h>

static xylem_status make_view(const xylem_comm *comm, const xylem_view *how, xylem_comm **out)
{
    if (how->size < sizeof *how)
        return fail(XYLEM_ERR_ARGUMENT, "set how->size to sizeof(xylem_view) first");
    if (how->memory != XYLEM_MEMORY_HOST && how->memory != XYLEM_MEMORY_CUDA)
        return fail(XYLEM_ERR_ARGUMENT, "memory %d is not a xylem_memory", (int)how->memory);
    TRY(engine_check_owner(comm->engine));
    if (how->memory == XYLEM_MEMORY_CUDA)
        TRY(gpu_load());
    xylem_comm *view = malloc(sizeof *view);
    if (!view)
        return fail_no_memory("a view");
    *view = *comm;
    view->is_view = true;
    view->is_on_gpu = how->memory == XYLEM_MEMORY_CUDA;
    view->stream = how->stream;
    view->engine->references++;
    *out = view;
    return XYLEM_OK;
}

xylem_status xylem_comm_view(xylem_comm *comm, const xylem_view *how, xylem_comm **view)
{
    if (view)
        *view = NULL;
    if (!comm || !how || !view)
        return report_argument("xylem_comm_view: %s is null", !comm ? "comm" : !how ? "how" : "view");
    xylem_status status = make_view(comm, how, view);
    return status == XYLEM_OK ? status : reported(fail(status, "xylem_comm_view: %s", error_latest()));
}
