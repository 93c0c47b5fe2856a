/* The variables that the check reads, and the secrets among them that no report may hold. */
#ifndef PERF_VARIABLES_H
#define PERF_VARIABLES_H

#include <stddef.h>

enum {
    VALUE_BYTES = 1024
};

struct value {
    char text[VALUE_BYTES];
};

/* Without the spaces and quotes round it, as the library reads it; "" if it is unset. */
struct value variable(const char *name);

/* Those that a report shows, ending with null. A list of what to show stays safe when a secret is added. */
extern const char *const reported_variables[];

void copy_without_secrets(char *to, size_t capacity, const char *text);

/* For when start-up has failed, and the library cannot tell. */
int rank_from_launcher(void);

#endif
