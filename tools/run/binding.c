/* Shares out the CPUs that the launcher may use among its ranks. */
#include "binding.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* One cpu_set_t is too small for the largest machines. */
typedef cpu_set_t cpu_mask[MAX_CPUS / CPU_SETSIZE];

struct core {
    struct cpu *threads;
    int thread_count;
    int rank_count;
};

/* The first number in one of the CPU's topology files. */
static int read_topology(int cpu, const char *name, int fallback)
{
    char text[128];
    (void)snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return fallback;
    int value = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : fallback;
    (void)fclose(file);
    return value;
}

void binding_read_cpus(struct binding *binding)
{
    cpu_mask allowed;
    binding->count = 0;
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return;
    for (int id = 0; id < MAX_CPUS; id++) {
        if (!CPU_ISSET_S(id, sizeof allowed, allowed))
            continue;
        binding->cpus[binding->count++] = (struct cpu){
            .id = id,
            .package = read_topology(id, "physical_package_id", 0),
            .core = read_topology(id, "thread_siblings_list", id),
        };
    }
}

static int by_place(const void *left, const void *right)
{
    const struct cpu *a = left;
    const struct cpu *b = right;
    if (a->package != b->package)
        return a->package - b->package;
    return a->core != b->core ? a->core - b->core : a->id - b->id;
}

static int group_into_cores(struct binding *binding, struct core *cores)
{
    qsort(binding->cpus, (size_t)binding->count, sizeof *binding->cpus, by_place);
    int count = 0;
    for (int i = 0; i < binding->count; i++) {
        if (i == 0 || binding->cpus[i].core != binding->cpus[i - 1].core)
            cores[count++] = (struct core){.threads = &binding->cpus[i]};
        cores[count - 1].thread_count++;
    }
    return count;
}

static void give_whole_cores(const struct core *cores, int count, int ranks)
{
    for (int i = 0; i < count; i++)
        for (int thread = 0; thread < cores[i].thread_count; thread++)
            cores[i].threads[thread].rank = i * ranks / count;
}

/* No core gets a second rank before every core has one, and so on. Cores may differ in their threads. */
static void split_cores(struct core *cores, int count, int ranks)
{
    for (int i = 0, placed = 0; placed < ranks; i = (i + 1) % count) {
        if (cores[i].rank_count < cores[i].thread_count) {
            cores[i].rank_count++;
            placed++;
        }
    }
    int first_rank = 0;
    for (const struct core *core = cores; core < cores + count; core++) {
        for (int thread = 0; thread < core->thread_count; thread++)
            core->threads[thread].rank = first_rank + thread * core->rank_count / core->thread_count;
        first_rank += core->rank_count;
    }
}

void binding_share_out(struct binding *binding, int ranks)
{
    if (binding->count < ranks) {
        for (int i = 0; i < binding->count; i++)
            binding->cpus[i].rank = NO_RANK;
        return;
    }
    struct core cores[MAX_CPUS];
    int count = group_into_cores(binding, cores);
    if (count >= ranks)
        give_whole_cores(cores, count, ranks);
    else if (count > 0)
        split_cores(cores, count, ranks);
}

bool binding_apply(const struct binding *binding, int rank)
{
    cpu_mask mine;
    CPU_ZERO_S(sizeof mine, mine);
    for (int i = 0; i < binding->count; i++)
        if (binding->cpus[i].rank == rank)
            CPU_SET_S(binding->cpus[i].id, sizeof mine, mine);
    return CPU_COUNT_S(sizeof mine, mine) == 0 || sched_setaffinity(0, sizeof mine, mine) == 0;
}
