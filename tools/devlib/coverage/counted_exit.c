/* Saves gcov's counts when a process ends by _exit, as the ranks that tests fork do.
 *
 * Programs, the library and the modules each have counters of their own, so each links a copy of this. */
#include <stdlib.h>

/* Only gcc has gcov.h, and clang-tidy reads this too. */
void __gcov_dump(void);

__attribute__((constructor)) static void save_at_quick_exit(void)
{
    at_quick_exit(__gcov_dump);
}

_Noreturn void counted_exit(int status) __asm__("__wrap__exit");

_Noreturn void counted_exit(int status)
{
    quick_exit(status);
}
