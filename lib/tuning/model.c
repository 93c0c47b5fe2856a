/* Cuts a call into slices for each algorithm, predicts its time, and picks the quickest. */
#include "tuning/model.h"

#include "reduce/float_mode.h"
#include "util/numbers.h"
#include "util/types.h"

#include <math.h>

enum {
    USUAL_LANES = 4,
    MOST_LANES = 16,
    CONTACT_DESCRIPTORS = 2, /* for the control connections over which a peer's links are set up */
    /* Links are never closed, and each communicator has its own. A call that keeps to one part in four leaves
     * half of the limit to the program, and the rest to other communicators. */
    PARTS_OF_LIMIT = 4,
    MOST_EXACT_HALVES = 8192 /* so many equal float16 values add up exactly in float32 */
};

const struct link_cost shared_memory_cost = {
    .latency = 0.15e-6, .overhead = 0.1e-6, .bandwidth = 10e9, .descriptors = 1};

static const double smallest_chunk = 4 * KIB;
static const double longest_slice = 0x1p31; /* elements, which a span counts in 32 bits */
/* Two lanes of this fill 400 Gbit/s at 10 us. */
static const double network_chunk = 256 * KIB;
/* The lanes' chunks together. A ring's lane holds up to four blocks, so a ring pins at most 3 MiB of them. */
static const uint64_t pinned_window = 768 * KIB;
/* On a slow link, the clear-to-send for the next chunk queues behind this one, so none may take longer. */
static const double chunk_seconds = 2e-3;
/* What it costs to hand a processor from one rank to another. */
static const double switch_seconds = 1.5e-6;
/* Of an uplink of unknown rate. Too high a guess costs little, since forms that cross seldom are quick. */
static const double assumed_oversubscription = 4;

/* Through the kernel nearly all of a message's time is processor time; through an adapter, little of it. */
struct link_cost link_cost_of(double latency, double bandwidth, unsigned rails, bool pins)
{
    return (struct link_cost){.latency = latency,
                              .overhead = pins ? latency / 4 : latency,
                              .bandwidth = bandwidth * (double)larger(rails, 1),
                              .pins = pins,
                              .rails = rails};
}

static const struct link_cost *slowest_link(const struct model *model)
{
    return model->scale.hosts > 1 ? &model->network : &model->local;
}

double model_uplink_bandwidth(const struct model *model)
{
    const struct scale *scale = &model->scale;
    if (scale->racks <= 1)
        return INFINITY;
    if (model->network.uplink_bandwidth > 0)
        return model->network.uplink_bandwidth;
    return model->network.bandwidth * fmax(scale->hosts / scale->racks / assumed_oversubscription, 1);
}

static double chunk_for_network(const struct model *model)
{
    const struct link_cost *link = &model->network;
    double thinnest = fmin(link->bandwidth / fmax(model->scale.slowness, 1), model_uplink_bandwidth(model));
    /* Through the kernel a message costs so much that larger chunks pay. Each takes a CTS and an
     * acknowledgement. */
    double worth_its_message = link->pins ? 0 : 60 * link->overhead * link->bandwidth;
    return fmin(fmin(fmax(worth_its_message, network_chunk), 2 * network_chunk), thinnest * chunk_seconds);
}

static double largest_chunk(const struct model *model, const struct load *load)
{
    /* On one host, a chunk's source, its staged copy and its result should all stay in a core's own cache. */
    double chunk = model->scale.hosts > 1 ? chunk_for_network(model)
                                          : fmin((double)model->core_cache_bytes / 4, network_chunk);
    return fmax(chunk * 2 / load->fan, smallest_chunk);
}

static bool averages_float16(const struct call *call)
{
    return operations[call->operation].reduces && call->type == XYLEM_FLOAT16 && call->op == XYLEM_AVG;
}

/* A partial sum may overflow float16 though the average does not, and a scaled one would lose small values.
 * Two ranks have no partial sums. */
static bool widens(const struct model *model, const struct form *form, const struct call *call)
{
    return averages_float16(call) && form_keeps_partials(form) && model->scale.ranks > 2;
}

static double element_bytes(bool widened, const struct call *call)
{
    return (double)type_bytes(widened ? XYLEM_FLOAT32 : call->type);
}

/* A plan that widens keeps up to a whole slice in scratch memory, and a hierarchical slice is the longest. */
static double shrinkage_when_widened(const struct form *form)
{
    return form->algorithm == ALGORITHM_HIERARCHICAL ? 4 : 2;
}

/* In elements. A slice takes as much from every rank's share. */
static double longest_chunk(const struct model *model, const struct call *call)
{
    enum operation operation = operations[call->operation].runs_as;
    if (!call->on_gpu || operation >= OPERATION_SEND)
        return longest_slice;
    bool has_shares =
        operation != OPERATION_ALLREDUCE && operation != OPERATION_REDUCE && operation != OPERATION_BROADCAST;
    return fmax(
        floor(GPU_SLICE_BYTES / (double)type_bytes(call->type) / (has_shares ? model->scale.ranks : 1)), 1);
}

static struct plan cut_into_slices(const struct model *model, const struct form *form,
                                   const struct load *load, const struct call *call)
{
    const struct link_cost *link = slowest_link(model);
    bool widened = widens(model, form, call);
    double element = element_bytes(widened, call), bytes = (double)call->count * element;
    double chunk = largest_chunk(model, load) / (widened ? shrinkage_when_widened(form) : 1), limit = chunk;
    if (load->fill > 0) {
        /* More slices fill a pipeline sooner, and each costs its messages: this is where the two balance. */
        double slice_seconds = load->messages * link->overhead * model->crowding;
        double balanced = sqrt(bytes * slice_seconds * link->bandwidth / load->fill) / load->pieces;
        chunk = fmax(fmin(chunk, balanced), smallest_chunk);
    }
    struct plan plan = {.generate = model->scale.ranks > 1 ? form->generate : run_alone,
                        .chunk =
                            (uint64_t)fmin(ceil(chunk * load->pieces / element), longest_chunk(model, call)),
                        .widens = widened};
    plan.slices = round_up(larger(divide_up(call->count, plan.chunk), 1), larger(form->slice_multiple, 1));
    double deep = load->fill > 0 ? fmin(2 * load->steps, USUAL_LANES * limit / chunk) : 0;
    double usual = chunk > network_chunk ? USUAL_LANES / 2.0 : USUAL_LANES;
    plan.lanes = (unsigned)fmin(fmax(deep, usual), MOST_LANES);
    if (link->pins)
        plan.lanes = (unsigned)smaller(plan.lanes, pinned_window >> log2_up((uint64_t)chunk));
    /* A chunk travels on one adapter. */
    plan.lanes =
        (unsigned)smaller(plan.lanes * larger(link->rails, 1), larger(MOST_LANES, 2 * (uint64_t)link->rails));
    return plan;
}

/* What would keep an ordinary host's link busy for as long as the form keeps any link or uplink. */
static double worst_strain(const struct model *model, const struct load *load)
{
    double by_one_rank = model->network.narrowing > 1 ? load->rank_sent * model->network.narrowing : 0;
    return fmax(fmax(load->strain, by_one_rank),
                load->uplink_sent * model->network.bandwidth / model_uplink_bandwidth(model));
}

static double predict(const struct model *model, const struct load *load, const struct plan *plan,
                      double bytes)
{
    const struct link_cost *link = slowest_link(model);
    bool networked = model->scale.hosts > 1;
    double slices = (double)plan->slices;
    bool cleared = networked && bytes / slices / load->pieces > (double)model->eager_limit;
    double overhead = link->overhead * (cleared ? 2 : 1);

    /* Where ranks share a processor, each hop also waits for its receiver's turn. */
    double turn = model->crowding > 1 ? switch_seconds * model->crowding : 0;
    double path = (load->network_steps + cleared) * model->network.latency +
                  (load->steps - load->network_steps) * model->local.latency + load->steps * turn;
    double staying = load->local_messages / fmax(load->messages, 1);
    double handling = fmax(slices * load->messages - load->steps, 0) *
                      ((1 - staying) * overhead + staying * model->local.overhead);
    double fill = load->fill / slices;
    /* An adapter moves what crosses the network; on a host, the receiver's processor reads it. */
    double touched = load->packed + (model->scale.per_host > 1 ? load->sent + fill : load->reduced);
    double busiest = path + handling + bytes * touched / model->local.bandwidth;

    /* Ranks that share a processor wait for each other's work too. Between them a network's latency is
     * part of that work, so of the path only the turns are left. */
    double mean = slices * load->mean_messages * overhead +
                  bytes * (load->mean_sent + load->packed) / model->local.bandwidth;
    double all = model->crowding > 1 ? model->crowding * mean + (networked ? load->steps * turn : path) : 0;

    if (!networked)
        return fmax(busiest, all);
    double strain = worst_strain(model, load);
    double alone =
        fmax(busiest, all) + bytes * (strain + fill) / fmax(link->burst_bandwidth, link->bandwidth);
    return fmax(alone, bytes * strain / link->bandwidth);
}

struct estimate model_estimate(const struct model *model, const struct form *form, const struct call *call)
{
    struct estimate estimate = {.form = form, .load = form_load(form, model->scale)};
    estimate.plan = cut_into_slices(model, form, &estimate.load, call);
    estimate.seconds = predict(model, &estimate.load, &estimate.plan,
                               (double)call->count * element_bytes(estimate.plan.widens, call));
    return estimate;
}

double model_descriptors(const struct model *model, double peers)
{
    double local = model->local.descriptors, remote = model->scale.hosts > 1 ? model->network.descriptors : 0;
    return peers * (CONTACT_DESCRIPTORS + remote) +
           fmin(peers, model->scale.per_host - 1) * fmax(local - remote, 0);
}

double model_limit_for(const struct model *model, double peers)
{
    return PARTS_OF_LIMIT * model_descriptors(model, peers);
}

enum fit model_fit(const struct model *model, double peers)
{
    double limit = model->descriptor_limit ? (double)model->descriptor_limit : INFINITY;
    if (model_limit_for(model, peers) <= limit)
        return FIT_BUDGET;
    return model_descriptors(model, peers) <= limit ? FIT_LIMIT : FIT_NONE;
}

/* Minimum and maximum are exact, and integers wrap alike in any order. */
static bool order_matters(const struct call *call)
{
    return operations[call->operation].reduces && type_is_float(call->type) && call->op != XYLEM_MIN &&
           call->op != XYLEM_MAX;
}

static bool is_allowed(const struct model *model, const struct form *form, const struct call *call)
{
    if (form->operation != operations[call->operation].runs_as)
        return false;
    if (model->reproducible && order_matters(call))
        return form->in_rank_order;
    /* Only a plan that widens keeps rounding from carrying a huge job's average past the largest float16. */
    return !averages_float16(call) || model->scale.ranks <= MOST_EXACT_HALVES || form_keeps_partials(form);
}

static bool is_better(const struct model *model, const struct estimate *a, const struct estimate *b)
{
    if (!b->plan.generate)
        return true;
    bool both_fit = model_fit(model, fmax(a->load.peers, b->load.peers)) == FIT_BUDGET;
    if (!both_fit && a->load.peers != b->load.peers)
        return a->load.peers < b->load.peers;
    if (a->form->last_resort != b->form->last_resort)
        return b->form->last_resort;
    return a->seconds < b->seconds;
}

static bool is_forced(const struct model *model, const struct estimate *estimate)
{
    return estimate->form->algorithm == model->forced && !estimate->form->last_resort &&
           model_fit(model, estimate->load.peers) != FIT_NONE;
}

/* Never inlined, so that none of its arithmetic moves outside its caller's floating-point mode. */
__attribute__((noinline)) struct estimate model_choose(const struct model *model, const struct call *call)
{
    struct estimate best = {.form = forms[0], .seconds = INFINITY}, forced = {.seconds = INFINITY};
    for (const struct form *const *form = forms; *form; form++) {
        if (!is_allowed(model, *form, call))
            continue;
        struct estimate estimate = model_estimate(model, *form, call);
        if (is_better(model, &estimate, &best))
            best = estimate;
        if (is_forced(model, &estimate) && is_better(model, &estimate, &forced))
            forced = estimate;
    }
    return forced.form ? forced : best;
}

const struct choice *tuner_choose(struct tuner *tuner, const struct call *call)
{
    uint32_t kind =
        1 + (((uint32_t)call->operation * TYPE_COUNT + call->type) * OP_COUNT + call->op) * 2 + call->on_gpu;
    const uint64_t scrambler = UINT64_C(0x9e3779b97f4a7c15);
    struct choice *choice =
        &tuner->choices[((call->count + kind) * scrambler >> 32) % LENGTH_OF(tuner->choices)];
    if (choice->kind != kind || choice->count != call->count) {
        /* A rank that rounded differently could choose differently, and never meet the others. */
        float_mode callers;
        float_mode_enter(&callers);
        struct estimate best = model_choose(&tuner->model, call);
        float_mode_leave(&callers);
        *choice = (struct choice){call->count, kind, best.form->algorithm, best.plan};
    }
    return choice;
}
