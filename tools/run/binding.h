/* Shares out the CPUs that the launcher may use among its ranks. */
#ifndef XYLEM_RUN_BINDING_H
#define XYLEM_RUN_BINDING_H

#include <stdbool.h>

enum {
    MAX_CPUS = 8192,
    NO_RANK = -1
};

struct cpu {
    int id;
    int package;
    int core; /* the same for the hardware threads of one core */
    int rank;
};

/* With no CPUs in it, it binds nothing. */
struct binding {
    int count;
    struct cpu cpus[MAX_CPUS];
};

void binding_read_cpus(struct binding *binding);

/* Neighbouring ranks get neighbouring cores. Ranks share a core only if there are fewer cores than ranks,
 * and never a CPU: with fewer CPUs than ranks, every CPU gets NO_RANK. */
void binding_share_out(struct binding *binding, int ranks);

/* Confines the calling process to the rank's CPUs, if it has any. Sets errno on failure. */
bool binding_apply(const struct binding *binding, int rank);

#endif
