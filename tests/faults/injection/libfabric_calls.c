/* Wraps malloc for the libfabric module, which calls it only for addresses that fi_freeinfo frees unseen. */
#include "injection.h"

#include <errno.h>
#include <stddef.h>

void *real_malloc(size_t bytes) __asm__("__real_malloc");

__attribute__((visibility("hidden"))) void *wrap_malloc(size_t bytes) __asm__("__wrap_malloc");

void *wrap_malloc(size_t bytes)
{
    return injection_strikes("malloc", ENOMEM, false) ? NULL : real_malloc(bytes);
}
