/* Sets the algorithms side by side, as a table or as JSON. */
#include "plan.h"

#include "util/numbers.h"
#include "util/types.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

struct row {
    struct estimate estimate;
    double steps, peers, rank_bytes, link_bytes, uplink_bytes, link_use;
    bool automatic, runs, allowed, fits;
};

static bool is_counted(const struct question *question)
{
    return question->ranks <= MOST_COUNTED_RANKS;
}

static uint64_t buffer_bytes(const struct question *question)
{
    return question->call.count * type_bytes(question->call.type) * shares_in_buffer(question);
}

static struct cost cost_of(const struct question *question, const struct estimate *estimate)
{
    double count = (double)question->call.count;
    if (!is_counted(question))
        return (struct cost){estimate->load.steps,
                             estimate->load.peers,
                             estimate->load.sent * count,
                             estimate->load.host_sent * count,
                             estimate->load.uplink_sent * count,
                             estimate->load.strain * count};
    return count_cost(&question->layout, &question->call, estimate);
}

static const struct form *choice_with(const struct question *question, enum algorithm forced)
{
    struct model model = question->model;
    model.forced = forced;
    return model_choose(&model, &question->call).form;
}

static bool is_allowed(const struct question *question, enum algorithm algorithm)
{
    struct model model = question->model;
    model.forced = algorithm;
    model.descriptor_limit = 0;
    return model_choose(&model, &question->call).form->algorithm == algorithm;
}

static struct row row_for(const struct question *question, const struct form *form)
{
    struct row row = {.estimate = model_estimate(&question->model, form, &question->call),
                      .automatic = choice_with(question, ALGORITHM_AUTO) == form,
                      .runs = choice_with(question, question->model.forced) == form,
                      .allowed = is_allowed(question, form->algorithm)};
    row.fits = model_fit(&question->model, row.estimate.load.peers) == FIT_BUDGET;
    struct cost cost = cost_of(question, &row.estimate);
    double element = (double)type_bytes(question->call.type);
    row.steps = cost.steps;
    row.peers = cost.peers;
    row.rank_bytes = round(cost.busiest_rank * element);
    row.link_bytes = round(cost.busiest_link * element);
    row.uplink_bytes = round(cost.busiest_uplink * element);
    double busy = fmax(round(cost.strain * element) / question->model.network.bandwidth,
                       row.uplink_bytes / model_uplink_bandwidth(&question->model));
    if (busy > 0)
        row.link_use = busy / row.estimate.seconds;
    return row;
}

static bool ring_beats_tree(const struct question *question, uint64_t count)
{
    struct call call = question->call;
    call.count = count;
    return model_estimate(&question->model, &ring_allreduce, &call).seconds <
           model_estimate(&question->model, &tree_allreduce, &call).seconds;
}

/* The size in bytes from which the ring stays ahead, or infinity. Times jump where the slices change, so the
 * two may cross more than once: this walks down from a huge message, 0.1% at a time. */
static double crossover(const struct question *question)
{
    double bytes = INFINITY;
    for (uint64_t count = UINT64_C(1) << 46; count > 0 && ring_beats_tree(question, count);
         count -= divide_up(count, 1024))
        bytes = (double)(count * type_bytes(question->call.type));
    return bytes;
}

static bool has_crossover(const struct question *question)
{
    return question->call.operation == OPERATION_ALLREDUCE && question->ranks > 1;
}

static double slowest_rate(const struct question *question)
{
    return question->model.network.bandwidth / question->layout.worst_slowness;
}

static void print_unevenness(const struct question *question)
{
    if (question->racks > 1)
        printf("%d racks, whose uplinks %s %s\n", question->racks,
               question->model.network.uplink_bandwidth > 0 ? "carry" : "are assumed to carry",
               phrase_rate(model_uplink_bandwidth(&question->model)).text);
    if (question->layout.worst_slowness > 1)
        printf("the slowest host has %s\n", phrase_rate(slowest_rate(question)).text);
}

static struct phrase uplink_cell(const struct question *question, const char *text)
{
    return question->racks > 1 ? phrase(" %15s", text) : (struct phrase){""};
}

static void print_heading(const struct question *question)
{
    const struct link_cost *network = &question->model.network;
    printf("%s of %s (%s) on %d rank%s, ", operations[question->call.operation].name,
           phrase_bytes(buffer_bytes(question)).text, type_name(question->call.type), question->ranks,
           question->ranks == 1 ? "" : "s");
    if (question->hosts == 1)
        puts("on one host");
    else
        printf("%d hosts, %s, %s\n", question->hosts, phrase_seconds(network->latency).text,
               phrase_rate(network->bandwidth).text);
    print_unevenness(question);
    printf("\n%-20s %8s %7s %13s %13s%s %9s %10s\n", "algorithm", "steps", "peers", "busiest rank",
           "busiest link", uplink_cell(question, "busiest uplink").text, "link use", "time");
}

static struct phrase amount(double bytes)
{
    return bytes < 0x1p63 ? phrase_bytes((uint64_t)bytes) : phrase("%.3g B", bytes);
}

static void print_row(const struct question *question, const struct row *row)
{
    bool networked = question->hosts > 1;
    printf("%-20s %8.0f %7.0f %13s %13s%s %9s %10s%s%s%s%s\n", form_name(row->estimate.form).text, row->steps,
           row->peers, amount(row->rank_bytes).text, networked ? amount(row->link_bytes).text : "-",
           uplink_cell(question, amount(row->uplink_bytes).text).text,
           networked ? phrase("%.0f%%", 100 * row->link_use).text : "-",
           phrase_seconds(row->estimate.seconds).text, row->automatic ? "  <- auto" : "",
           row->runs && row->estimate.form->algorithm == question->model.forced ? "  <- forced" : "",
           row->allowed ? "" : "  not in reproducible mode", row->fits ? "" : "  too many peers");
}

static void print_footing(const struct question *question)
{
    printf("\nSteps and bytes %s.\n",
           is_counted(question) ? "are counted from every rank's steps" : "come from closed forms");
    enum algorithm forced = question->model.forced;
    if (forced != ALGORITHM_AUTO && choice_with(question, forced)->algorithm != forced)
        printf("This call cannot use %s, so it falls back to auto.\n", algorithm_names[forced]);
    double peers = model_choose(&question->model, &question->call).load.peers;
    if (model_fit(&question->model, peers) == FIT_NONE)
        printf("This call cannot run: its connections take %.0f descriptors, so raise `ulimit -n`.\n",
               model_descriptors(&question->model, peers));
    if (!has_crossover(question))
        return;
    double bytes = crossover(question);
    if (isinf(bytes))
        puts("Ring never overtakes tree.");
    else if (bytes == (double)type_bytes(question->call.type))
        puts("Ring is ahead of tree at every size.");
    else
        printf("Ring overtakes tree at %s.\n", amount(bytes).text);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* Every string here is one of the library's own names, so none needs escaping. */
static void print_json_heading(const struct question *question)
{
    const struct model *model = &question->model;
    printf("{\n  \"collective\": \"%s\", \"type\": \"%s\", \"bytes\": %" PRIu64 ", \"count\": %" PRIu64 ",\n",
           operations[question->call.operation].name, type_name(question->call.type), buffer_bytes(question),
           question->call.count);
    printf(
        "  \"ranks\": %d, \"hosts\": %d, \"ranks_per_core\": %.9g, \"reproducible\": %s, \"counted\": %s,\n",
        question->ranks, question->hosts, model->crowding, truth(model->reproducible),
        truth(is_counted(question)));
    printf("  \"latency_seconds\": %.9g, \"overhead_seconds\": %.9g, \"bytes_per_second\": %.9g,\n",
           model->network.latency, model->network.overhead, model->network.bandwidth);
    printf("  \"burst_bytes_per_second\": %.9g,\n",
           fmax(model->network.burst_bandwidth, model->network.bandwidth));
    double uplink = model_uplink_bandwidth(model);
    printf("  \"racks\": %d, \"uplink_bytes_per_second\": %s, \"slowest_bytes_per_second\": %.9g,\n",
           question->racks, isfinite(uplink) ? phrase("%.9g", uplink).text : "null", slowest_rate(question));
    printf("  \"descriptors\": %s,\n",
           model->descriptor_limit ? phrase("%" PRIu64, model->descriptor_limit).text : "null");
    double bytes = has_crossover(question) ? crossover(question) : INFINITY;
    printf("  \"ring_overtakes_tree_bytes\": %s,\n  \"algorithms\": [",
           isinf(bytes) ? "null" : phrase("%.0f", bytes).text);
}

static void print_json_row(const struct row *row, bool first)
{
    const struct estimate *estimate = &row->estimate;
    printf("%s\n    {\"name\": \"%s\", \"algorithm\": \"%s\", \"steps\": %.0f, \"slices\": %" PRIu64
           ", \"busiest_rank_bytes\": %.0f, \"busiest_link_bytes\": %.0f, "
           "\"busiest_uplink_bytes\": %.0f, \"link_use\": %.9g, \"seconds\": %.9g, "
           "\"auto\": %s, \"runs\": %s, \"allowed\": %s, \"peers\": %.0f, \"fits\": %s}",
           first ? "" : ",", form_name(estimate->form).text, algorithm_names[estimate->form->algorithm],
           row->steps, estimate->plan.slices, row->rank_bytes, row->link_bytes, row->uplink_bytes,
           row->link_use, estimate->seconds, truth(row->automatic), truth(row->runs), truth(row->allowed),
           row->peers, truth(row->fits));
}

static bool is_listed(const struct question *question, const struct form *form)
{
    return form->operation == operations[question->call.operation].runs_as &&
           (!form->last_resort || question->model.descriptor_limit);
}

void print_comparison(const struct question *question)
{
    bool json = question->output == OUTPUT_JSON;
    (json ? print_json_heading : print_heading)(question);
    int printed = 0;
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++)
        for (const struct form *const *form = forms; *form; form++) {
            if ((*form)->algorithm != algorithm || !is_listed(question, *form))
                continue;
            struct row row = row_for(question, *form);
            if (json)
                print_json_row(&row, printed++ == 0);
            else
                print_row(question, &row);
        }
    if (json)
        puts("\n  ]\n}");
    else
        print_footing(question);
}
