/* Whole jobs whose ranks give locations, or have unequal adapters. Each rank is a host of its own. */
#include "algorithms/shapes.h"
#include "api/comm.h"
#include "thread_job.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS = 7,
    COUNT = 3001,
    SLOW_RANK = 2,
    LOST_RANK = 3
};

static const char *const locations[RANKS] = {
    "rack1/host0", " Rack2 / host1/", "/rack1//host2", "rack2.host3", "rack1", NULL, "rack2/a/b"};
static const int rack_of[RANKS] = {1, 2, 1, 2, 1, 0, 2};

static const char *algorithm = "auto";
static bool located = true, reproducible;

static void configure(xylem_config *config, int rank)
{
    require_ok(xylem_config_set(config, "transport", HOSTILE_MODULE));
    require_ok(xylem_config_set(config, "algorithm", algorithm));
    require_ok(xylem_config_set(config, "reproducible", reproducible ? "1" : "0"));
    if (located && locations[rank])
        require_ok(xylem_config_set(config, "location", locations[rank]));
}

static void check_sum(xylem_comm *comm)
{
    int data[COUNT], size = xylem_comm_size(comm);
    for (int i = 0; i < COUNT; i++)
        data[i] = i << xylem_comm_rank(comm);
    require_ok(xylem_allreduce(comm, data, data, COUNT, XYLEM_INT32, XYLEM_SUM, NULL));
    for (int i = 0; i < COUNT; i++)
        require(data[i] == i * ((1 << size) - 1));
}

static void check_ring(xylem_comm *comm, int rack)
{
    int racks[RANKS], leaving[3] = {0};
    require_ok(xylem_allgather(comm, &rack, racks, 1, XYLEM_INT32, NULL));
    leaving[rack] = racks[ring_of(&comm->engine->layout).next] != rack;
    require_ok(xylem_allreduce(comm, leaving, leaving, 3, XYLEM_INT32, XYLEM_SUM, NULL));
    require(leaving[1] == 1 && leaving[2] == 1);
    check_sum(comm);
}

static void split_and_shrink(const struct rank *rank)
{
    xylem_comm *child;
    check_ring(rank->comm, rack_of[rank->number]);
    require_ok(xylem_comm_split(rank->comm, rank->number < 5 ? 0 : -1, -rank->number, &child));
    if (child)
        check_ring(child, rack_of[rank->number]);
    require_ok(xylem_comm_destroy(child));

    meet_all_ranks();
    if (rank->number == LOST_RANK)
        return;
    require(xylem_barrier(rank->comm, NULL) != XYLEM_OK);
    require_ok(xylem_comm_shrink(rank->comm, &child));
    require(xylem_comm_size(child) == RANKS - 1);
    check_ring(child, rack_of[rank->number]);
    require_ok(xylem_comm_destroy(child));
}

Test(racks, a_ring_leaves_each_once_also_after_a_split_and_a_shrink)
{
    static const char *const algorithms[] = {"ring", "double-tree"};
    for (size_t i = 0; i < sizeof algorithms / sizeof *algorithms; i++) {
        algorithm = algorithms[i];
        run_thread_job(RANKS, configure, split_and_shrink);
    }
}

Test(racks, slurm_gives_the_location_unless_the_setting_does)
{
    char location[LOCATION_BYTES];
    setenv("SLURM_TOPOLOGY_ADDR", "s0.s3.node7", 1);
    member_find_location(location, &(struct settings){0});
    cr_expect_str_eq(location, "s0/s3/node7");
    member_find_location(location, &(struct settings){.location = " /Row 1 //rack3. host7/ "});
    cr_expect_str_eq(location, "row 1/rack3/host7");
}

static uint32_t bits[2][COUNT];

static void sum_floats(const struct rank *rank)
{
    float data[COUNT];
    for (int i = 0; i < COUNT; i++)
        data[i] = (float)(1 << (i + 5 * rank->number) % 23) / (float)(i + rank->number + 3);
    require_ok(xylem_allreduce(rank->comm, data, data, COUNT, XYLEM_FLOAT32, XYLEM_SUM, NULL));
    if (rank->number == 0)
        memcpy(bits[located], data, sizeof data);
}

static bool locations_change_the_bits(void)
{
    for (int i = 0; i < 2; i++) {
        located = i;
        run_thread_job(RANKS, configure, sum_floats);
    }
    return memcmp(bits[0], bits[1], sizeof bits[0]) != 0;
}

Test(racks, change_the_bits_of_a_sum_but_not_in_reproducible_mode)
{
    algorithm = "ring";
    cr_expect(locations_change_the_bits());
    reproducible = true;
    cr_expect_not(locations_change_the_bits());
}

static void give_one_rank_fewer_adapters(xylem_config *config, int rank)
{
    configure(config, rank);
    require_ok(xylem_config_set(config, "devices", rank == SLOW_RANK ? "A" : "AB"));
}

static void check_leaf(const struct rank *rank)
{
    const struct engine *engine = rank->comm->engine;
    require(engine->tuner.model.scale.slowness == 2);
    for (int tree = 0; tree < 2 && rank->number == SLOW_RANK; tree++)
        require(binary_family(&engine->layout, tree).child_count == 0);
    check_sum(rank->comm);

    xylem_comm *child;
    require_ok(xylem_comm_split(rank->comm, rank->number == SLOW_RANK, 0, &child));
    require(child->engine->tuner.model.scale.slowness == 1 && !child->engine->layout.branches);
    require_ok(xylem_comm_destroy(child));
}

Test(racks, a_host_with_half_the_adapters_is_a_leaf_and_slows_no_communicator_without_it)
{
    algorithm = "double-tree";
    located = false;
    run_thread_job(RANKS, give_one_rank_fewer_adapters, check_leaf);
}
