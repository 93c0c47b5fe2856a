/* Cuts a call into slices, and decides how many are under way at once. */
#include "tuning/slicing.h"

#include "util/numbers.h"
#include "util/types.h"

#include <math.h>

enum {
    USUAL_LANES = 4,
    MOST_LANES = 16,
    USUAL_SLOTS = 16,
    RESERVED_SLOTS = 4, /* for acknowledgements, and for the next call */
    /* In latencies. A lane's turn takes three: the CTS goes out, the data comes in, and its sender hears of
     * that. */
    TIGHT_WINDOW = 4,
    PACED_WINDOW = 12,  /* its grants stay ahead of the data that the channel lets out */
    KERNEL_WINDOW = 16, /* a CTS waits behind all that the kernel holds, so the link idles once in a window */
    /* A ring's lane holds up to four blocks, so one communicator keeps to about a sixteenth of the limit. */
    PINNED_FOR_A_WINDOW = 64,
};

static const double smallest_chunk = 4 * KIB;
static const double longest_slice = 0x1p31; /* elements, which a span counts in 32 bits */
/* Large enough to hide what a transfer costs the processor, and small enough to stay in a core's cache. */
static const double network_chunk = 256 * KIB;
static const double longest_network_chunk = 4 * MIB;
/* The lanes' chunks together on each adapter, unless the link holds more. */
static const uint64_t least_pinned_window = 768 * KIB;
/* About what one core reduces, in bytes a second. A wider window would only take more scratch memory. */
static const double reducing_bandwidth = 18e9;
/* On a slow link, the clear-to-send for the next chunk queues behind this one, so none may take longer. */
static const double chunk_seconds = 2e-3;

static double chunk_for_network(const struct model *model)
{
    const struct link_cost *link = &model->network;
    double thinnest = fmin(link->bandwidth / fmax(model->scale.slowness, 1), model_uplink_bandwidth(model));
    /* Through the kernel a message costs so much that larger chunks pay. Each takes a CTS and an
     * acknowledgement. */
    double worth_its_message = link->pins ? 0 : 60 * link->overhead * link->bandwidth;
    return fmin(fmin(fmax(worth_its_message, network_chunk), 2 * network_chunk), thinnest * chunk_seconds);
}

bool call_averages_float16(const struct call *call)
{
    return operations[call->operation].reduces && call->type == XYLEM_FLOAT16 && call->op == XYLEM_AVG;
}

/* A partial sum may overflow float16 though the average does not, and a scaled one would lose small values.
 * Two ranks have no partial sums. */
static bool widens(const struct model *model, const struct form *form, const struct call *call)
{
    return call_averages_float16(call) && form_keeps_partials(form) && model->scale.ranks > 2;
}

double slicing_element_bytes(bool widened, const struct call *call)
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

/* The bytes that must be under way to keep the network busy. */
static double window_for(const struct model *model, const struct call *call)
{
    const struct link_cost *link = &model->network;
    if (model->scale.hosts <= 1)
        return 0;
    if (!link->pins)
        return KERNEL_WINDOW * link->latency * link->bandwidth;
    double window = operations[call->operation].reduces
                        ? TIGHT_WINDOW * link->latency * fmin(link->bandwidth, reducing_bandwidth)
                        : PACED_WINDOW * link->latency * link->bandwidth;
    if (!model->lock_limit)
        return window;
    /* Every adapter pins all of it. */
    return fmin(window, (double)model->lock_limit / PINNED_FOR_A_WINDOW / (double)larger(link->rails, 1));
}

static unsigned free_slots(const struct model *model)
{
    return (model->slots ? model->slots : USUAL_SLOTS) - RESERVED_SLOTS;
}

/* Each chunk takes a slot for its CTS and one for its data, so past that many lanes the chunks have to grow.
 */
static double widen_chunk(const struct model *model, const struct call *call, double chunk, double bytes)
{
    double wanted = fmin(window_for(model, call), bytes) / (free_slots(model) / 2.0);
    return fmax(chunk, fmin(wanted, longest_network_chunk));
}

static double largest_chunk(const struct model *model, const struct load *load, const struct call *call,
                            double bytes)
{
    /* On one host, a chunk's source, its staged copy and its result should all stay in a core's own cache. */
    double chunk = model->scale.hosts > 1 ? widen_chunk(model, call, chunk_for_network(model),
                                                        bytes / load->pieces * load->fan / 2)
                                          : fmin((double)model->core_cache_bytes / 4, network_chunk);
    return fmax(chunk * 2 / load->fan, smallest_chunk);
}

/* Where a trip costs more than the messages do, a call that fits the slots goes out at once, with no CTS. */
static bool fits_slots(const struct model *model, const struct load *load, double bytes)
{
    double messages = ceil(bytes / load->pieces / (double)larger(model->eager_limit, 1));
    return model->scale.hosts > 1 && model->eager_limit && messages > 1 &&
           messages <= fmin(free_slots(model), MOST_LANES) &&
           2 * messages * load->messages * model->network.overhead * model->crowding <
               model->network.latency / 4;
}

static unsigned count_lanes(const struct model *model, const struct load *load, const struct call *call,
                            double chunk, double limit)
{
    const struct link_cost *link = model_slowest_link(model);
    double deep = load->fill > 0 ? fmin(2 * load->steps, USUAL_LANES * limit / chunk) : 0;
    double usual = chunk > network_chunk ? USUAL_LANES / 2.0 : USUAL_LANES;
    uint64_t lanes = (uint64_t)fmin(fmax(deep, usual), MOST_LANES), rails = larger(link->rails, 1);
    if (link->pins)
        lanes = smaller(lanes, larger(least_pinned_window >> log2_up((uint64_t)chunk), 1));
    /* A chunk travels on one adapter. */
    lanes = smaller(lanes * rails, larger(MOST_LANES, 2 * rails));
    double window = window_for(model, call);
    if (link->pins && window <= (double)least_pinned_window)
        return (unsigned)lanes;
    double to_fill = window / chunk / fmax(load->fan / 2, 1);
    double most = chunk > (double)model->eager_limit ? free_slots(model) / 2.0 : MOST_LANES;
    return (unsigned)larger(lanes, (uint64_t)lround(fmin(to_fill, most)));
}

struct plan slicing_plan(const struct model *model, const struct form *form, const struct load *load,
                         const struct call *call)
{
    const struct link_cost *link = model_slowest_link(model);
    bool widened = widens(model, form, call);
    double element = slicing_element_bytes(widened, call), bytes = (double)call->count * element;
    /* Each rank of a pairwise call has a count of its own, and yet both ends must cut a share alike. */
    double agreed_bytes = operations[call->operation].pairwise ? INFINITY : bytes;
    double limit =
        largest_chunk(model, load, call, agreed_bytes) / (widened ? shrinkage_when_widened(form) : 1);
    double chunk = fits_slots(model, load, agreed_bytes) ? (double)model->eager_limit : limit;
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
    plan.lanes = count_lanes(model, load, call, chunk, limit);
    double fill_two_slots = fmin(2 * (double)model->eager_limit / fmax(bytes, 1), MOST_BUNDLED_CALLS);
    plan.bundles = model->scale.hosts > 1 && call->operation != OPERATION_SEND &&
                   call->operation != OPERATION_RECV && plan.slices == 1 && fill_two_slots > plan.lanes;
    if (plan.bundles)
        plan.lanes = (unsigned)fill_two_slots;
    return plan;
}
