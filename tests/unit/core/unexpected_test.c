/* What a rank keeps for a peer that runs ahead of it, or that returns credit too soon. */
#include "api/comm.h"
#include "channel/peer.h"
#include "engine/step.h"
#include "thread_job.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ROOT = 0,
    WORDS = 250, /* a message that the express path takes */
    BROADCASTS = 2000,
    MESSAGE_WEIGHT = sizeof(struct parcel) + KIB,
    MOST_KEPT = UNEXPECTED_LIMIT + 4 * MAX_SLOTS * MESSAGE_WEIGHT,
    NAP_MICROSECONDS = 50000,
    MOST_RANKS = 5
};

static const char *transport, *algorithm = "auto";
static uint32_t messages[BROADCASTS][WORDS];
static _Atomic unsigned broadcasts_ended;

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", transport));
    require_ok(xylem_config_set(config, "algorithm", algorithm));
}

static void run_on_each_transport(int ranks, void (*body)(const struct rank *rank))
{
    const char *transports[] = {HOSTILE_MODULE, "shm"};
    for (size_t i = 0; i < LENGTH_OF(transports); i++) {
        transport = transports[i];
        broadcasts_ended = 0;
        run_thread_job(ranks, configure, body);
    }
}

static struct peer *lock_peer(const struct rank *rank, int other)
{
    engine_lock(rank->comm->engine);
    return rank->comm->engine->channel->peer_at[other];
}

static void broadcast(const struct rank *rank, unsigned call, xylem_request **request)
{
    uint32_t received[WORDS], *data = rank->number == ROOT ? messages[call] : received;
    for (uint32_t i = 0; i < WORDS && rank->number == ROOT; i++)
        data[i] = call * WORDS + i;
    require_ok(xylem_broadcast(rank->comm, data, WORDS, XYLEM_UINT32, ROOT, request));
    for (uint32_t i = 0; i < WORDS; i++)
        require(data[i] == call * WORDS + i);
}

static void check_what_is_kept_and_catch_up(const struct rank *rank)
{
    require(lock_peer(rank, ROOT)->unexpected_bytes <= MOST_KEPT);
    engine_unlock(rank->comm->engine);
    for (unsigned call = 0; call < BROADCASTS; call++)
        broadcast(rank, call, NULL);
}

static void ignore(void *context)
{
    (void)context;
}

static void loop_while_a_receive_is_watched(const struct rank *rank)
{
    uint8_t byte = 0;
    require_ok(xylem_barrier(rank->comm, NULL));
    if (rank->number == ROOT) {
        for (; broadcasts_ended < BROADCASTS; broadcasts_ended++)
            broadcast(rank, broadcasts_ended, NULL);
        require_ok(xylem_send(rank->comm, &byte, 1, XYLEM_UINT8, 1, 0, NULL));
    } else {
        xylem_request *receive;
        require_ok(xylem_recv(rank->comm, &byte, 1, XYLEM_UINT8, ROOT, 0, &receive));
        require_ok(xylem_notify(receive, ignore, NULL));
        for (unsigned seen = 0; seen < UNEXPECTED_LIMIT / MESSAGE_WEIGHT || seen != broadcasts_ended;
             usleep(NAP_MICROSECONDS))
            seen = broadcasts_ended;
        check_what_is_kept_and_catch_up(rank);
        require_ok(xylem_wait(receive));
    }
    require_ok(xylem_barrier(rank->comm, NULL));
    require(!lock_peer(rank, 1 - rank->number)->is_full);
    engine_unlock(rank->comm->engine);
}

Test(unexpected, a_root_that_loops_is_held_back_until_its_receiver_catches_up)
{
    run_on_each_transport(2, loop_while_a_receive_is_watched);
}

static void send_behind_broadcasts(const struct rank *rank)
{
    static xylem_request *requests[BROADCASTS];
    static uint8_t large[2][MIB + 1];
    if (rank->number == ROOT) {
        for (unsigned call = 0; call < BROADCASTS; call++)
            broadcast(rank, call, &requests[call]);
        require_ok(xylem_wait(requests[0]));
        for (bool full = false; !full; usleep(NAP_MICROSECONDS)) {
            full = lock_peer(rank, 1)->is_full || list_empty(&rank->comm->engine->collectives);
            engine_unlock(rank->comm->engine);
        }
        large[ROOT][MIB] = 1;
        require_ok(xylem_send(rank->comm, large[ROOT], MIB + 1, XYLEM_UINT8, 1, 0, NULL));
        for (unsigned call = 1; call < BROADCASTS; call++)
            require_ok(xylem_wait(requests[call]));
    } else {
        large[1][MIB] = 0;
        require_ok(xylem_recv(rank->comm, large[1], MIB + 1, XYLEM_UINT8, ROOT, 0, NULL));
        require(large[1][MIB] == 1);
        check_what_is_kept_and_catch_up(rank);
    }
}

Test(unexpected, a_send_passes_broadcasts_that_are_held_back)
{
    run_on_each_transport(2, send_behind_broadcasts);
}

static void call_with_every_peer_full(const struct rank *rank)
{
    uint32_t own = (uint32_t)rank->number, sums[MOST_RANKS], swapped[MOST_RANKS];
    for (int other = 0; other < MOST_RANKS; other++) {
        sums[other] = swapped[other] = own * MOST_RANKS + (uint32_t)other;
        if (other == rank->number)
            continue;
        engine_lock(rank->comm->engine);
        channel_connect(rank->comm->engine->channel, other);
        peer_set_full(rank->comm->engine->channel->peer_at[other], true);
        engine_unlock(rank->comm->engine);
    }
    require_ok(xylem_allreduce(rank->comm, sums, sums, MOST_RANKS, XYLEM_UINT32, XYLEM_SUM, NULL));
    require_ok(xylem_alltoall(rank->comm, swapped, swapped, 1, XYLEM_UINT32, NULL));
    for (uint32_t i = 0; i < MOST_RANKS; i++)
        require(sums[i] == MOST_RANKS * (MOST_RANKS * (MOST_RANKS - 1) / 2 + i) &&
                swapped[i] == i * MOST_RANKS + own);
    require_ok(xylem_barrier(rank->comm, NULL));
}

Test(unexpected, no_algorithm_needs_a_small_send_to_end_unmatched)
{
    for (size_t i = 0; i < ALGORITHM_COUNT; i++) {
        algorithm = algorithm_names[i];
        run_on_each_transport(MOST_RANKS, call_with_every_peer_full);
    }
}

static void take_credit_for_unposted_writes(const struct rank *rank)
{
    static struct transfer sends[2 * MAX_SLOTS];
    require_ok(xylem_barrier(rank->comm, NULL));
    meet_all_ranks();
    if (rank->number != ROOT) {
        meet_all_ranks();
        return;
    }
    struct peer *peer = lock_peer(rank, 1);
    struct engine *engine = rank->comm->engine;
    while (channel_has_output(engine->channel))
        engine_step(engine);
    for (size_t i = 0; i < LENGTH_OF(sends); i++) {
        sends[i].peer = 1;
        sends[i].flags = TRANSFER_P2P; /* so that each takes a write of its own */
        channel_send(engine->channel, &sends[i]);
        peer->acked = peer->sent;
        require(peer->primary->batch_count <= LENGTH_OF(peer->primary->batch));
    }
    require(engine->channel_failure.status == XYLEM_ERR_TRANSPORT && engine->channel_failure.peer == 1);
    engine_unlock(engine);
    meet_all_ranks();
}

Test(unexpected, credit_for_writes_that_have_not_left_is_an_error)
{
    transport = HOSTILE_MODULE;
    run_thread_job(2, configure, take_credit_for_unposted_writes);
}
