/* Counts what every rank, host's link and uplink moves in a whole call. */
#include "plan.h"

#include "util/numbers.h"

#include <math.h>
#include <stdlib.h>

struct traffic {
    double sent, received;
};

struct tally {
    const struct call *call;
    const struct plan *plan;
    struct layout layout;
    struct traffic *ranks, *links, *uplinks;
    bool *talk; /* by rank, and then by peer */
};

static void add_traffic(struct traffic *traffic, int from, int to, double count)
{
    traffic[from].sent += from != to ? count : 0;
    traffic[to].received += from != to ? count : 0;
}

/* Adds a slice that stands for `times` like it. */
static void add_slice(struct tally *tally, uint64_t slice, uint64_t times)
{
    struct layout *layout = &tally->layout;
    struct schedule s = {0};
    for (layout->rank = 0; layout->rank < layout->size; layout->rank++) {
        generate_or_exit(&s, layout, tally->call, tally->plan, slice);
        for (const struct step *step = s.steps; step < s.steps + s.step_count; step++) {
            if (step->kind != STEP_SEND)
                continue;
            double count = (double)step->span.count * (double)times;
            int from = layout->host_of[layout->rank], to = layout->host_of[step->peer];
            tally->talk[layout->rank * layout->size + step->peer] = true;
            tally->talk[step->peer * layout->size + layout->rank] = true;
            add_traffic(tally->ranks, layout->rank, step->peer, count);
            add_traffic(tally->links, from, to, count);
            add_traffic(tally->uplinks, layout->rack_of[from], layout->rack_of[to], count);
        }
    }
    schedule_destroy(&s);
}

static uint32_t slice_length(const struct tally *tally, uint64_t slice)
{
    return message(&(struct schedule){.call = tally->call, .plan = tally->plan, .slice = slice}, BUFFER_IN)
        .count;
}

/* The first slice that is shorter than this one. None is longer than the one before it. */
static uint64_t end_of_equals(const struct tally *tally, uint64_t first)
{
    uint64_t equal = first, end = tally->plan->slices;
    while (equal + 1 < end) {
        uint64_t middle = equal + (end - equal) / 2;
        *(slice_length(tally, middle) == slice_length(tally, first) ? &equal : &end) = middle;
    }
    return end;
}

static double busiest(const struct traffic *traffic, int count)
{
    double most = 0;
    for (int i = 0; i < count; i++)
        most = fmax(most, fmax(traffic[i].sent, traffic[i].received));
    return most;
}

static double most_peers(const bool *talk, int ranks)
{
    double most = 0;
    for (int rank = 0; rank < ranks; rank++) {
        int peers = 0;
        for (int peer = 0; peer < ranks; peer++)
            peers += talk[rank * ranks + peer];
        most = fmax(most, peers);
    }
    return most;
}

struct cost count_cost(const struct layout *layout, const struct call *call, const struct estimate *estimate)
{
    const struct plan *plan = &estimate->plan;
    struct tally tally = {call,
                          plan,
                          *layout,
                          allocate((size_t)layout->size, sizeof(struct traffic)),
                          allocate((size_t)layout->hosts, sizeof(struct traffic)),
                          allocate((size_t)layout->racks, sizeof(struct traffic)),
                          allocate((size_t)layout->size * (size_t)layout->size, sizeof(bool))};
    /* Slices have at most three lengths, and a form repeats itself with this period. */
    uint64_t period = larger(estimate->form->slice_multiple, 1);
    for (uint64_t first = 0, end; first < plan->slices; first = end) {
        end = end_of_equals(&tally, first);
        for (uint64_t slice = first; slice < smaller(first + period, end); slice++)
            add_slice(&tally, slice, divide_up(end - slice, period));
    }
    struct cost cost = {.peers = most_peers(tally.talk, layout->size),
                        .busiest_rank = busiest(tally.ranks, layout->size),
                        .busiest_link = busiest(tally.links, layout->hosts),
                        .busiest_uplink = busiest(tally.uplinks, layout->racks)};
    for (int host = 0; host < layout->hosts; host++)
        cost.strain = fmax(cost.strain, busiest(&tally.links[host], 1) * layout->slowness[host]);
    for (uint64_t slice = 0; slice < period; slice++)
        cost.steps = fmax(cost.steps, count_steps(layout, call, plan->generate, period, slice));
    free(tally.talk);
    free(tally.ranks);
    free(tally.links);
    free(tally.uplinks);
    return cost;
}
