/* What the links of a model cost. */
#include "tuning/model.h"

#include "util/numbers.h"

#include <math.h>

const struct link_cost shared_memory_cost = {
    .latency = 0.15e-6, .overhead = 0.1e-6, .bandwidth = 10e9, .descriptors = 1};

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

const struct link_cost *model_slowest_link(const struct model *model)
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
