/* The public memory calls. */
#include "memory/registry.h"
#include "util/error.h"

xylem_status xylem_mem_alloc(size_t bytes, void **memory)
{
    if (!memory)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_mem_alloc: memory is null");
    *memory = NULL;
    return registry_allocate(bytes, memory);
}

xylem_status xylem_mem_free(void *memory)
{
    return memory ? registry_free(memory) : XYLEM_OK;
}

xylem_status xylem_mem_register(void *memory, size_t bytes)
{
    if (!memory)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_mem_register: memory is null");
    if (bytes > PTRDIFF_MAX || bytes > UINTPTR_MAX - (uintptr_t)memory)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_mem_register: %zu bytes at %p overflow the address space",
                    bytes, memory);
    return registry_register(memory, bytes);
}

xylem_status xylem_mem_deregister(void *memory)
{
    return memory ? registry_deregister(memory)
                  : fail(XYLEM_ERR_ARGUMENT, "xylem_mem_deregister: memory is null");
}
