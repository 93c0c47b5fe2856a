/* How xylem-run shares out CPUs, on machines that this one need not be. */
#include <criterion/criterion.h>

#include "binding.h"

static struct binding binding;

/* Numbered as Linux often does: packages alternate, and second threads follow all first threads. */
static void make_machine(int packages, int cores, int cores_with_two_threads)
{
    binding.count = cores + cores_with_two_threads;
    for (int id = 0; id < binding.count; id++)
        binding.cpus[id] = (struct cpu){.id = id, .package = id % cores % packages, .core = id % cores};
}

static int cpus_of(int rank)
{
    int count = 0;
    for (int i = 0; i < binding.count; i++)
        count += binding.cpus[i].rank == rank;
    return count;
}

static int cores_shared_by_ranks(void)
{
    int count = 0;
    for (int i = 0; i < binding.count; i++)
        for (int j = 0; j < i; j++)
            count +=
                binding.cpus[i].core == binding.cpus[j].core && binding.cpus[i].rank != binding.cpus[j].rank;
    return count;
}

static void check_share_out(int cores, int cores_with_two_threads, int ranks)
{
    make_machine(2, cores, cores_with_two_threads);
    binding_share_out(&binding, ranks);
    int given = 0;
    for (int rank = 0; rank < ranks; rank++) {
        cr_assert_gt(cpus_of(rank), 0, "rank %d of %d on %d cores has no CPU", rank, ranks, cores);
        given += cpus_of(rank);
    }
    cr_assert_eq(given, binding.count);
    cr_assert_eq(cores_shared_by_ranks(), ranks > cores ? ranks - cores : 0);
}

Test(binding, every_rank_gets_a_cpu_and_as_few_cores_as_possible_are_shared)
{
    for (int cores = 1; cores <= 9; cores++)
        for (int doubled = 0; doubled <= cores; doubled++)
            for (int ranks = 1; ranks <= cores + doubled; ranks++)
                check_share_out(cores, doubled, ranks);
}

Test(binding, neighbouring_ranks_get_equal_parts_of_one_package)
{
    make_machine(2, 8, 8);
    binding_share_out(&binding, 4);
    for (int i = 0; i < binding.count; i++) {
        cr_assert_eq(binding.cpus[i].rank / 2, binding.cpus[i].package);
        cr_assert_eq(cpus_of(binding.cpus[i].rank), 4);
    }
}

Test(binding, nothing_is_bound_when_ranks_outnumber_cpus)
{
    make_machine(1, 2, 2);
    binding_share_out(&binding, 5);
    cr_assert_eq(cpus_of(NO_RANK), 4);
}
