/* A bad argument is refused with a message that names it, and the communicator stays usable. */
#include "trial.h"

#include <string.h>

#define assert_refused(call, word)                                                                           \
    do {                                                                                                     \
        assert_status(call, XYLEM_ERR_ARGUMENT);                                                             \
        assert_error_mentions(word, #call);                                                                  \
    } while (0)

enum {
    COUNT = 16
};

static float in[COUNT], out[COUNT];

static void assert_error_mentions(const char *word, const char *call)
{
    cr_assert(strcasestr(xylem_last_error(), word), "%s: \"%s\" does not mention \"%s\"", call,
              xylem_last_error(), word);
}

/* Only the last rank makes the bad calls, so one that took a place in the order of collectives would show. */
static void check_refusals(xylem_comm *comm, void (*make_bad_calls)(xylem_comm *comm))
{
    if (xylem_comm_rank(comm) == xylem_comm_size(comm) - 1)
        make_bad_calls(comm);
    check_collective(comm, plain_shape(COUNT));
}

static void null_pointers(xylem_comm *comm)
{
    bool done = false;
    xylem_stats stats = {.size = sizeof stats};
    assert_refused(xylem_allreduce(NULL, in, out, COUNT, XYLEM_FLOAT32, XYLEM_SUM, NULL), "null");
    assert_refused(xylem_allreduce(comm, NULL, out, COUNT, XYLEM_FLOAT32, XYLEM_SUM, NULL), "null");
    assert_refused(xylem_allreduce(comm, in, NULL, COUNT, XYLEM_FLOAT32, XYLEM_SUM, NULL), "null");
    assert_refused(xylem_barrier(NULL, NULL), "null");
    assert_refused(xylem_wait(NULL), "null");
    assert_refused(xylem_test(NULL, &done), "null");
    assert_refused(xylem_comm_create(NULL, NULL), "null");
    assert_refused(xylem_comm_stats(NULL, &stats), "null");
    assert_refused(xylem_comm_stats(comm, NULL), "null");
    assert_refused(xylem_config_create(NULL), "null");
    assert_refused(xylem_config_set(NULL, "timeout", "1s"), "null");
    assert_refused(xylem_mem_alloc(COUNT, NULL), "null");
    assert_refused(xylem_mem_register(NULL, COUNT), "null");
    cr_assert_eq(xylem_comm_rank(NULL), -1);
    cr_assert_eq(xylem_comm_size(NULL), -1);
}

Case(arguments, null_pointers_are_refused, ON_AUTO)
{
    check_refusals(comm, null_pointers);
}

Case(arguments, an_empty_call_needs_no_buffers, ON_AUTO)
{
    assert_ok(xylem_allreduce(comm, NULL, NULL, 0, XYLEM_FLOAT32, XYLEM_SUM, NULL));
}

static void bad_types_and_operators(xylem_comm *comm)
{
    xylem_request *request = NULL;
    assert_refused(xylem_allreduce(comm, in, out, 1, (xylem_type)(XYLEM_FLOAT64 + 1), XYLEM_SUM, NULL),
                   "type");
    assert_refused(xylem_allreduce(comm, in, out, 1, XYLEM_INT8, (xylem_op)(XYLEM_BXOR + 1), NULL),
                   "operator");
    assert_refused(xylem_allreduce(comm, in, out, 1, (xylem_type)-1, XYLEM_SUM, &request), "type");
    assert_refused(xylem_allreduce(comm, in, out, 1, XYLEM_INT8, (xylem_op)-1, &request), "operator");
    cr_assert_null(request, "a refused call gave a request");
    for (xylem_type type = XYLEM_FLOAT16; type <= XYLEM_FLOAT64; type++)
        for (xylem_op op = XYLEM_BAND; op <= XYLEM_BXOR; op++)
            assert_refused(xylem_allreduce(comm, in, out, 1, type, op, NULL), reference_op_name(op));
}

Case(arguments, unknown_enums_and_bitwise_operators_on_floats_are_refused, ON_AUTO)
{
    check_refusals(comm, bad_types_and_operators);
}

static void bad_extents(xylem_comm *comm)
{
    size_t wraps_to_one = SIZE_MAX / sizeof(float) + 2;
    assert_refused(xylem_allreduce(comm, in, out, wraps_to_one, XYLEM_FLOAT32, XYLEM_SUM, NULL), "count");
    assert_refused(xylem_allreduce(comm, in, in + 1, COUNT - 1, XYLEM_FLOAT32, XYLEM_SUM, NULL), "overlap");
    assert_refused(xylem_allreduce(comm, in, in, SIZE_MAX, XYLEM_UINT8, XYLEM_SUM, NULL), "count");
    assert_refused(xylem_allreduce(comm, in + 3, in, 4, XYLEM_FLOAT32, XYLEM_SUM, NULL), "overlap");
}

Case(arguments, overflowing_counts_and_partly_overlapping_buffers_are_refused, ON_AUTO)
{
    check_refusals(comm, bad_extents);
}

Case(arguments, a_bad_setting_is_refused_and_leaves_the_configuration_usable, ON_AUTO)
{
    xylem_config *config = NULL;
    assert_ok(xylem_config_create(&config));
    assert_ok(xylem_config_set(config, "algorithm", "tree"));
    assert_refused(xylem_config_set(config, "colour", "green"), "colour");
    assert_refused(xylem_config_set(config, "algorithm", "spiral"), "spiral");
    assert_refused(xylem_config_set(config, "timeout", "soon"), "soon");
    assert_refused(xylem_config_set(config, "size", "-3"), "size");
    assert_refused(xylem_config_set(config, NULL, "1"), "null");

    xylem_comm *configured = NULL;
    assert_ok(xylem_comm_create(config, &configured));
    xylem_config_destroy(config);
    check_collective(configured, plain_shape(COUNT));
    cr_assert_str_eq(stats_of(configured).algorithm, "tree", "a refused value replaced the good one");
    cr_assert_eq(xylem_comm_size(configured), xylem_comm_size(comm), "a refused size was used");
    leave(configured);
}

static void unknown_memory(xylem_comm *comm)
{
    (void)comm;
    void *memory = NULL;
    assert_ok(xylem_mem_alloc(sizeof in, &memory));
    assert_refused(xylem_mem_free(in), "xylem_mem_alloc");
    assert_refused(xylem_mem_deregister(in), "register");
    assert_refused(xylem_mem_free((char *)memory + 1), "xylem_mem_alloc");
    assert_refused(xylem_mem_deregister(memory), "register");
    assert_ok(xylem_mem_free(memory));
    assert_refused(xylem_mem_free(memory), "xylem_mem_alloc");
}

Case(arguments, releasing_unknown_memory_is_refused, ON_AUTO)
{
    check_refusals(comm, unknown_memory);
}

Case(with_peers, releasing_memory_in_use_is_refused, ON_AUTO)
{
    xylem_comm *side = case_side();
    if (xylem_comm_size(comm) == 1)
        skip_case("a lone rank's requests never stay pending");
    const size_t counts[] = {COUNT, largest_bytes() / 16};
    for (size_t i = 0; i < LENGTH_OF(counts); i++) {
        struct shape shape = plain_shape(counts[i]);
        shape.in_kind = MEMORY_REGISTERED;
        shape.out_kind = MEMORY_ALLOCATED;
        struct trial trial;
        xylem_request *request = NULL;
        trial_prepare(&trial, comm, shape);
        if (xylem_comm_rank(comm) == 0) {
            trial_start(&trial, comm, &request);
            assert_refused(xylem_mem_free(trial.out.buffer.block), "use");
            assert_refused(xylem_mem_deregister(trial.in.buffer.block), "use");
        }
        meet(side);
        if (xylem_comm_rank(comm) != 0)
            trial_start(&trial, comm, &request);
        assert_ok(xylem_wait(request));
        trial_check(&trial);
    }
}

static void bad_even_calls(xylem_comm *comm)
{
    const xylem_type type = XYLEM_FLOAT32, unknown = (xylem_type)-1;
    int self = xylem_comm_rank(comm), size = xylem_comm_size(comm);
    for (int root = -1; root <= size; root += size + 1) {
        assert_refused(xylem_broadcast(comm, out, 1, type, root, NULL), "root");
        assert_refused(xylem_reduce(comm, in, out, 1, type, XYLEM_SUM, root, NULL), "root");
        assert_refused(xylem_scatter(comm, in, out, 1, type, root, NULL), "root");
        assert_refused(xylem_gather(comm, in, out, 1, type, root, NULL), "root");
    }
    assert_refused(xylem_broadcast(comm, NULL, 1, type, 0, NULL), "data is null");
    assert_refused(xylem_reduce(comm, in, NULL, 1, type, XYLEM_SUM, self, NULL), "out is null");
    assert_refused(xylem_scatter(comm, NULL, out, 1, type, self, NULL), "in is null");
    assert_refused(xylem_gather(comm, in, NULL, 1, type, self, NULL), "out is null");
    assert_refused(xylem_gather(NULL, in, out, 1, type, 0, NULL), "comm is null");
    assert_refused(xylem_allgather(comm, NULL, out, 1, type, NULL), "in is null");
    assert_refused(xylem_alltoall(comm, in, NULL, 1, type, NULL), "out is null");
    assert_refused(xylem_reduce(comm, in, out, 1, type, XYLEM_BOR, 0, NULL), "bor");
    assert_refused(xylem_reduce_scatter(comm, in, out, 1, type, XYLEM_BXOR, NULL), "bxor");
    assert_refused(xylem_allgather(comm, in, out, 1, unknown, NULL), "type");
    assert_refused(xylem_alltoall(comm, in, out, SIZE_MAX / (size_t)size / 2, type, NULL), "count");
    assert_refused(xylem_alltoall(comm, in, (char *)in + 1, 1, type, NULL), "overlap");
    assert_refused(xylem_allgather(comm, (char *)out + 1, out, 1, type, NULL), "overlap");
    assert_refused(xylem_reduce_scatter(comm, in, (char *)in + 1, 1, type, XYLEM_SUM, NULL), "overlap");
}

Case(arguments, bad_roots_buffers_and_counts_of_each_collective_are_refused, ON_AUTO)
{
    check_refusals(comm, bad_even_calls);
}

static void bad_uneven_calls(xylem_comm *comm)
{
    const xylem_type type = XYLEM_FLOAT32;
    int self = xylem_comm_rank(comm), size = xylem_comm_size(comm);
    size_t ones[MOST_RANKS], zeros[MOST_RANKS] = {0}, huge[MOST_RANKS] = {SIZE_MAX}, shifted[MOST_RANKS];
    for (size_t i = 0; i < MOST_RANKS; i++) {
        ones[i] = 1;
        shifted[i] = i + 1;
    }
    assert_refused(xylem_allgatherv(NULL, in, out, ones, NULL, type, NULL), "comm is null");
    assert_refused(xylem_allgatherv(comm, in, out, NULL, NULL, type, NULL), "counts is null");
    assert_refused(xylem_reduce_scatterv(comm, in, out, NULL, NULL, type, XYLEM_SUM, NULL), "counts is null");
    assert_refused(xylem_scatterv(comm, in, NULL, NULL, out, 1, type, self, NULL), "counts is null");
    assert_refused(xylem_gatherv(comm, in, 1, out, NULL, NULL, type, self, NULL), "counts is null");
    assert_refused(xylem_alltoallv(comm, in, ones, NULL, out, NULL, NULL, type, NULL), "counts is null");
    assert_refused(xylem_allgatherv(comm, in, NULL, ones, NULL, type, NULL), "out is null");
    assert_refused(xylem_scatterv(comm, in, ones, NULL, out, 1, type, size, NULL), "root");
    assert_refused(xylem_gatherv(comm, in, 1, out, ones, NULL, type, -1, NULL), "root");
    assert_refused(xylem_reduce_scatterv(comm, in, out, ones, NULL, type, XYLEM_BAND, NULL), "band");
    assert_refused(xylem_allgatherv(comm, in, out, huge, NULL, type, NULL), "overflow");
    assert_refused(xylem_allgatherv(comm, in, out, ones, huge, type, NULL), "overflow");
    assert_refused(xylem_scatterv(comm, in, ones, NULL, out, 2, type, self, NULL), "itself");
    assert_refused(xylem_gatherv(comm, in, 0, out, ones, NULL, type, self, NULL), "itself");
    assert_refused(xylem_alltoallv(comm, in, ones, NULL, out, zeros, NULL, type, NULL), "itself");
    assert_refused(xylem_alltoallv(comm, in, ones, NULL, in, ones, shifted, type, NULL), "in place");
    assert_refused(xylem_allgatherv(comm, in, out, ones, zeros, type, NULL), "overlap");
    assert_refused(xylem_gatherv(comm, in, 1, out, ones, zeros, type, self, NULL), "overlap");
    assert_refused(xylem_alltoallv(comm, in, ones, NULL, out, ones, zeros, type, NULL), "overlap");
}

Case(with_peers, bad_counts_and_offsets_of_the_uneven_forms_are_refused, ON_AUTO)
{
    check_refusals(comm, bad_uneven_calls);
}

static void bad_messages_and_splits(xylem_comm *comm)
{
    const xylem_type type = XYLEM_FLOAT32;
    xylem_comm *child = comm;
    assert_refused(xylem_send(comm, in, 1, type, xylem_comm_size(comm), 0, NULL), "peer");
    assert_refused(xylem_recv(comm, out, 1, type, -1, 0, NULL), "peer");
    assert_refused(xylem_send(comm, in, 1, type, 0, -1, NULL), "tag");
    assert_refused(xylem_recv(comm, out, 1, type, 0, -1, NULL), "tag");
    assert_refused(xylem_send(comm, NULL, 1, type, 0, 0, NULL), "data is null");
    assert_refused(xylem_recv(comm, NULL, 1, type, 0, 0, NULL), "data is null");
    assert_refused(xylem_send(comm, in, SIZE_MAX, type, 0, 0, NULL), "count");
    assert_refused(xylem_recv(comm, out, 1, (xylem_type)-1, 0, 0, NULL), "type");
    assert_refused(xylem_send(NULL, in, 1, type, 0, 0, NULL), "comm is null");
    assert_refused(xylem_comm_split(comm, 0, 0, NULL), "comm is null");
    assert_refused(xylem_comm_split(NULL, 0, 0, &child), "parent is null");
    cr_assert_null(child, "a refused split gave a communicator");
}

Case(arguments, bad_messages_and_splits_are_refused, ON_AUTO)
{
    check_refusals(comm, bad_messages_and_splits);
}

Case(arguments, alltoallv_takes_shares_that_lie_apart_in_one_buffer, ON_AUTO)
{
    int rank = xylem_comm_rank(comm), size = xylem_comm_size(comm), data[2 * MOST_RANKS] = {0};
    size_t counts[MOST_RANKS] = {0}, offsets[MOST_RANKS] = {0};
    cr_assert_leq(size, MOST_RANKS);
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = 1;
        offsets[peer] = (size_t)size + (size_t)peer;
        data[peer] = 100 * rank + peer;
    }
    assert_ok(xylem_alltoallv(comm, data, counts, NULL, data, counts, offsets, XYLEM_INT32, NULL));
    for (int peer = 0; peer < size; peer++)
        cr_assert_eq(data[size + peer], 100 * peer + rank);
}
