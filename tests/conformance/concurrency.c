/* Requests on several communicators advance together: under any wait, under none, and on several threads. */
#include "trial.h"

#include <pthread.h>
#include <unistd.h>

enum {
    COMMS = 3,
    EACH = COLLECTIVES,
    PAUSE_MICROSECONDS = 2000,
    MOST_PAUSES = 30000
};

static struct shape nth_shape(xylem_comm *comm, size_t i, uint64_t seed)
{
    struct shape shape = plain_shape(i % 3 ? i : largest_bytes() / 16 / (size_t)xylem_comm_size(comm));
    shape.collective = (enum collective)(i % COLLECTIVES);
    shape.root = (int)i % xylem_comm_size(comm);
    shape.in_kind = shape.out_kind = (enum memory_kind)(i / 3 % MEMORY_KINDS);
    shape.seed = seed + i;
    return shape;
}

/* Each rank starts and waits in an order of its own, so a wait that drove only its own would deadlock. */
Case(concurrency, many_requests_on_many_communicators_start_and_end_in_any_order, ON_AUTO)
{
    xylem_comm *comms[COMMS] = {comm, case_side(), twin_of(comm)};
    static struct trial trials[COMMS][EACH];
    xylem_request *requests[COMMS][EACH];
    size_t rank = (size_t)xylem_comm_rank(comm);
    uint64_t seed = case_seed();
    for (size_t turn = 0; turn < COMMS; turn++) {
        size_t c = (turn + rank) % COMMS;
        for (size_t i = 0; i < EACH; i++) {
            trial_prepare(&trials[c][i], comms[c], nth_shape(comm, c * EACH + i, seed));
            trial_start(&trials[c][i], comms[c], &requests[c][i]);
        }
    }
    for (size_t turn = 0; turn < COMMS; turn++) {
        size_t c = (turn + 2 * rank) % COMMS;
        for (size_t i = EACH; i-- > 0;) {
            assert_ok(xylem_wait(requests[c][i]));
            trial_check(&trials[c][i]);
        }
    }
    leave(comms[COMMS - 1]);
}

/* The others reach the second communicator only when rank 0, already waiting there, has served the first. */
Case(concurrency, waiting_on_one_communicator_advances_another, ON_AUTO)
{
    xylem_comm *side = case_side();
    struct trial trial;
    xylem_request *request = NULL;
    trial_prepare(&trial, comm, plain_shape(largest_bytes() / sizeof(float)));
    trial_start(&trial, comm, xylem_comm_rank(comm) == 0 ? &request : NULL);
    meet(side);
    if (request)
        assert_ok(xylem_wait(request));
    trial_check(&trial);
}

/* Watching a buffer that the library owns is a race, but the only way to see progress without a call. */
__attribute__((no_sanitize("thread"), noinline)) static bool has_arrived(const struct side *out)
{
    const volatile unsigned char *got = out->buffer.data;
    size_t i = 0;
    while (i < out->buffer.bytes && got[i] == out->wanted.data[i])
        i++;
    return i == out->buffer.bytes;
}

Case(concurrency, requests_advance_while_no_rank_makes_a_call, ON_MAIN_ALGORITHMS)
{
    struct trial trial;
    xylem_request *request = NULL;
    trial_prepare(&trial, comm, plain_shape(largest_bytes() / sizeof(float)));
    trial_start(&trial, comm, &request);
    for (int pauses = 0; !has_arrived(&trial.out); pauses++) {
        cr_assert_lt(pauses, MOST_PAUSES, "the result never came");
        usleep(PAUSE_MICROSECONDS);
    }
    assert_ok(xylem_wait(request));
    trial_check(&trial);
}

struct worker {
    pthread_t thread;
    xylem_comm *comm;
    uint64_t seed;
};

static void *work(void *argument)
{
    const struct worker *worker = argument;
    for (size_t i = 0; i < (size_t)3 * COLLECTIVES; i++) {
        struct trial trial;
        xylem_request *request = NULL;
        trial_prepare(&trial, worker->comm, nth_shape(worker->comm, i, worker->seed));
        trial_start(&trial, worker->comm, i % 2 ? &request : NULL);
        if (request)
            assert_ok(xylem_wait(request));
        trial_check(&trial);
    }
    leave(twin_of(worker->comm));
    return NULL;
}

Case(concurrency, threads_may_use_different_communicators_at_once, ON_AUTO)
{
    struct worker workers[COMMS] = {{.comm = comm}, {.comm = case_side()}, {.comm = twin_of(comm)}};
    for (size_t i = 0; i < COMMS; i++) {
        workers[i].seed = reference_random(case_seed(), 0, 0) / 2 + 1;
        cr_assert_eq(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < COMMS; i++)
        cr_assert_eq(pthread_join(workers[i].thread, NULL), 0);
    leave(workers[COMMS - 1].comm);
}
