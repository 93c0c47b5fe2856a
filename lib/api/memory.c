/* The public memory calls. */
#include "memory/registry.h"
#include "util/error.h"

xylem_status xylem_mem_alloc(size_t bytes, void **memory)
{
    if (!memory)
        return report_argument("xylem_mem_alloc: memory is null");
    *memory = NULL;
    return reported(registry_allocate(bytes, memory));
}

xylem_status xylem_mem_free(void *memory)
{
    return memory ? reported(registry_free(memory)) : XYLEM_OK;
}

xylem_status xylem_mem_register(void *memory, size_t bytes)
{
    if (!memory)
        return report_argument("xylem_mem_register: memory is null");
    if (bytes > PTRDIFF_MAX || bytes > UINTPTR_MAX - (uintptr_t)memory)
        return report_argument("xylem_mem_register: %zu bytes at %p overflow the address space", bytes,
                               memory);
    return reported(registry_register(memory, bytes));
}

xylem_status xylem_mem_deregister(void *memory)
{
    return memory ? reported(registry_deregister(memory))
                  : report_argument("xylem_mem_deregister: memory is null");
}
