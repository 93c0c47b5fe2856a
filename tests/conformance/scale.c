/* What the library holds grows neither with the message nor with the job. */
#include "trial.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_BUFFER_BYTES = 8 << 20,
    SMALL_JOB = 8,
    SHARE_COUNT = 4096
};

/* Bytes, so that the count is as large as the size; their XOR, so that checking takes a word at a time. */
static void check_bounded(xylem_comm *comm, size_t bytes)
{
    struct buffer buffer = buffer_create(MEMORY_MALLOC, bytes, 0);
    uint64_t *words = (uint64_t *)(void *)buffer.data, seed = case_seed(), all = 0;
    size_t count = bytes / sizeof *words, i = 0;
    uint64_t factors[MOST_RANKS];
    int ranks = xylem_comm_size(comm), rank = xylem_comm_rank(comm);
    for (int r = 0; r < ranks; r++)
        factors[r] = reference_random(seed, r, 0);
    for (size_t word = 0; word < count; word++)
        words[word] = (word + 1) * factors[rank];
    assert_ok(xylem_allreduce(comm, words, words, bytes, XYLEM_UINT8, XYLEM_BXOR, NULL));
    for (; i < count; i++) {
        all = 0;
        for (int r = 0; r < ranks; r++)
            all ^= (i + 1) * factors[r];
        if (words[i] != all)
            break;
    }
    cr_assert_eq(i, count, "word %zu is %#" PRIx64 ", not %#" PRIx64, i, words[i], all);
    cr_assert(buffer_guards_intact(&buffer), "wrote beside the buffer");
    uint64_t held = stats_of(comm).buffer_bytes;
    cr_assert_leq(held, MOST_BUFFER_BYTES, "the library holds %" PRIu64 " bytes", held);
    buffer_destroy(&buffer);
}

Case(huge, a_count_past_two_to_the_31_is_right_in_place_with_bounded_scratch, ON_AUTO)
{
    check_bounded(comm, ((size_t)1 << 31) + 8);
}

Case(short_writes, carry_a_large_message_in_place_with_bounded_scratch, ON_EVERY_ALGORITHM)
{
    const size_t bytes = 3 * MOST_BUFFER_BYTES + 8;
    xylem_stats before = stats_of(comm);
    check_bounded(comm, bytes);
    xylem_stats after = stats_of(comm);
    cr_assert_not_null(getenv("HOSTILE_MAX_WRITE"), "this case needs the hostile transport, with a limit");
    cr_assert_geq(after.writes - before.writes, bytes / number_from("HOSTILE_MAX_WRITE", 1),
                  "too few writes");
}

static xylem_stats after_allreduce(xylem_comm *comm, int ranks)
{
    xylem_comm *group = NULL;
    assert_ok(xylem_comm_split(comm, xylem_comm_rank(comm) / ranks, 0, &group));
    cr_assert_eq(xylem_comm_size(group), ranks, "this case needs a multiple of %d ranks", ranks);
    check_bounded(group, (size_t)ranks * SHARE_COUNT * sizeof(float));
    xylem_stats stats = stats_of(group);
    leave(group);
    return stats;
}

Case(crowd, a_rank_of_a_ring_holds_no_more_among_64_than_among_8, ON_RING)
{
    xylem_stats few = after_allreduce(comm, SMALL_JOB), many = after_allreduce(comm, MOST_RANKS);
    cr_assert(few.peers == 2 && many.peers == 2, "%" PRIu64 " peers, then %" PRIu64, few.peers, many.peers);
    cr_assert_eq(many.buffer_bytes, few.buffer_bytes, "%" PRIu64 " bytes, then %" PRIu64, few.buffer_bytes,
                 many.buffer_bytes);
}

Case(crowd, every_collective_is_right, ON_AUTO)
{
    for (enum collective collective = ALLREDUCE; collective < COLLECTIVES; collective++) {
        struct shape shape = plain_shape(has_shares(collective) ? 19 : 1001);
        shape.collective = collective;
        shape.root = (int)(5 * collective + 3) % xylem_comm_size(comm);
        check_collective(comm, shape);
    }
}
