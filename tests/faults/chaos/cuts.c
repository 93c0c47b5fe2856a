/* The harms that strike the network between hosts, and what each may cost. */
#include "director.h"

enum {
    MOST_RESETS = 3,
    MOST_PAIRS = MOST_RANKS * MOST_RANKS
};

/* The library's limits: a shrink's patience with a silent rank, and the time that control takes to redial. */
static const double silence_seconds = 3, redial_seconds = 1, longest_redial_seconds = 4;
static const double return_seconds = 3; /* within which a mended link is usually back */
static const double slack_seconds = 0.5, most_seconds_between_resets = 0.05;

/* Returns the present ranks of one host, at random. */
static unsigned draw_host(struct director *director, unsigned ranks)
{
    const struct network *network = &director->script->network;
    return network->ranks_of_host[network_host_of(network, draw_rank(director, ranks))] & ranks;
}

static bool is_quorum(const struct director *director, unsigned ranks)
{
    unsigned all = present(director);
    int lead = 2 * __builtin_popcount(ranks) - __builtin_popcount(all);
    return lead > 0 || (lead == 0 && ranks & all & -all);
}

/* Lists the pairs of hosts that the rest of the job can do without, whichever of their ranks a shrink picks.
 */
static int list_pairs(const struct director *director, struct cut *pairs)
{
    const struct network *network = &director->script->network;
    unsigned all = present(director);
    int count = 0;
    for (int from = 0; from < network->hosts; from++) {
        for (int to = 0; to < network->hosts; to++) {
            struct cut cut = {.from = network->ranks_of_host[from] & all,
                              .to = network->ranks_of_host[to] & all};
            if (from != to && cut.from && cut.to && (cut.from | cut.to) != all &&
                is_quorum(director, all & ~cut.from) && is_quorum(director, all & ~cut.to))
                pairs[count++] = cut;
        }
    }
    return count;
}

bool suits_network(const struct director *director, enum harm harm)
{
    const struct network *network = &director->script->network;
    struct cut pairs[MOST_PAIRS];
    int hosts = 0;
    for (int host = 0; host < network->hosts; host++)
        hosts += (network->ranks_of_host[host] & present(director)) != 0;
    if (harm == HARM_DEAD_CABLE && network->cables == 1)
        return false;
    return harm == HARM_CUT_PAIR ? list_pairs(director, pairs) > 0 : hosts > 1;
}

/* A link that is broken or has backed off shows only when it is used, and must not be blamed on the next
 * round. A lap uses the whole job's communicator, and replaces every group. */
static bool settle_for_a_lap(struct director *director)
{
    return settle(director, STEPS_IN_A_LAP);
}

static bool reset(struct director *director, enum harm harm)
{
    director->allowed.may_fail = harm == HARM_RESET_ALL; /* since a link that never worked is not replaced */
    director->script->links_may_break = harm == HARM_RESET_ALL;
    const struct network *network = &director->script->network;
    int connections = 0;
    for (unsigned done = 0, resets = 1 + draw(director, MOST_RESETS); done < resets; done++) {
        unsigned ranks = draw(director, 2) ? draw_host(director, present(director)) : present(director);
        remember(director, " [ranks %#x]", ranks);
        connections += network_reset(network, ranks, harm == HARM_RESET_CONTROL);
        sleep_for(draw_seconds(director, most_seconds_between_resets));
    }
    if (connections == 0)
        return job_fail(director->job, "ss found no connection to reset");
    director->tally->connections_reset += connections;
    rest(director, redial_seconds);
    return settle_for_a_lap(director);
}

static struct cut draw_partition(struct director *director)
{
    unsigned all = present(director), side = draw_host(director, all);
    while (draw(director, 2)) {
        unsigned larger = side | draw_host(director, all & ~side);
        side = larger == all ? side : larger;
    }
    unsigned from = draw(director, 2) ? side : all & ~side;
    return (struct cut){.from = from, .to = all & ~from};
}

static struct cut draw_cut(struct director *director, enum harm harm)
{
    struct cut pairs[MOST_PAIRS];
    int count = list_pairs(director, pairs);
    bool is_pair = harm == HARM_CUT_PAIR || (harm == HARM_ONE_WAY && count > 0 && draw(director, 2));
    struct cut cut = is_pair ? pairs[draw(director, count)] : draw_partition(director);
    cut.is_one_way = harm == HARM_ONE_WAY;
    cut.resets = harm == HARM_RESETTING_PARTITION;
    remember(director, " [from %#x to %#x]", cut.from, cut.to);
    return cut;
}

static bool is_partition(const struct director *director, struct cut cut)
{
    return (cut.from | cut.to) == present(director);
}

/* A partition may cost the side with no quorum, and a pair may cost either host. */
static unsigned ranks_at_risk(const struct director *director, struct cut cut)
{
    if (!is_partition(director, cut))
        return cut.from | cut.to;
    return is_quorum(director, cut.from) ? cut.to : cut.from;
}

static bool spans(const struct director *director, struct cut cut)
{
    return cut.from & present(director) && cut.to & present(director);
}

static bool cut_for_a_while(struct director *director, struct cut cut)
{
    int timeout = director->setting.timeout_seconds;
    double seconds = draw_seconds(director, 2.2 * timeout + silence_seconds);
    remember(director, " for %.2f s", seconds);
    director->script->links_may_break = true;
    unsigned at_risk = ranks_at_risk(director, cut);
    double start = seconds_now();
    network_cut(&director->script->network, cut);
    rest(director, seconds);
    network_heal();
    /* On a busy machine, the commands add to the time. */
    seconds = seconds_now() - start;
    ++*(seconds < timeout ? &director->tally->cuts_healed_early : &director->tally->cuts_healed_late);

    /* TCP doubles its wait before each new try, so it may stay quiet for as long again as the cut lasted. */
    double outage = 2 * seconds + redial_seconds + slack_seconds;
    director->allowed.may_fail = cut.resets || outage > timeout;
    director->allowed.excused = outage > silence_seconds ? at_risk : 0;
    double recovery = redial_seconds + seconds;
    rest(director, recovery < longest_redial_seconds ? recovery : longest_redial_seconds);
    return settle_for_a_lap(director);
}

static bool partition_until_dropped(struct director *director, struct cut cut)
{
    unsigned losers = ranks_at_risk(director, cut);
    director->allowed.culprits = losers;
    director->gone |= losers;
    /* The losers must find out by themselves, or else from the others once the network is whole again. */
    if (!settle(director, 0) || (draw(director, 2) && !await_dropped(director, losers)))
        return false;
    network_heal();
    return await_dropped(director, losers);
}

static bool cut_pair_until_dropped(struct director *director, struct cut cut)
{
    director->allowed.excused = cut.from | cut.to;
    for (double deadline = seconds_now() + hang_seconds; spans(director, cut);) {
        if (!settle(director, 1))
            return false;
        if (seconds_now() > deadline)
            return job_fail(director->job, "the ranks work on as if the hosts could reach each other");
    }
    network_heal();
    if (!((cut.from | cut.to) & present(director)))
        return job_fail(director->job, "HEALTHY RANK DROPPED: both hosts were left out, where one would do");
    return true;
}

static bool cut_until_dropped(struct director *director, struct cut cut)
{
    remember(director, " that lasts");
    director->tally->lasting_cuts++;
    director->allowed.may_fail = true;
    director->script->links_may_break = true;
    network_cut(&director->script->network, cut);
    return (is_partition(director, cut) ? partition_until_dropped(director, cut)
                                        : cut_pair_until_dropped(director, cut)) &&
           settle(director, 1);
}

/* It lasts until the ranks have made all of their groups anew, or else ends at any moment. */
static bool cut_cable(struct director *director)
{
    int rank = draw_rank(director, present(director)), cable = (int)draw(director, 2);
    unsigned ways = 1 + draw(director, 3);
    bool lasts = draw(director, 2);
    remember(director, " [rank %d, cable %d, ways %u]%s", rank, cable, ways, lasts ? " that lasts" : "");
    network_cut_cable(&director->script->network, rank, cable, ways & 1, ways & 2);
    if (!lasts)
        sleep_for(draw_seconds(director, silence_seconds));
    else if (!settle_for_a_lap(director))
        return false;
    director->tally->cables_in_use += network_has_dropped_packets();
    network_heal();
    rest(director, return_seconds);
    return settle_for_a_lap(director);
}

bool harm_network(struct director *director, enum harm harm)
{
    if (harm == HARM_RESET_CONTROL || harm == HARM_RESET_ALL)
        return reset(director, harm);
    if (harm == HARM_DEAD_CABLE)
        return cut_cable(director);
    struct cut cut = draw_cut(director, harm);
    return draw(director, 5) < 2 ? cut_until_dropped(director, cut) : cut_for_a_while(director, cut);
}
