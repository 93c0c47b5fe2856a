/* Gets and gives back each kind of memory. */
#include "bench.h"
#include "gpu.h"

#include <stdlib.h>
#include <string.h>

static bool get_plain(const struct bench *bench, size_t bytes, void **memory)
{
    (void)bench;
    *memory = malloc(bytes);
    return *memory || complain("cannot allocate %zu bytes; lower -e or -m", bytes);
}

static bool release_plain(const struct bench *bench, void *memory)
{
    (void)bench;
    free(memory);
    return true;
}

static bool get_registered(const struct bench *bench, size_t bytes, void **memory)
{
    if (!get_plain(bench, bytes, memory))
        return false;
    if (succeeded(bench, xylem_mem_register(*memory, bytes)))
        return true;
    free(*memory);
    return false;
}

static bool release_registered(const struct bench *bench, void *memory)
{
    bool released = succeeded(bench, xylem_mem_deregister(memory));
    free(memory);
    return released;
}

static bool get_allocated(const struct bench *bench, size_t bytes, void **memory)
{
    return succeeded(bench, xylem_mem_alloc(bytes, memory));
}

static bool release_allocated(const struct bench *bench, void *memory)
{
    return succeeded(bench, xylem_mem_free(memory));
}

static const struct {
    bool (*get)(const struct bench *bench, size_t bytes, void **memory);
    bool (*release)(const struct bench *bench, void *memory);
} kinds[MEMORY_KINDS] = {
    [MEMORY_MALLOC] = {get_plain, release_plain},
    [MEMORY_REGISTERED] = {get_registered, release_registered},
    [MEMORY_ALLOCATED] = {get_allocated, release_allocated},
    [MEMORY_CUDA] = {gpu_allocate, gpu_free},
};

bool buffer_open(const struct bench *bench, enum memory_kind kind, size_t bytes, struct buffer *buffer)
{
    void *memory = NULL;

    if (!kinds[kind].get(bench, bytes, &memory))
        return false;
    void *on_host = memory;
    if (kind == MEMORY_CUDA && !get_plain(bench, bytes, &on_host)) {
        kinds[kind].release(bench, memory);
        return false;
    }
    *buffer = (struct buffer){memory, memset(on_host, 0, bytes), kind}; /* so that no page fault is timed */
    return true;
}

bool buffer_close(const struct bench *bench, struct buffer *buffer)
{
    bool released = !buffer->memory || kinds[buffer->kind].release(bench, buffer->memory);

    if (buffer->kind == MEMORY_CUDA)
        free(buffer->on_host);
    *buffer = (struct buffer){0};
    return released;
}

bool buffer_upload(const struct bench *bench, const struct buffer *buffer, size_t bytes)
{
    return buffer->kind != MEMORY_CUDA || gpu_copy(bench, buffer->memory, buffer->on_host, bytes);
}

bool buffer_download(const struct bench *bench, const struct buffer *buffer, size_t bytes)
{
    return buffer->kind != MEMORY_CUDA || gpu_copy(bench, buffer->on_host, buffer->memory, bytes);
}
