/* The step after the flags are read. */
#ifndef PERF_SETTLE_H
#define PERF_SETTLE_H

#include "options.h"

/* `words` are those that no flag took, and end with null. `given` is indexed by a flag's letter. */
bool settle_options(struct options *options, char **words, const bool *given);

#endif
