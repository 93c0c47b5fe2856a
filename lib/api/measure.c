/* Finds what the network costs. An adapter reports its rate, but not how far it has to reach. An ordinary
 * interface says nothing of what lies behind it, either. So the ranks time them, on a communicator of their
 * own that leaves no trace in the caller's. */
#include "api/check.h"

#include "algorithms/shapes.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

enum {
    HOPS = 8,
    TRIES = 3,
    LANES = 4,
    HOPS_IN_A_TRANSFER = 2, /* the CTS, and the data */
    HOPS_WORTH_TIMING = 4   /* a transfer that takes less says little of the rate */
};

/* A transfer this long has outlasted any burst allowance, and the next size would delay start-up. */
static const double long_enough_seconds = 0.02;
static const double survey_seconds = 0.01; /* how long each round of the survey should take */
static const size_t first_bytes = 256 * KIB, last_bytes = MOST_TIMED_BYTES, burst_bytes = 16 * KIB;

/* Each hop goes far enough round the ring to leave the host. */
static void hop_between_hosts(struct schedule *s)
{
    const struct layout *layout = s->layout;
    for (int hop = 0; hop < HOPS; hop++) {
        send_to(s, rank_after(layout, layout->rank, layout->most_on_a_host), message(s, BUFFER_IN));
        copy_to(s, message(s, BUFFER_OUT),
                borrow_from(s, rank_after(layout, layout->rank, -layout->most_on_a_host), 1));
    }
}

static void shift_round_ring(struct schedule *s)
{
    struct ring ring = ring_of(s->layout);
    send_to(s, ring.next, message(s, BUFFER_IN));
    receive_from(s, ring.previous, message(s, BUFFER_OUT));
}

/* Runs a schedule, and gives every rank the mean of the ranks' times. */
static xylem_status time_together(xylem_comm *comm, generator *generate, uint8_t *memory, size_t bytes,
                                  double *seconds)
{
    struct xylem_request wanted;
    request_init(&wanted, (struct call){OPERATION_ALLTOALL, XYLEM_UINT8, .count = bytes});
    /* Over a long link, all of it has to be under way at once. */
    size_t chunk = comm->engine->tuner.model.network.latency > LONG_LINK_SECONDS
                       ? larger(bytes / LANES, first_bytes)
                       : first_bytes;
    wanted.plan = (struct plan){generate, divide_up(bytes, chunk), chunk, .lanes = LANES};
    TRY(attach(&wanted, BUFFER_IN, memory, bytes, 1));
    TRY(attach(&wanted, BUFFER_OUT, memory + last_bytes, bytes, 1));
    double start = clock_now();
    TRY(engine_run(comm->engine, &wanted, NULL));
    *seconds = clock_now() - start;
    return xylem_allreduce(comm, seconds, seconds, 1, XYLEM_FLOAT64, XYLEM_AVG, NULL);
}

/* A rate limiter lets a short burst through at once, so a small message's hops cost less than the rate
 * suggests. */
static xylem_status measure_burst(xylem_comm *comm, uint8_t *memory, double hop, struct link_cost *cost)
{
    double at_rate = (double)burst_bytes / cost->bandwidth, seconds, quickest = at_rate;
    for (int i = 0; i < TRIES && at_rate > 2 * hop && at_rate < long_enough_seconds; i++) {
        poll(NULL, 0, (int)ceil(2 * at_rate * 1e3));
        TRY(xylem_barrier(comm, NULL));
        TRY(time_together(comm, shift_round_ring, memory, burst_bytes, &seconds));
        quickest = fmin(quickest, fmax(seconds - hop, hop));
    }
    cost->burst_bandwidth = (double)burst_bytes / quickest;
    return XYLEM_OK;
}

/* The model has no figures yet, and the settings are meant for the caller's calls. In a tree a rank has three
 * peers, and all ranks get the same bits. */
static void share_over_tree(xylem_comm *comm)
{
    comm->engine->tuner.model.forced = ALGORITHM_TREE;
    comm->engine->tuner.model.reproducible = false;
}

/* A peer that has left no longer counts, so none leaves until all have looked. */
static xylem_status log_effort(xylem_comm *comm)
{
    xylem_stats stats = {.size = sizeof stats};
    TRY(xylem_comm_stats(comm, &stats));
    log_at(XYLEM_LOG_DEBUG, "rank %d sent %s to %" PRIu64 " peers to time the network", comm->rank,
           phrase_bytes(stats.bytes_sent).text, stats.peers);
    return xylem_barrier(comm, NULL);
}

static xylem_status measure_latency(xylem_comm *comm, uint8_t *memory, double *hop)
{
    double seconds;
    *hop = INFINITY;
    TRY(time_together(comm, shift_round_ring, memory, 1, &seconds)); /* opens the links */
    for (int i = 0; i <= TRIES; i++) {
        TRY(time_together(comm, hop_between_hosts, memory, 1, &seconds));
        *hop = fmin(*hop, seconds / HOPS);
    }
    return XYLEM_OK;
}

static xylem_status measure_rate(xylem_comm *comm, uint8_t *memory, double latency, struct link_cost *cost)
{
    double waiting = latency > LONG_LINK_SECONDS ? HOPS_IN_A_TRANSFER * latency : 0;
    double enough = fmax(long_enough_seconds, HOPS_WORTH_TIMING * waiting), seconds = 0;
    for (size_t bytes = first_bytes; bytes <= last_bytes && seconds < enough; bytes *= 4) {
        cost->bandwidth = 0;
        /* A slow one may only have been interrupted, or have waited for TCP's window to open. */
        for (int i = 0; i < (waiting > 0 ? TRIES : 2) && (i == 0 || seconds >= long_enough_seconds); i++) {
            TRY(time_together(comm, shift_round_ring, memory, bytes, &seconds));
            cost->bandwidth =
                fmax(cost->bandwidth, (double)bytes / fmax(seconds - waiting, seconds / HOPS_WORTH_TIMING));
        }
    }
    return XYLEM_OK;
}

static xylem_status measure(xylem_comm *comm, uint8_t *memory, bool knows_rate, struct link_cost *cost)
{
    double hop, crowding = comm->engine->group.job->crowding;
    share_over_tree(comm);
    TRY(measure_latency(comm, memory, &hop));
    /* Ranks that share a processor took turns, and the model charges for that itself. */
    cost->latency = knows_rate ? fmax(cost->latency, hop / crowding) : hop / crowding;
    if (knows_rate)
        return log_effort(comm);
    cost->overhead = crowding > 1 && cost->latency < LONG_LINK_SECONDS ? cost->latency
                                                                       : fmin(cost->overhead, cost->latency);
    comm->engine->tuner.model.network.latency = cost->latency;
    TRY(measure_rate(comm, memory, cost->latency, cost));
    double bytes = fmin(fmax(cost->bandwidth * survey_seconds, (double)first_bytes), (double)last_bytes);
    TRY(network_survey(comm, memory, (size_t)bytes, cost));
    TRY(measure_burst(comm, memory, hop, cost));
    return log_effort(comm);
}

static bool is_on_one_machine(const struct job *job)
{
    for (size_t i = 1; i < job->host_count; i++)
        if (job->hosts[i].machine != job->hosts[0].machine)
            return false;
    return true;
}

/* Loopback has no length, and with two ranks its rate would change no choice. */
static bool is_worth_timing(const struct job *job, const struct link_cost *cost, bool knows_rate)
{
    if (cost->latency == 0)
        return false; /* no network is used */
    return knows_rate ? !is_on_one_machine(job) : job->settings.size > 2 || job->host_count > 1;
}

/* The channels that are still to come get slots for the link's real length. */
static void fit_routes(struct job *job, double latency)
{
    for (struct route *route = job->routes; route < job->routes + job->route_count; route++)
        if (route->needed && !route->maps && route_is_long(route, latency)) {
            route->latency = latency;
            route_size_slots(route);
        }
}

/* A rate that an adapter reports has no noise in it, so each member is compared with the fastest as it is. */
static void believe_adapters(struct job *job, struct link_cost *cost)
{
    double fastest = 0;
    for (int i = 0; i < job->settings.size; i++)
        if (isfinite(job->members[i].rate))
            fastest = fmax(fastest, job->members[i].rate);
    for (int i = 0; i < job->settings.size; i++)
        job->members[i].slowness = fmax(fastest / job->members[i].rate, 1);
    if (fastest > 0)
        cost->bandwidth = fastest;
}

xylem_status network_find_cost(struct job *job, struct link_cost *cost)
{
    bool trusted = true;
    *cost = (struct link_cost){.bandwidth = INFINITY};
    for (size_t i = 0; i < job->route_count; i++) {
        const struct route *route = &job->routes[i];
        if (route->maps || !route->needed)
            continue;
        struct link_cost link = link_cost_of(route->latency, route->bandwidth, route->rails, route->pins);
        link.rails = route->own_rails;
        trusted &= link.pins && !route->guesses_bandwidth;
        cost->narrowing = fmax(cost->narrowing, route->rails / (double)larger(route->own_rails, 1));
        cost->pins |= link.pins;
        cost->latency = fmax(cost->latency, link.latency);
        cost->overhead = fmax(cost->overhead, link.overhead);
        cost->rails = (unsigned)larger(cost->rails, link.rails);
        cost->bandwidth = fmin(cost->bandwidth, link.bandwidth);
        /* An adapter's links share their device's descriptors, and each link through the kernel is a socket.
         */
        uint64_t sockets = link.pins ? 0 : larger(link.rails, 1) * larger(route->queue_pairs, 1);
        cost->descriptors = (unsigned)larger(cost->descriptors, sockets);
    }
    if (trusted)
        believe_adapters(job, cost);
    if (!is_worth_timing(job, cost, trusted))
        return XYLEM_OK;

    double start = clock_now();
    xylem_comm *comm;
    TRY(comm_create(job, &(struct charter){GROUP_MEASURING, .size = job->settings.size}, *cost, &comm));
    uint8_t *memory = calloc(2, last_bytes);
    xylem_status status = memory ? measure(comm, memory, trusted, cost)
                                 : engine_break(comm->engine, fail_no_memory("timing the network"));
    struct error_text cause = error_copy();
    xylem_comm_destroy(comm);
    free(memory);
    fit_routes(job, cost->latency);
    if (status == XYLEM_OK && job->settings.rank == 0)
        log_at(XYLEM_LOG_INFO, "timing the network took %s", phrase_seconds(clock_now() - start).text);
    return status == XYLEM_OK ? status : fail(status, "start-up, while timing the network: %s", cause.text);
}
