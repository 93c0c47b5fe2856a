/* What the ranks of a test on a GPU share. */
#include "ranks.h"

#include <stdlib.h>
#include <string.h>

CUstream stream;
xylem_comm *view;

void open_view(struct rank *self)
{
    stream = gpu_new_stream();
    view = gpu_view(self->comm, stream);
}

uint32_t *words_of(int id, size_t count, CUstream on)
{
    uint32_t *words = malloc(count * sizeof *words);
    REQUIRE(words);
    work_fill(words, count, SEED, id);
    uint32_t *memory = gpu_upload(words, count * sizeof *words, on);
    free(words);
    return memory;
}

size_t count_spoilt(const uint32_t *memory, size_t count, int first, int end, CUstream on)
{
    uint32_t *words = malloc(count * sizeof *words), factor = 0;
    REQUIRE(words);
    gpu_download(words, memory, count * sizeof *words, on);
    for (int id = first; id < end; id++)
        factor += work_word(SEED, id, 0);
    size_t spoilt = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_right = words[i] == factor * (uint32_t)(2 * i + 1) && first < end;
        REQUIRE(is_right || words[i] == UINT32_MAX);
        spoilt += !is_right;
    }
    free(words);
    return spoilt;
}

xylem_status sum(xylem_comm *on, uint32_t *words, size_t count, xylem_request **request)
{
    return xylem_allreduce(on, words, words, count, XYLEM_UINT32, XYLEM_SUM, request);
}

void open_links(struct rank *self)
{
    open_view(self);
    must(sum(view, words_of(self->id, SMALL, stream), SMALL, NULL));
    CUDA(cuStreamSynchronize, stream);
}

_Atomic uint32_t *hold(CUstream held)
{
    void *page = aligned_alloc(4096, 4096);
    REQUIRE(page);
    CUDA(cuMemHostRegister, memset(page, 0, 4096), 4096, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUDA(cuStreamWaitValue32, held, (CUdeviceptr)page, 1, CU_STREAM_WAIT_VALUE_GEQ);
    return page;
}

bool is_stand_in(void)
{
    return gpu_symbol("cuda_stand_in_fault");
}

bool has_hazard(void)
{
    return getenv("CUDA_STAND_IN") || getenv("CUDA_DEVICE_MAX_CONNECTIONS");
}

void skip_under_module_loads(void)
{
    const char *hazard = getenv("CUDA_STAND_IN");
    if (hazard && strcmp(hazard, "module-loads") == 0)
        cr_skip_test("a load would keep the rank inside its call");
}

void exit_with_communicator_open(const struct rank *self)
{
    /* LeakSanitizer does not look into shared memory, where the rank's record is. */
    static xylem_comm *volatile still_in_use __attribute__((unused));
    still_in_use = self->comm;
    exit(0);
}
