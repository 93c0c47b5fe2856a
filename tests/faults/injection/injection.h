/* Fails one chosen call for a resource, and counts what is held. The linker sends library calls here. */
#ifndef XYLEM_TESTS_INJECTION_H
#define XYLEM_TESTS_INJECTION_H

#include <stdbool.h>

/* Lies in memory that the process which judges the job shares. */
struct injection {
    unsigned doomed;   /* the number of the call that fails, from 1; 0 for none */
    bool adapter_only; /* count no calls but those of verbs */
    _Atomic unsigned calls;
    char failed[32]; /* the function's name, once it has failed */
};

struct holdings {
    int allocations, mappings, adapter_objects, descriptors, threads;
    int providers_sockets; /* not among `descriptors`; xylem's own differ by being close-on-exec */
};

/* Null ends it. */
void injection_set(struct injection *injection);

struct holdings holdings_now(void);

/* For wrappers. True, with errno set to `error`, if this call is the one to fail. */
bool injection_strikes(const char *function, int error, bool is_adapters);
void injection_count_adapter_objects(int change);

/* Declares both names that `ld --wrap` gives a function, and opens the wrapper's definition. */
#define WRAP(type, name, parameters)                                                                         \
    type real_##name parameters __asm__("__real_" #name);                                                    \
    type wrap_##name parameters __asm__("__wrap_" #name);                                                    \
    type wrap_##name parameters

#endif
