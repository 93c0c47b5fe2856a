/* Calls drawn at random, from a seed, give the reference's result. SPMD_DRAWS says how many, and SPMD_SEED
 * draws others. */
#include "trial.h"

enum {
    DEFAULT_DRAWS = 120,
    DRAWS_PER_GROUP = 30,
    MOST_PENDING = 3,
    LINE_BYTES = 64
};

struct dice {
    uint64_t seed;
    int owner;
    size_t throws;
};

static uint64_t draw(struct dice *dice, uint64_t choices)
{
    return reference_random(dice->seed, dice->owner, dice->throws++) % choices;
}

/* The limits of slots and slices lie at powers of two, of the message or of a rank's part of it. */
static size_t draw_count(struct dice *dice, const struct shape *shape, size_t ranks)
{
    size_t element = reference_bytes(shape->type);
    size_t most = largest_bytes() / (element < 4 ? 4 : element) / (has_shares(shape->collective) ? ranks : 1);
    size_t power = (size_t)1 << draw(dice, 64 - (uint64_t)__builtin_clzll(most | 1));
    switch (draw(dice, 6)) {
    case 0:
        return draw(dice, 2 * ranks + 2);
    case 1:
        return power + draw(dice, power) / 2;
    case 2:
        return (power * ranks <= most ? power * ranks : power) + draw(dice, 3) - 1;
    default:
        return power + draw(dice, 3) - 1;
    }
}

static struct shape draw_shape(struct dice *shared, struct dice *own, int ranks)
{
    struct shape shape = {.seed = 1 + draw(shared, UINT32_MAX)};
    /* All-reduce has the most algorithms, so it gets a quarter of the draws besides its share. */
    shape.collective = draw(shared, 4) ? (enum collective)draw(shared, COLLECTIVES) : ALLREDUCE;
    shape.type = (xylem_type)draw(shared, XYLEM_FLOAT64 + 1);
    shape.op = (xylem_op)draw(shared, (reference_is_float(shape.type) ? XYLEM_AVG : XYLEM_BXOR) + 1);
    shape.root = (int)draw(shared, (uint64_t)ranks);
    shape.count = draw_count(shared, &shape, (size_t)ranks);

    /* Some paths are taken only when all ranks choose alike. */
    struct dice *local = draw(shared, 3) ? own : shared;
    shape.in_place = draw(local, 2);
    shape.in_kind = (enum memory_kind)draw(local, MEMORY_KINDS);
    shape.out_kind = (enum memory_kind)draw(local, MEMORY_KINDS);
    shape.in_offset = draw(local, 2) ? draw(local, LINE_BYTES) : 0;
    shape.out_offset = draw(local, 2) ? draw(local, LINE_BYTES) : 0;
    return shape;
}

static void finish(struct trial *trial, xylem_request **request)
{
    if (!*request)
        return;
    cr_assert_eq(xylem_wait(*request), XYLEM_OK, "%s: %s", trial->description, xylem_last_error());
    *request = NULL;
    trial_check(trial);
}

static void check_draws(xylem_comm *comm, uint64_t seed, size_t draws)
{
    struct dice shared = {.seed = seed}, own = {.seed = seed, .owner = 1 + xylem_comm_rank(comm)};
    struct trial trials[MOST_PENDING];
    xylem_request *requests[MOST_PENDING] = {NULL};
    for (size_t i = 0; i < draws; i++) {
        size_t slot = i % MOST_PENDING;
        finish(&trials[slot], &requests[slot]);
        trial_prepare(&trials[slot], comm, draw_shape(&shared, &own, xylem_comm_size(comm)));
        trial_start(&trials[slot], comm, draw(&own, 2) ? &requests[slot] : NULL);
        if (!requests[slot])
            trial_check(&trials[slot]);
    }
    for (size_t slot = 0; slot < MOST_PENDING; slot++)
        finish(&trials[slot], &requests[slot]);
}

/* The ranks fall into two groups, of any sizes and in any order, which then work at the same time. */
static void check_in_groups(xylem_comm *comm, uint64_t seed)
{
    struct dice shared = {.seed = seed};
    size_t ranks = (size_t)xylem_comm_size(comm), rank = (size_t)xylem_comm_rank(comm);
    size_t place = (rank + draw(&shared, ranks)) % ranks;
    int color = place <= draw(&shared, ranks);
    xylem_comm *group = NULL;
    assert_ok(xylem_comm_split(comm, color, (int)(reference_random(seed, -1, rank) % ranks), &group));
    check_draws(group, reference_random(seed, color, 0), DRAWS_PER_GROUP);
    leave(group);
}

Case(property, any_call_matches_the_reference, "@(" ON_EVERY_ALGORITHM "|reproducible-auto)")
{
    uint64_t seed = reference_random(case_seed(), xylem_comm_size(comm), number_from("SPMD_SEED", 1));
    size_t draws = number_from("SPMD_DRAWS", DEFAULT_DRAWS);
    size_t splits = draws / 2 / DRAWS_PER_GROUP;
    check_draws(comm, seed, draws - splits * DRAWS_PER_GROUP);
    for (size_t i = 1; i <= splits; i++)
        check_in_groups(comm, seed + i);
}

/* On fewer ranks too, since the awkward counts and the algorithms' odd cases move with the rank count. */
Case(counts, near_zero_and_the_rank_count_are_right_on_any_number_of_ranks, ON_EVERY_ALGORITHM)
{
    for (int ranks = xylem_comm_size(comm); ranks > 0; ranks--) {
        xylem_comm *group = NULL;
        assert_ok(xylem_comm_split(comm, xylem_comm_rank(comm) < ranks ? 0 : -1, 0, &group));
        const size_t counts[] = {0, 1, (size_t)ranks - 1, (size_t)ranks, (size_t)ranks + 1};
        for (size_t i = 0; group && i < LENGTH_OF(counts) * COLLECTIVES; i++) {
            struct shape shape = plain_shape(counts[i % LENGTH_OF(counts)]);
            shape.collective = (enum collective)(i / LENGTH_OF(counts));
            shape.root = (int)i % ranks;
            check_collective(group, shape);
            shape.in_place = true;
            check_collective(group, shape);
        }
        if (group)
            leave(group);
    }
}
