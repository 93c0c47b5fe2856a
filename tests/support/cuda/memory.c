/* The stand-in's memory. An allocation's addresses are a mapping that faults, and its bytes lie in a second.
 */
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    PAGE_BYTES = 4096,
    NO_DEVICE = -2,
    FRESH_BYTE = 0xcd
};

struct range {
    struct range *next;
    uint8_t *start, *backing; /* equal for pinned memory */
    size_t bytes, mapped;     /* the latter is 0 for pinned memory */
};

static struct range *ranges;

static uint8_t *as_pointer(CUdeviceptr address)
{
    return (uint8_t *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* All zero if there is none. */
static struct range find(CUdeviceptr address)
{
    pthread_mutex_lock(&state_lock);
    const struct range *range = ranges;
    while (range && address - (uintptr_t)range->start >= range->bytes)
        range = range->next;
    struct range found = range ? *range : (struct range){0};
    pthread_mutex_unlock(&state_lock);
    return found;
}

void *reach_from_gpu(CUdeviceptr address, size_t bytes)
{
    struct range range = find(address);
    size_t offset = address - (uintptr_t)range.start;
    return range.start && bytes <= range.bytes - offset ? range.backing + offset : NULL;
}

void *cuda_stand_in_backing(CUdeviceptr address)
{
    return find(address).mapped ? reach_from_gpu(address, 1) : NULL;
}

size_t cuda_stand_in_pinned_bytes(void)
{
    size_t bytes = 0;
    pthread_mutex_lock(&state_lock);
    for (const struct range *range = ranges; range; range = range->next)
        bytes += range->mapped ? 0 : range->bytes;
    pthread_mutex_unlock(&state_lock);
    return bytes;
}

static void add(struct range range)
{
    struct range *added = malloc(sizeof range);
    if (!added)
        abort();
    pthread_mutex_lock(&state_lock);
    *added = range;
    added->next = ranges;
    ranges = added;
    pthread_mutex_unlock(&state_lock);
}

static void remove_range(void *start)
{
    pthread_mutex_lock(&state_lock);
    struct range **place = &ranges;
    while ((*place)->start != start)
        place = &(*place)->next;
    struct range *range = *place;
    *place = range->next;
    pthread_mutex_unlock(&state_lock);
    if (range->mapped)
        munmap(range->start, range->mapped);
    free(range);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    RETURN_UNLESS_OK(enter_context());
    size_t half = (bytesize / PAGE_BYTES + 1) * PAGE_BYTES;
    uint8_t *start = mmap(NULL, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytesize == 0 || start == MAP_FAILED || mprotect(start + half, half, PROT_READ | PROT_WRITE) != 0)
        return bytesize ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    memset(start + half, FRESH_BYTE, bytesize);
    add((struct range){.start = start, .backing = start + half, .bytes = bytesize, .mapped = 2 * half});
    *dptr = (uintptr_t)start;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    (void)hStream;
    return cuMemAlloc(dptr, bytesize);
}

static bool starts_allocation(CUdeviceptr address)
{
    struct range range = find(address);
    return range.mapped && range.start == as_pointer(address);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    return starts_allocation(dptr) ? with_streams_drained(remove_range, as_pointer(dptr))
                                   : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    return starts_allocation(dptr) ? cuLaunchHostFunc(hStream, remove_range, as_pointer(dptr))
                                   : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned int Flags)
{
    (void)Flags;
    RETURN_UNLESS_OK(check_spares_captures());
    RETURN_UNLESS_OK(enter_context());
    if (find((uintptr_t)p).start || find((uintptr_t)p + bytesize - 1).start)
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    add((struct range){.start = p, .backing = p, .bytes = bytesize});
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
    RETURN_UNLESS_OK(check_spares_captures());
    struct range range = find((uintptr_t)p);
    return range.start == p && !range.mapped ? with_streams_drained(remove_range, p)
                                             : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned int Flags)
{
    RETURN_UNLESS_OK(enter_context());
    *pdptr = (uintptr_t)p;
    return !Flags && reach_from_gpu(*pdptr, 1) == p ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* The only call that no module load holds up. */
CUresult cuPointerGetAttributes(unsigned int numAttributes,
                                CUpointer_attribute *attributes, /* NOLINT(readability-non-const-parameter) */
                                void **data, CUdeviceptr ptr)
{
    RETURN_UNLESS_OK(check_initialized());
    struct range range = find(ptr);
    for (unsigned i = 0; i < numAttributes; i++)
        if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)data[i] = range.mapped ? CU_MEMORYTYPE_DEVICE : range.start ? CU_MEMORYTYPE_HOST : 0;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)data[i] = range.start ? 0 : NO_DEVICE;
        else
            return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

static bool copy(struct work *work)
{
    memmove(work->to, work->from, work->bytes);
    return true;
}

static bool copy_and_free(struct work *work)
{
    copy(work);
    free(work->from);
    return true;
}

/* Pageable memory is read before the call returns, and a copy to it blocks. */
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    bool is_from_pageable = !find(src).start, is_to_pageable = !find(dst).start;
    struct work work = {.run = is_from_pageable ? copy_and_free : copy,
                        .to = is_to_pageable ? as_pointer(dst) : reach_from_gpu(dst, ByteCount),
                        .from = is_from_pageable ? NULL : reach_from_gpu(src, ByteCount),
                        .bytes = ByteCount};
    if (ByteCount == 0)
        return CUDA_SUCCESS;
    if (!work.to)
        return CUDA_ERROR_INVALID_VALUE;
    if (is_from_pageable && (work.from = malloc(ByteCount)))
        memcpy(work.from, as_pointer(src), ByteCount);
    if (!work.from)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = queue_work(hStream, work);
    if (result != CUDA_SUCCESS && is_from_pageable)
        free(work.from);
    return result == CUDA_SUCCESS && is_to_pageable ? cuStreamSynchronize(hStream) : result;
}

static bool fill(struct work *work)
{
    memset(work->to, (int)work->value, work->bytes);
    return true;
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    struct work work = {.run = fill, .to = reach_from_gpu(dstDevice, N), .bytes = N, .value = uc};
    return N == 0 ? CUDA_SUCCESS : work.to ? queue_work(hStream, work) : CUDA_ERROR_INVALID_VALUE;
}
