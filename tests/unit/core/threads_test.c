/* Jobs whose ranks are threads of one process, so that ThreadSanitizer watches them all at once. */
#include "thread_job.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>

enum {
    RANKS = 3,
    SIZES = 5,
    ROUNDS = 4 * SIZES, /* each size in both kinds of memory, in and out of place */
    WAITERS = 4
};

/* From one eager message to several slices. */
static const size_t counts[SIZES] = {1, 300, 5000, 40001, 300007};

/* One all-reduce, whose round decides its size, memory and data. */
struct sum {
    unsigned round;
    size_t count;
    bool allocated;
    uint32_t *in, *out;
    xylem_request *request;
};

static uint32_t element(int rank, unsigned round, size_t index)
{
    return ((uint32_t)index + 977 * round + 1) * (2654435761U + 40503U * (uint32_t)(rank * rank));
}

static uint32_t *buffer_for(const struct sum *sum)
{
    void *memory = NULL;
    if (sum->allocated)
        require_ok(xylem_mem_alloc(sum->count * sizeof(uint32_t), &memory));
    else
        memory = malloc(sum->count * sizeof(uint32_t));
    require(memory != NULL);
    return memory;
}

static void release(const struct sum *sum, void *memory)
{
    if (sum->allocated)
        require_ok(xylem_mem_free(memory));
    else
        free(memory);
}

static struct sum start(const struct rank *rank, unsigned round, bool blocking)
{
    /* Neighbours differ in their kind of memory. */
    struct sum sum = {round, counts[round % SIZES], .allocated = (round + (unsigned)rank->number) % 2};
    sum.in = buffer_for(&sum);
    sum.out = round / 2 % 2 ? sum.in : buffer_for(&sum);
    for (size_t i = 0; i < sum.count; i++)
        sum.in[i] = element(rank->number, round, i);
    require_ok(xylem_allreduce(rank->comm, sum.in, sum.out, sum.count, XYLEM_UINT32, XYLEM_SUM,
                               blocking ? NULL : &sum.request));
    return sum;
}

static void check_and_release(const struct sum *sum)
{
    for (size_t i = 0; i < sum->count; i++) {
        uint32_t expected = 0;
        for (int rank = 0; rank < RANKS; rank++)
            expected += element(rank, sum->round, i);
        require(sum->out[i] == expected);
    }
    if (sum->out != sum->in)
        release(sum, sum->out);
    release(sum, sum->in);
}

static void *finish_by_waiting(void *argument)
{
    struct sum *sum = argument;
    require_ok(xylem_wait(sum->request));
    check_and_release(sum);
    return NULL;
}

static void *finish_by_testing(void *argument)
{
    struct sum *sum = argument;
    for (bool done = false; !done; sched_yield())
        require_ok(xylem_test(sum->request, &done));
    check_and_release(sum);
    return NULL;
}

static void run_blocking(const struct rank *rank, unsigned round)
{
    struct sum sum = start(rank, round, true);
    check_and_release(&sum);
}

static const char *algorithm;

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", "shm"));
    require_ok(xylem_config_set(config, "algorithm", algorithm));
}

static void run_job(const char *chosen, void (*body)(const struct rank *rank))
{
    algorithm = chosen;
    run_thread_job(RANKS, configure, body);
}

static void block_on_each(const struct rank *rank)
{
    for (unsigned round = 0; round < ROUNDS; round++)
        run_blocking(rank, round);
    require_ok(xylem_barrier(rank->comm, NULL));
}

Test(threads, blocking_calls_sum_any_memory)
{
    run_job("ring", block_on_each);
    run_job("tree", block_on_each);
}

static void start_all_then_finish_backwards(const struct rank *rank)
{
    struct sum sums[ROUNDS];
    for (unsigned round = 0; round < ROUNDS; round++)
        sums[round] = start(rank, round, false);
    for (unsigned round = ROUNDS; round-- > 0;)
        (round % 3 == 1 ? finish_by_testing : finish_by_waiting)(&sums[round]);
}

Test(threads, many_requests_are_in_flight_at_once)
{
    run_job("ring", start_all_then_finish_backwards);
    run_job("tree", start_all_then_finish_backwards);
}

static void hand_each_to_another_thread(const struct rank *rank)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sum sum = start(rank, round, false);
        pthread_t waiter;
        require(pthread_create(&waiter, NULL, finish_by_waiting, &sum) == 0);
        pthread_join(waiter, NULL);
    }
}

Test(threads, another_thread_may_wait_for_a_request)
{
    run_job("auto", hand_each_to_another_thread);
}

static void share_with_several_threads(const struct rank *rank)
{
    for (unsigned round = 0; round < 2 * ROUNDS;) {
        struct sum sums[WAITERS];
        pthread_t waiters[WAITERS];
        for (int i = 0; i < WAITERS; i++) {
            sums[i] = start(rank, 3 * round++, false);
            require(pthread_create(&waiters[i], NULL, i ? finish_by_waiting : finish_by_testing, &sums[i]) ==
                    0);
        }
        xylem_stats stats = {.size = sizeof stats};
        require_ok(xylem_comm_stats(rank->comm, &stats));
        run_blocking(rank, round);
        for (int i = 0; i < WAITERS; i++)
            pthread_join(waiters[i], NULL);
    }
}

Test(threads, several_threads_wait_on_one_communicator)
{
    run_job("auto", share_with_several_threads);
}

/* The others start only once the idle rank has left the library, and it returns only once they are done. In a
 * ring they cannot be done unless its request has moved on without it. */
static void take_turns_to_idle(const struct rank *rank)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        bool idle = round % RANKS == (unsigned)rank->number;
        struct sum sum = idle ? start(rank, round, false) : (struct sum){0};
        meet_all_ranks();
        if (!idle)
            run_blocking(rank, round);
        meet_all_ranks();
        if (idle)
            finish_by_waiting(&sum);
    }
}

Test(threads, a_request_advances_while_its_rank_makes_no_call)
{
    run_job("ring", take_turns_to_idle);
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

static void sleep_until_notified(const struct rank *rank)
{
    sem_t ended;
    require(sem_init(&ended, 0, 0) == 0);
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sum sum = start(rank, round, false);
        if (round % 2)
            require_ok(xylem_barrier(rank->comm, NULL)); /* so that a small sum has ended already */
        require_ok(xylem_notify(sum.request, post, &ended));
        require(xylem_notify(sum.request, post, &ended) == XYLEM_ERR_ARGUMENT);
        require(sem_wait(&ended) == 0);
        finish_by_waiting(&sum);
        require(sem_trywait(&ended) != 0);
    }
    sem_destroy(&ended);
}

Test(threads, a_request_notifies_once_with_nobody_waiting)
{
    run_job("auto", sleep_until_notified);
}
