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
static void check_refusals(void (*make_bad_calls)(xylem_comm *comm))
{
    xylem_comm *comm = join(NULL);
    if (xylem_comm_rank(comm) == xylem_comm_size(comm) - 1)
        make_bad_calls(comm);
    check_allreduce(comm, plain_shape(COUNT));
    leave(comm);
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

Test(arguments, null_pointers_are_refused)
{
    check_refusals(null_pointers);
}

Test(arguments, an_empty_call_needs_no_buffers)
{
    xylem_comm *comm = join(NULL);
    assert_ok(xylem_allreduce(comm, NULL, NULL, 0, XYLEM_FLOAT32, XYLEM_SUM, NULL));
    leave(comm);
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

Test(arguments, unknown_enums_and_bitwise_operators_on_floats_are_refused)
{
    check_refusals(bad_types_and_operators);
}

static void bad_extents(xylem_comm *comm)
{
    size_t wraps_to_one = SIZE_MAX / sizeof(float) + 2;
    assert_refused(xylem_allreduce(comm, in, out, wraps_to_one, XYLEM_FLOAT32, XYLEM_SUM, NULL), "count");
    assert_refused(xylem_allreduce(comm, in, in + 1, COUNT - 1, XYLEM_FLOAT32, XYLEM_SUM, NULL), "overlap");
    assert_refused(xylem_allreduce(comm, in, in, SIZE_MAX, XYLEM_UINT8, XYLEM_SUM, NULL), "count");
    assert_refused(xylem_allreduce(comm, in + 3, in, 4, XYLEM_FLOAT32, XYLEM_SUM, NULL), "overlap");
}

Test(arguments, overflowing_counts_and_partly_overlapping_buffers_are_refused)
{
    check_refusals(bad_extents);
}

Test(arguments, a_bad_setting_is_refused_and_leaves_the_configuration_usable)
{
    xylem_config *config = NULL;
    assert_ok(xylem_config_create(&config));
    assert_ok(xylem_config_set(config, "algorithm", "tree"));
    assert_refused(xylem_config_set(config, "colour", "green"), "colour");
    assert_refused(xylem_config_set(config, "algorithm", "spiral"), "spiral");
    assert_refused(xylem_config_set(config, "timeout", "soon"), "soon");
    assert_refused(xylem_config_set(config, "size", "-3"), "size");
    assert_refused(xylem_config_set(config, NULL, "1"), "null");

    xylem_comm *comm = NULL;
    assert_ok(xylem_comm_create(config, &comm));
    xylem_config_destroy(config);
    check_allreduce(comm, plain_shape(COUNT));
    cr_assert_str_eq(stats_of(comm).algorithm, "tree", "a refused value replaced the good one");
    leave(comm);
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

Test(arguments, releasing_unknown_memory_is_refused)
{
    check_refusals(unknown_memory);
}

Test(with_peers, releasing_memory_in_use_is_refused)
{
    xylem_comm *side = join(NULL);
    xylem_comm *comm = join(NULL);
    if (xylem_comm_size(comm) == 1)
        cr_skip_test("a lone rank's requests never stay pending");
    const size_t counts[] = {COUNT, largest_bytes() / 16};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        struct shape shape = plain_shape(counts[i]);
        shape.in_kind = MEMORY_REGISTERED;
        shape.out_kind = MEMORY_ALLOCATED;
        struct trial trial;
        xylem_request *request = NULL;
        trial_prepare(&trial, comm, shape);
        if (xylem_comm_rank(comm) == 0) {
            trial_start(&trial, comm, &request);
            assert_refused(xylem_mem_free(trial.out.block), "use");
            assert_refused(xylem_mem_deregister(trial.in.block), "use");
        }
        meet(side);
        if (xylem_comm_rank(comm) != 0)
            trial_start(&trial, comm, &request);
        assert_ok(xylem_wait(request));
        trial_check(&trial);
    }
    leave(comm);
    leave(side);
}
