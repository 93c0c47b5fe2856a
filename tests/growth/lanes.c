/* One rank's lane in a job of n ranks, over a stand-in for the channel in which only loans ever end. */
#include "counting.h"
#include "engine/lane.h"

#include <stdlib.h>

enum {
    SHARE = 128 /* elements */
};

static int started;

void channel_send(struct channel *channel, struct transfer *transfer)
{
    (void)channel;
    transfer->done = false;
    started++;
}

void channel_receive(struct channel *channel, struct transfer *transfer)
{
    static int32_t lent[SHARE];
    channel_send(channel, transfer);
    if (transfer->flags & TRANSFER_LOAN) {
        transfer->data = (uint8_t *)lent;
        transfer->done = true;
    }
}

void channel_release(struct channel *channel, struct transfer *loan)
{
    (void)channel;
    (void)loan;
}

void channel_flush(struct channel *channel)
{
    (void)channel;
}

struct block *channel_take_block(struct channel *channel, size_t bytes)
{
    (void)channel;
    (void)bytes;
    return NULL;
}

void channel_return_block(struct channel *channel, struct block *block)
{
    (void)channel;
    (void)block;
}

static void run_lane(int n, const struct form *form, uint64_t count, int transfers_for_a_peer)
{
    struct layout layout;
    int *hosts = zeroed(n, sizeof *hosts);
    require_ok(layout_create(&layout, n / 2, n, hosts, 1));
    size_t bytes = (size_t)n * SHARE * sizeof(int32_t);
    struct xylem_request request = {
        .call = {.operation = form->operation, .type = XYLEM_INT32, .op = XYLEM_SUM, .count = count},
        .buffers = {zeroed(1, bytes), zeroed(1, bytes)},
        .buffer_bytes = {bytes, bytes},
        .plan = {.generate = form->generate, .slices = 1, .chunk = count, .lanes = 1}};
    struct lane lane = {.stats = &(struct channel_stats){0}};
    started = 0;
    begin_count();
    require_ok(lane_begin(&lane, &request, &layout, 0));
    require(!lane_advance(&lane));
    end_count(n);
    require(started == transfers_for_a_peer * (n - 1));
    lane_destroy(&lane);
    layout_destroy(&layout);
    free(request.buffers[BUFFER_IN]);
    free(request.buffers[BUFFER_OUT]);
    free(hosts);
}

static void alltoall(int n)
{
    run_lane(n, &pairwise_alltoall, SHARE, 2);
}

static void allgather(int n)
{
    run_lane(n, &direct_allgather, SHARE, 2);
}

static void allreduce(int n)
{
    run_lane(n, &direct_allreduce, (uint64_t)n * SHARE, 4);
}

int main(int argc, char **argv)
{
    static const struct test_subject subjects[] = {
        {"alltoall", alltoall}, {"allgather", allgather}, {"allreduce", allreduce}, {0}};
    run_subject(subjects, argc, argv);
    return EXIT_SUCCESS;
}
