/* The algorithm that the cost model picks for an all-reduce of each size, on hosts like this one. */
#include "info.h"

#include "tuning/model.h"
#include "util/numbers.h"

enum {
    EXAMPLE_HOSTS = 8,
    EXAMPLE_RANKS_ON_A_HOST = 8
};

static const uint64_t smallest_bytes = 8, largest_bytes = 1024 * MIB;

static struct model model_of(const struct findings *findings)
{
    struct model model = {.local = shared_memory_cost,
                          .crowding = 1,
                          .core_cache_bytes = MIB,
                          .forced = (enum algorithm)findings->settings.algorithm,
                          .reproducible = findings->settings.reproducible};
    struct route route = findings->network;
    if (!route.device_count)
        return model;
    route_size_slots(&route);
    model.eager_limit = route.eager_limit;
    model.slots = route.slots;
    model.network = link_cost_of(route.latency, route.bandwidth, route.rails, route.pins);
    return model;
}

static void put_threshold(enum algorithm algorithm, uint64_t bytes)
{
    open_object(NULL);
    put_text("algorithm", algorithm_names[algorithm]);
    put_number("from_bytes", (double)bytes);
    close_object();
}

static void print_by_size(struct model model, int hosts, int per_host)
{
    char line[SETTING_TEXT_BYTES] = "";
    enum algorithm last = ALGORITHM_AUTO;
    model.scale = (struct scale){.ranks = hosts * per_host, .hosts = hosts, .per_host = per_host};
    open_object(NULL);
    put_number("ranks", hosts * per_host);
    put_number("hosts", hosts);
    open_array("algorithms");
    for (uint64_t bytes = smallest_bytes; bytes <= largest_bytes; bytes *= 2) {
        struct call call = {OPERATION_ALLREDUCE, XYLEM_FLOAT32, XYLEM_SUM, .count = bytes / sizeof(float)};
        enum algorithm chosen = model_choose(&model, &call).form->algorithm;
        if (last == ALGORITHM_AUTO)
            text_copy(line, sizeof line, algorithm_names[chosen]);
        else if (chosen != last)
            text_append(line, sizeof line, "; %s from %s", algorithm_names[chosen], phrase_bytes(bytes).text);
        if (chosen != last)
            put_threshold(chosen, bytes);
        last = chosen;
    }
    close_array();
    close_object();
    say("  %2d ranks on %d host%s %s", hosts * per_host, hosts, hosts == 1 ? ": " : "s:", line);
}

static void print_network(const struct link_cost *network)
{
    if (!network->pins)
        say("  a job times this network as it starts, and may then choose otherwise");
    say("  for other jobs: xylem-plan --ranks N --hosts H --latency %gus --overhead %gus --rate %.4gGbit",
        network->latency * 1e6, network->overhead * 1e6, network->bandwidth * 8e-9);
    open_object("network");
    put_truth("timed_at_start", !network->pins);
    put_number("latency_us", network->latency * 1e6);
    put_number("overhead_us", network->overhead * 1e6);
    put_number("gbit_per_s", network->bandwidth * 8e-9);
    close_object();
}

void print_algorithms(const struct findings *findings)
{
    struct model model = model_of(findings);
    bool networked = findings->network.device_count > 0;
    if (networked || findings->shares_memory)
        say("all-reduce, %s:",
            model.forced == ALGORITHM_AUTO ? "by least predicted time" : "with XYLEM_ALGORITHM");
    open_object("allreduce");
    put_truth("forced", model.forced != ALGORITHM_AUTO);
    open_array("jobs");
    if (findings->shares_memory)
        print_by_size(model, 1, EXAMPLE_RANKS_ON_A_HOST);
    if (networked)
        print_by_size(model, EXAMPLE_HOSTS, 1);
    if (networked && findings->shares_memory)
        print_by_size(model, EXAMPLE_HOSTS, EXAMPLE_RANKS_ON_A_HOST);
    close_array();
    if (networked)
        print_network(&model.network);
    else
        put_null("network");
    close_object();
}
