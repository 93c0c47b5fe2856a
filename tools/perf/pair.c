/* Times the link between two ranks, one direction after the other. */
#include "links.h"
#include "measure.h"

#include <math.h>

enum {
    PINGS = 32,
    FIRST_BYTES = 64 << 10,
    TAG = 0
};

/* The sender announces each transfer with its size. These two sizes carry no data. */
#define PING 0
#define DONE UINT64_MAX

static int peer_in(const xylem_comm *pair)
{
    return 1 - xylem_comm_rank(pair);
}

static xylem_status say(xylem_comm *pair, uint64_t word)
{
    return xylem_send(pair, &word, 1, XYLEM_UINT64, peer_in(pair), TAG, NULL);
}

static xylem_status hear(xylem_comm *pair, uint64_t *word)
{
    return xylem_recv(pair, word, 1, XYLEM_UINT64, peer_in(pair), TAG, NULL);
}

static xylem_status answer(const struct bench *bench, xylem_comm *pair)
{
    uint64_t bytes;
    xylem_status status;

    while ((status = hear(pair, &bytes)) == XYLEM_OK && bytes != DONE) {
        /* A rank that was given a smaller -e then fails with a mismatch. */
        size_t room = bytes < bench->capacity ? bytes : bench->capacity;
        if (bytes != PING)
            status = xylem_recv(pair, bench->out.memory, room, XYLEM_UINT8, peer_in(pair), TAG, NULL);
        if (status != XYLEM_OK || (status = say(pair, bytes)) != XYLEM_OK)
            break;
    }
    return status;
}

/* Gives the quickest of the tries, since whatever else the hosts do can only add to a time. It
 * stops as soon as a try takes less than `enough`. */
static xylem_status time_quickest(const struct bench *bench, xylem_comm *pair, uint64_t bytes, int tries,
                                  double enough, double *seconds)
{
    xylem_status status = XYLEM_OK;

    *seconds = INFINITY;
    for (int i = 0; i < tries && status == XYLEM_OK && *seconds >= enough; i++) {
        uint64_t start = now_nanoseconds(), echo;
        status = say(pair, bytes);
        if (status == XYLEM_OK && bytes != PING)
            status = xylem_send(pair, bench->in.memory, bytes, XYLEM_UINT8, peer_in(pair), TAG, NULL);
        if (status == XYLEM_OK)
            status = hear(pair, &echo);
        *seconds = fmin(*seconds, (double)(now_nanoseconds() - start) * 1e-9);
    }
    return status;
}

static xylem_status lead_pings(const struct bench *bench, xylem_comm *pair, struct link *link)
{
    double seconds;
    xylem_status status = time_quickest(bench, pair, PING, PINGS, 0, &seconds);

    link->latency = seconds / 2;
    return status == XYLEM_OK ? say(pair, DONE) : status;
}

static xylem_status lead_transfers(const struct bench *bench, xylem_comm *pair, struct link *link)
{
    size_t most = bench->options->max_bytes;
    double seconds, long_enough_seconds = bench->options->transfer_seconds;
    xylem_status status = XYLEM_OK;

    for (size_t bytes = FIRST_BYTES; status == XYLEM_OK; bytes *= 2) {
        bool last = bytes >= most;
        size_t sent = last ? most : bytes;
        status = time_quickest(bench, pair, sent, bench->options->iterations, last ? 0 : long_enough_seconds,
                               &seconds);
        link->bandwidth = (double)sent / seconds;
        if (status == XYLEM_OK && (last || seconds >= long_enough_seconds))
            return say(pair, DONE);
    }
    return status;
}

xylem_status time_pair(const struct bench *bench, xylem_comm *pair, enum phase phase, struct link *outward)
{
    xylem_stats stats = {.size = sizeof stats};
    xylem_status status = xylem_comm_stats(pair, &stats);

    if (status == XYLEM_OK)
        snprintf(outward->transport, sizeof outward->transport, "%s", stats.transports);
    for (int sender = 0; sender < 2 && status == XYLEM_OK; sender++) {
        if (sender != xylem_comm_rank(pair))
            status = answer(bench, pair);
        else
            status = (phase == PHASE_LATENCY ? lead_pings : lead_transfers)(bench, pair, outward);
    }
    return status;
}
