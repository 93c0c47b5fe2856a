/* Holds a use of each number that wraps while the number goes once round, which the tests do by setting it.
 */
#include "api/comm.h"
#include "channel/peer.h"
#include "engine/signature.h"
#include "engine/slices.h"
#include "thread_job.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
    WORDS = (1 << 21) + 1, /* more slices than there are lanes */
    SERIAL_LAP = 1 << (TAG_KIND_SHIFT - TAG_SEQUENCE_SHIFT)
};

static const char *transport = "shm";
static uint32_t buffers[2][2][WORDS]; /* by rank and call */

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", transport));
}

static void run_on_each_transport(void (*body)(const struct rank *rank))
{
    run_thread_job(2, configure, body);
    transport = HOSTILE_MODULE;
    setenv("HOSTILE_MAX_WRITE", "65536", 1);
    run_thread_job(2, configure, body);
}

static uint32_t *filled(const struct rank *rank, int call)
{
    uint32_t *data = buffers[rank->number][call];
    for (uint32_t i = 0; i < WORDS; i++)
        data[i] = rank->number ? 0 : 2 * i + (uint32_t)call;
    return data;
}

static void wait_and_check(const struct rank *rank, xylem_request *requests[2], size_t words)
{
    for (int call = 0; call < 2; call++) {
        require_ok(xylem_wait(requests[call]));
        for (uint32_t i = 0; i < words; i++)
            require(buffers[rank->number][call][i] == 2 * i + (uint32_t)call);
    }
}

static void skip(struct engine *engine, uint64_t *counter, uint64_t numbers)
{
    engine_lock(engine);
    *counter += numbers;
    engine_unlock(engine);
}

/* The receiver posts the later message first, and both bodies are then ready together. */
static void send_a_lap_apart(const struct rank *rank)
{
    struct engine *engine = rank->comm->engine;
    xylem_request *requests[2];
    uint32_t *data[] = {filled(rank, 0), filled(rank, 1)};
    for (int tag = 0; tag < 2 && rank->number == 0; tag++) {
        require_ok(xylem_send(rank->comm, data[tag], WORDS, XYLEM_UINT32, 1, tag, &requests[tag]));
        skip(engine, &engine->serial, SERIAL_LAP - 1);
    }
    require_ok(xylem_barrier(rank->comm, NULL));
    if (rank->number == 1) {
        for (int tag = 1; tag >= 0; tag--)
            require_ok(xylem_recv(rank->comm, data[tag], WORDS, XYLEM_UINT32, 0, tag, &requests[tag]));
        engine_lock(engine);
        require(engine->group.bodies <= 1);
        engine_unlock(engine);
    }
    wait_and_check(rank, requests, WORDS);
}

Test(laps, two_sends_with_the_same_tag_on_the_wire_keep_their_data)
{
    run_on_each_transport(send_a_lap_apart);
}

static void call_a_lap_apart(const struct rank *rank)
{
    struct engine *engine = rank->comm->engine;
    xylem_request *requests[2];
    if (rank->number == 1)
        meet_all_ranks();
    for (int call = 0; call < 2; call++) {
        uint32_t *data = filled(rank, call);
        skip(engine, &engine->sequence, call ? TAG_SEQUENCE_MASK : 0);
        require_ok(xylem_allreduce(rank->comm, data, data, 2, XYLEM_UINT32, XYLEM_SUM, &requests[call]));
    }
    if (rank->number == 0) {
        engine_lock(engine);
        require(requests[0]->base_tag == requests[1]->base_tag && engine->lane_count == 1);
        engine_unlock(engine);
        meet_all_ranks();
    }
    wait_and_check(rank, requests, 2);
}

Test(laps, a_collective_waits_for_the_one_that_has_its_tag)
{
    run_on_each_transport(call_a_lap_apart);
}

static void offer_a_slice_a_lap_ahead(const struct rank *rank)
{
    struct engine *engine = rank->comm->engine;
    uint32_t *data = filled(rank, 0);
    xylem_request *request;
    if (rank->number == 1)
        meet_all_ranks();
    require_ok(xylem_allreduce(rank->comm, data, data, WORDS, XYLEM_UINT32, XYLEM_SUM, &request));
    if (rank->number == 0) {
        engine_lock(engine);
        uint64_t next = request->next_slice;
        request->next_slice = TAG_SLICE_MASK;
        require(slice_may_start(engine, request));
        request->next_slice++;
        require(!slice_may_start(engine, request));
        request->next_slice = next;
        engine_unlock(engine);
        meet_all_ranks();
    }
    require_ok(xylem_wait(request));
}

Test(laps, a_slice_waits_for_the_one_that_has_its_tag)
{
    run_thread_job(2, configure, offer_a_slice_a_lap_ahead);
}

static void nap_a_lap_apart(const struct rank *rank)
{
    struct engine *engine = rank->comm->engine;
    uint64_t shown[2];
    require_ok(xylem_barrier(rank->comm, NULL));
    engine_lock(engine);
    for (int i = 0; i < 2; i++) {
        channel_arm(engine->channel, &(struct nap){0});
        shown[i] = own_signals(engine->channel->peers)->nap;
        channel_disarm(engine->channel);
        engine->channel->naps += UINT32_MAX - 1;
    }
    engine_unlock(engine);
    require(shown[0] != shown[1]);
    meet_all_ranks();
}

Test(laps, a_nap_is_not_taken_for_one_that_was_woken_long_ago)
{
    run_thread_job(2, configure, nap_a_lap_apart);
}
