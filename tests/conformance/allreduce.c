/* All-reduce gives the reference's result for any count, placement and alignment. */
#include "trial.h"

static void check_both_placements(xylem_comm *comm, struct shape shape)
{
    check_collective(comm, shape);
    shape.in_place = true;
    check_collective(comm, shape);
}

Case(allreduce, is_right_for_counts_near_zero_and_the_rank_count, ON_EVERY_ALGORITHM)
{
    size_t ranks = (size_t)xylem_comm_size(comm);
    const size_t counts[] = {0, 1, ranks - 1, ranks, ranks + 1, 0, 2 * ranks + 1};
    for (size_t i = 0; i < LENGTH_OF(counts); i++)
        check_both_placements(comm, plain_shape(counts[i]));
}

/* Eight-byte elements cover the most bytes for the reference's time. */
Case(allreduce, is_right_around_every_power_of_two, ON_MAIN_ALGORITHMS)
{
    for (size_t power = 2; power * sizeof(double) <= largest_bytes(); power *= 2)
        for (size_t count = power - 1; count <= power + 1; count++)
            check_both_placements(comm,
                                  (struct shape){.type = XYLEM_FLOAT64, .op = XYLEM_SUM, .count = count});
}

Case(allreduce, is_right_on_buffers_misaligned_differently_on_each_rank, ON_MAIN_ALGORITHMS)
{
    static const xylem_type types[] = {XYLEM_UINT8, XYLEM_BFLOAT16, XYLEM_FLOAT32, XYLEM_INT64};
    size_t rank = (size_t)xylem_comm_rank(comm);
    for (size_t i = 0; i < LENGTH_OF(types); i++) {
        struct shape shape = {.type = types[i], .op = XYLEM_SUM, .count = 67};
        shape.in_kind = shape.out_kind = (enum memory_kind)(i % MEMORY_KINDS);
        shape.in_offset = 1 + 2 * i + rank;
        shape.out_offset = 63 - i + 3 * rank;
        check_both_placements(comm, shape);
        shape.count = largest_bytes() / 16 / reference_bytes(shape.type) + 3;
        check_both_placements(comm, shape);
    }
}

Case(allreduce, may_be_in_place_on_some_ranks_only, ON_EVERY_ALGORITHM)
{
    for (int turn = 0; turn < 2; turn++) {
        struct shape shape = plain_shape(largest_bytes() / 16 + 1);
        shape.in_place = xylem_comm_rank(comm) % 2 == turn;
        check_collective(comm, shape);
    }
}

/* With no checking between calls, a fast rank runs ahead, and slots and credits go round many times. */
Case(allreduce, keeps_calls_apart_that_follow_each_other_closely, ON_EVERY_ALGORITHM)
{
    enum {
        CALLS = 150
    };
    static struct trial trials[CALLS];
    for (size_t i = 0; i < CALLS; i++)
        trial_prepare(&trials[i], comm, plain_shape(1 + i * i % 97));
    for (size_t i = 0; i < CALLS; i++)
        trial_start(&trials[i], comm, NULL);
    for (size_t i = 0; i < CALLS; i++)
        trial_check(&trials[i]);
}
