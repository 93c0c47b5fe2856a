/* What xylem relies on in the driver. An H200 answered so, and the stand-in has to. */
#include "../support/cuda/stand_in.h"
#include "gpu.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    PATIENCE_MICROSECONDS = 300000
};

static void expect_attributes(CUdeviceptr address, unsigned wanted_type, int wanted_gpu)
{
    unsigned type = 9;
    int gpu = 9;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    CUDA(cuPointerGetAttributes, 2, names, (void *[]){&type, &gpu}, address);
    cr_expect(type == wanted_type && gpu == wanted_gpu, "type %u, GPU %d", type, gpu);
}

static _Atomic uint32_t *pinned_page(void)
{
    static _Alignas(PAGE_BYTES) _Atomic uint32_t page[PAGE_BYTES / sizeof(uint32_t)];
    CUDA(cuMemHostRegister, (void *)page, PAGE_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP);
    return page;
}

Test(driver, tells_the_kinds_of_memory_apart)
{
    CUdeviceptr memory, pooled;
    cr_expect_eq(DRIVER(cuMemAlloc)(&memory, PAGE_BYTES), CUDA_ERROR_NOT_INITIALIZED);
    CUDA(cuInit, 0);
    cr_expect_eq(DRIVER(cuMemAlloc)(&memory, PAGE_BYTES), CUDA_ERROR_INVALID_CONTEXT);
    CUstream stream = gpu_new_stream();
    CUDA(cuMemAlloc, &memory, PAGE_BYTES);
    CUDA(cuMemAllocAsync, &pooled, PAGE_BYTES, stream);
    _Atomic uint32_t *page = pinned_page();
    cr_expect_eq(DRIVER(cuMemHostRegister)((void *)page, PAGE_BYTES / 2, 0),
                 CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    expect_attributes((CUdeviceptr)&memory, 0, -2);
    expect_attributes((CUdeviceptr)page + 8, CU_MEMORYTYPE_HOST, 0);
    expect_attributes(pooled + 100, CU_MEMORYTYPE_DEVICE, 0);
    CUDA(cuCtxSetCurrent, NULL);
    expect_attributes(memory + 100, CU_MEMORYTYPE_DEVICE, 0);
    gpu_start();
    CUDA(cuMemFree, memory);
    expect_attributes(memory, 0, -2);
}

Test(driver, does_not_work_in_a_forked_child_and_its_memory_faults_on_the_cpu)
{
    CUdeviceptr memory;
    volatile uint8_t *on_gpu = gpu_upload("", 1, gpu_new_stream());
    pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGSEGV, SIG_DFL);
        _exit(DRIVER(cuMemAlloc)(&memory, PAGE_BYTES) == CUDA_ERROR_NOT_INITIALIZED ? *on_gpu : 1);
    }
    int status;
    cr_expect(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

/* The design that xylem avoids: a thread that has to copy before it can release the caller's stream. */
static void *copy_and_then_release(void *page)
{
    _Atomic uint32_t *words = page;
    CUstream own = gpu_new_stream();
    uint32_t word;
    gpu_download(&word, gpu_upload("word", sizeof word, own), sizeof word, own);
    words[1] = true;
    words[0] = 1;
    return NULL;
}

static bool copying_thread_gets_through(void)
{
    _Atomic uint32_t *page = (gpu_start(), pinned_page());
    CUDA(cuStreamWaitValue32, gpu_new_stream(), (CUdeviceptr)page, 1, CU_STREAM_WAIT_VALUE_GEQ);
    usleep(PATIENCE_MICROSECONDS);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, copy_and_then_release, (void *)page), 0);
    if (getenv("CUDA_STAND_IN"))
        usleep(PATIENCE_MICROSECONDS);
    else
        while (!page[1])
            usleep(1000);
    bool has_copied = page[1];
    page[0] = 1;
    pthread_join(thread, NULL);
    return has_copied;
}

Test(driver, a_progress_thread_that_copies_deadlocks_under_each_hazard_and_only_then, .timeout = 60)
{
    if (!gpu_symbol("cuda_stand_in_fault"))
        cr_skip_test("a real driver's hazards come and go");
    cr_expect_eq(copying_thread_gets_through(), !getenv("CUDA_STAND_IN"));
}
