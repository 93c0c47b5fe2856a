/* Predicts the time of a call by each algorithm, and picks the quickest. */
#include "tuning/model.h"

#include "reduce/float_mode.h"
#include "tuning/slicing.h"
#include "util/numbers.h"
#include "util/types.h"

#include <math.h>

enum {
    CONTACT_DESCRIPTORS = 2, /* for the control connections over which a peer's links are set up */
    /* Links are never closed, and each communicator has its own. A call that keeps to one part in four leaves
     * half of the limit to the program, and the rest to other communicators. */
    PARTS_OF_LIMIT = 4
};

/* What it costs to hand a processor from one rank to another. */
static const double switch_seconds = 1.5e-6;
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
    const struct link_cost *link = model_slowest_link(model);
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
    /* A rank with a core to itself also pays to read its own operand, once that has outgrown the cache. */
    if (!networked && model->crowding <= 1 && bytes > (double)model->core_cache_bytes)
        touched += load->reduced;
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
    estimate.plan = slicing_plan(model, form, &estimate.load, call);
    estimate.seconds = predict(model, &estimate.load, &estimate.plan,
                               (double)call->count * slicing_element_bytes(estimate.plan.widens, call));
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
    return !call_averages_float16(call) || model->scale.ranks <= MOST_EXACT_HALVES ||
           form_keeps_partials(form);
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
