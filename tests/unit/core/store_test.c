/* Jobs that meet through a key-value store, and the deadlines of their messages. Their ranks are threads, and
 * the store is a table. */
#include "util/clock.h"
#include "util/text.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

enum {
    RANKS = 4
};

static struct {
    struct phrase key;
    char value[2048];
} entries[2 * RANKS];
static size_t entry_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static xylem_status set(void *context, const char *key, const char *value)
{
    (void)context;
    pthread_mutex_lock(&lock);
    entries[entry_count].key = phrase("%s", key);
    text_copy(entries[entry_count++].value, sizeof entries[0].value, value);
    pthread_mutex_unlock(&lock);
    return XYLEM_OK;
}

static xylem_status get(void *context, const char *key, char *value, size_t capacity, double seconds)
{
    (void)context;
    for (double deadline = clock_now() + seconds;; usleep(500)) {
        size_t i = 0;
        pthread_mutex_lock(&lock);
        while (i < entry_count && strcmp(entries[i].key.text, key) != 0)
            i++;
        bool found = i < entry_count;
        if (found)
            text_copy(value, capacity, entries[i].value);
        pthread_mutex_unlock(&lock);
        if (found || clock_now() >= deadline)
            return found ? XYLEM_OK : XYLEM_ERR_TIMEOUT;
    }
}

static const char *tokens[RANKS] = {"", "", "", ""};
static xylem_store store = {.size = sizeof store, .set = set, .get = get};

struct rank {
    const char *timeout; /* null for a rank that never starts */
    xylem_status (*body)(xylem_comm *comm);
    int number;
    xylem_status status;
    char error[ERROR_TEXT_BYTES];
};

static void *run_rank(void *argument)
{
    struct rank *rank = argument;
    xylem_config *config;
    xylem_comm *comm;
    xylem_config_create(&config);
    xylem_config_set(config, "rank", phrase("%d", rank->number).text);
    xylem_config_set(config, "size", phrase("%d", RANKS).text);
    xylem_config_set(config, "timeout", rank->timeout);
    xylem_config_set(config, "token", tokens[rank->number]);
    xylem_config_set_store(config, &store);
    rank->status = xylem_comm_create(config, &comm);
    xylem_config_destroy(config);
    if (rank->status == XYLEM_OK)
        rank->status = rank->body(comm);
    text_copy(rank->error, sizeof rank->error, xylem_last_error());
    xylem_comm_destroy(comm);
    return NULL;
}

static const struct rank *run(xylem_status (*body)(xylem_comm *comm), const char *const timeouts[RANKS])
{
    static struct rank ranks[RANKS];
    pthread_t threads[RANKS];
    for (int r = 0; r < RANKS; r++) {
        ranks[r] = (struct rank){.timeout = timeouts[r], .body = body, .number = r};
        if (timeouts[r])
            cr_assert_eq(pthread_create(&threads[r], NULL, run_rank, &ranks[r]), 0);
    }
    for (int r = 0; r < RANKS; r++)
        if (timeouts[r])
            pthread_join(threads[r], NULL);
    return ranks;
}

static void assert_fails(const struct rank *rank, xylem_status status, const char *words)
{
    cr_assert(rank->status == status && strstr(rank->error, words), "rank %d: %s: %s", rank->number,
              xylem_status_name(rank->status), rank->error);
}

static const char *const patient[RANKS] = {"0", "1m", "0", "1m"};

static xylem_status sum_ranks(xylem_comm *comm)
{
    int32_t sum = 1 << xylem_comm_rank(comm);
    TRY(xylem_allreduce(comm, &sum, &sum, 1, XYLEM_INT32, XYLEM_SUM, NULL));
    return sum == (1 << RANKS) - 1 ? XYLEM_OK : XYLEM_ERR_MISMATCH;
}

Test(store, ranks_meet_with_no_root_and_on_loopback_alone)
{
    const struct rank *ranks = run(sum_ranks, patient);
    for (int r = 0; r < RANKS; r++)
        cr_assert_eq(ranks[r].status, XYLEM_OK, "%s", ranks[r].error);
    char card[sizeof entries[0].value];
    cr_assert_eq(get(NULL, "xylem/0/root", card, sizeof card, 0), XYLEM_OK);
    cr_assert_not_null(strstr(strrchr(card, ' '), " 127.0.0.1:"), "%s", card);
}

Test(store, the_ranks_that_came_all_name_the_missing_one_whoever_gives_up_first)
{
    const struct rank *ranks = run(sum_ranks, (const char *[]){"2s", "1s", NULL, "0"});
    for (int r = 0; r < RANKS; r++)
        if (r != 2)
            assert_fails(&ranks[r], XYLEM_ERR_TIMEOUT, "rank 2 has not joined");
}

Test(store, a_token_that_is_set_must_agree_and_stays_out_of_the_store)
{
    tokens[0] = tokens[1] = tokens[2] = "secret";
    const struct rank *ranks = run(sum_ranks, (const char *[]){"2s", "0", "0", "0"});
    assert_fails(&ranks[3], XYLEM_ERR_ARGUMENT, "has another token");
    assert_fails(&ranks[1], XYLEM_ERR_TIMEOUT, "rank 3 has not joined");
    for (size_t i = 0; i < entry_count; i++)
        cr_assert_null(strstr(entries[i].value, "secret"));
}

Test(store, a_missing_rank_0_is_named)
{
    assert_fails(&run(sum_ranks, (const char *[]){NULL, "100ms", NULL, NULL})[1], XYLEM_ERR_TIMEOUT,
                 "ranks 0, 2-3 have not joined");
}

Test(store, a_root_from_an_earlier_job_fails_at_once)
{
    run(sum_ranks, patient);
    assert_fails(&run(sum_ranks, (const char *[]){NULL, "0", NULL, NULL})[1], XYLEM_ERR_PEER_LOST,
                 "rank 0 no longer listens");
}

Test(store, a_value_that_rank_0_did_not_set_is_refused)
{
    const char *values[] = {"", "0", "0 a b", "77 a b c", "root"};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        entry_count = 0;
        set(NULL, "xylem/0/root", values[i]);
        assert_fails(&run(sum_ranks, (const char *[]){NULL, "0", NULL, NULL})[1], XYLEM_ERR_TRANSPORT,
                     "is not as rank 0 sets it");
    }
}

static xylem_status refuse_to_set(void *context, const char *key, const char *value)
{
    (void)context, (void)key, (void)value;
    return XYLEM_ERR_RESOURCE;
}

Test(store, a_store_that_fails_is_named)
{
    store.set = refuse_to_set;
    assert_fails(&run(sum_ranks, patient)[3], XYLEM_ERR_RESOURCE, "the store could not set xylem/3/network");
}

Test(store, an_incomplete_store_is_refused)
{
    xylem_config *config;
    cr_assert_eq(xylem_config_create(&config), XYLEM_OK);
    cr_assert_eq(xylem_config_set_store(config, &(xylem_store){.set = set, .get = get}), XYLEM_ERR_ARGUMENT);
    cr_assert_eq(xylem_config_set_store(config, &(xylem_store){.size = sizeof store, .set = set}),
                 XYLEM_ERR_ARGUMENT);
    cr_assert_eq(xylem_config_set_store(config, NULL), XYLEM_OK);
    xylem_config_destroy(config);
}

static sem_t finished;

static xylem_status wait_for_nobody(xylem_comm *comm)
{
    int peer;
    if (xylem_comm_rank(comm) != 0) {
        sem_wait(&finished);
        return XYLEM_OK;
    }
    xylem_request *request;
    TRY(xylem_recv_any(comm, NULL, 0, XYLEM_UINT8, &peer, 5, &request));
    TRY(xylem_comm_set_timeout(comm, 0.05));
    xylem_status status = xylem_wait(request);
    for (int r = 1; r < RANKS; r++)
        sem_post(&finished);
    return status;
}

Test(store, a_new_timeout_ends_a_pending_receive_from_any_rank)
{
    sem_init(&finished, 0, 0);
    assert_fails(&run(wait_for_nobody, patient)[0], XYLEM_ERR_TIMEOUT,
                 "recv from any rank, tag 5: nothing has come from any rank for 50 ms");
}

static xylem_status outlast_all_senders(xylem_comm *comm)
{
    int peer;
    if (xylem_comm_rank(comm) != 0)
        return xylem_send(comm, NULL, 0, XYLEM_UINT8, 0, 0, NULL);
    for (int r = 1; r < RANKS; r++)
        TRY(xylem_recv_any(comm, NULL, 0, XYLEM_UINT8, &peer, 0, NULL));
    return xylem_recv_any(comm, NULL, 0, XYLEM_UINT8, &peer, 1, NULL);
}

Test(store, a_receive_from_any_rank_fails_once_all_have_left)
{
    assert_fails(&run(outlast_all_senders, patient)[0], XYLEM_ERR_PEER_LOST, "tag 1: rank");
}

enum {
    LONG_MESSAGE = 1 << 16
};

/* Sends and receives stand unmatched beyond the timeout: first unwatched, then tested between calls. */
static xylem_status post_early(xylem_comm *comm)
{
    static _Thread_local uint8_t out[LONG_MESSAGE], in[LONG_MESSAGE];
    int rank = xylem_comm_rank(comm), next = (rank + 1) % RANKS, previous = (rank + RANKS - 1) % RANKS;
    xylem_request *send, *receive;
    bool done = false;
    TRY(xylem_barrier(comm, NULL)); /* opens the links before the timeout is short */
    TRY(xylem_send(comm, out, sizeof out, XYLEM_UINT8, next, 1, &send));
    TRY(xylem_recv(comm, NULL, 0, XYLEM_UINT8, previous, 2, &receive));
    TRY(xylem_comm_set_timeout(comm, 1));
    usleep(1400000);
    for (int round = 0; round < 14 && !done; round++) {
        TRY(xylem_test(receive, &done));
        TRY(xylem_barrier(comm, NULL));
        usleep(100000);
    }
    TRY(xylem_send(comm, NULL, 0, XYLEM_UINT8, next, 2, NULL));
    TRY(xylem_recv(comm, in, sizeof in, XYLEM_UINT8, previous, 1, NULL));
    TRY(xylem_wait(send));
    return done ? XYLEM_ERR_MISMATCH : xylem_wait(receive);
}

Test(store, messages_posted_early_outlast_the_timeout_while_the_job_goes_on)
{
    const struct rank *ranks = run(post_early, patient);
    for (int r = 0; r < RANKS; r++)
        cr_assert_eq(ranks[r].status, XYLEM_OK, "%s", ranks[r].error);
}

static xylem_status test_for_ever(xylem_comm *comm)
{
    xylem_request *request;
    TRY(xylem_comm_set_timeout(comm, 0.05));
    TRY(xylem_recv(comm, NULL, 0, XYLEM_UINT8, (xylem_comm_rank(comm) + 1) % RANKS, 0, &request));
    for (bool done = false; !done; usleep(1000))
        TRY(xylem_test(request, &done));
    return XYLEM_OK;
}

Test(store, a_receive_that_is_only_tested_times_out_in_an_idle_job)
{
    assert_fails(&run(test_for_ever, patient)[0], XYLEM_ERR_TIMEOUT, "recv");
}
