/* Orders hosts so that every group that their locations name is adjacent. A ring over that order enters and
 * leaves each group once. Groups follow their lowest ranks, so ranks that are in order already stay so. */
#include "algorithms/layout.h"

#include "util/error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct host {
    const char *rest; /* of its location */
    int number;       /* before the hosts are ordered */
    int leader;       /* the lowest number among those whose next name is the same */
    double slowness;
};

static int compare_next_names(const struct host *a, const struct host *b)
{
    size_t length = strcspn(a->rest, "/"), other = strcspn(b->rest, "/");
    return length != other ? (int)length - (int)other : memcmp(a->rest, b->rest, length);
}

static int by_name(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    int order = compare_next_names(a, b);
    return order ? order : a->number - b->number;
}

static int by_leader(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    return a->leader != b->leader ? a->leader - b->leader : a->number - b->number;
}

static void bring_equal_names_together(struct host *hosts, int count)
{
    qsort(hosts, (size_t)count, sizeof *hosts, by_name);
    for (int i = 0; i < count; i++)
        hosts[i].leader =
            i && !compare_next_names(&hosts[i - 1], &hosts[i]) ? hosts[i - 1].leader : hosts[i].number;
    qsort(hosts, (size_t)count, sizeof *hosts, by_leader);
}

/* These hosts share `depth` names. Those whose locations end here form one more group. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a location has names
static void order_group(struct host *hosts, int *parting, int count, int depth)
{
    bring_equal_names_together(hosts, count);
    for (int first = 0, end; first < count; first = end) {
        bool ended = !*hosts[first].rest;
        for (end = first; end < count && hosts[end].leader == hosts[first].leader; end++) {
            hosts[end].rest += strcspn(hosts[end].rest, "/");
            hosts[end].rest += *hosts[end].rest == '/';
            if (end > 0)
                parting[end] = end == first ? depth : depth + 1;
        }
        if (!ended && end - first > 1)
            order_group(hosts + first, parting + first, end - first, depth + 1);
    }
}

/* `spare` has room for the ranks. */
static void move_ranks(struct layout *layout, const struct host *hosts, int *spare)
{
    int position = 0;
    for (int host = 0; host < layout->hosts; host++) {
        const int *start = &layout->host_start[hosts[host].number];
        for (int old = start[0]; old < start[1]; old++) {
            layout->host_of[layout->rank_at[old]] = host;
            spare[position++] = layout->rank_at[old];
        }
        layout->slowness[host] = hosts[host].slowness;
        layout->worst_slowness = fmax(layout->worst_slowness, hosts[host].slowness);
    }
    for (position = 0; position < layout->size; position++) {
        int rank = layout->rank_at[position] = spare[position];
        layout->position_of[rank] = position;
        layout->host_start[layout->host_of[rank] + 1] = position + 1;
    }
}

/* Hosts that part at one depth share a rack if their neighbours on both sides part from them earlier. */
static void number_racks(struct layout *layout, const int *parting)
{
    layout->racks = layout->most_in_a_rack = 0;
    for (int first = 0, end; first < layout->hosts; first = end) {
        for (end = first + 1; end < layout->hosts && parting[end] == parting[first + 1];)
            end++;
        bool innermost = end == first + 1 || ((first == 0 || parting[first] < parting[first + 1]) &&
                                              (end == layout->hosts || parting[end] < parting[first + 1]));
        if (!innermost)
            end = first + 1;
        for (int host = first; host < end; host++)
            layout->rack_of[host] = layout->racks;
        layout->racks++;
        if (layout->host_start[end] - layout->host_start[first] > layout->most_in_a_rack)
            layout->most_in_a_rack = layout->host_start[end] - layout->host_start[first];
    }
}

static bool is_even(const struct layout *layout)
{
    for (int host = 0; host < layout->hosts; host++)
        if (layout->slowness[host] != layout->worst_slowness)
            return false;
    return layout->racks == 1;
}

static struct host describe_host(const struct layout *layout, int number, const struct site *site_of_rank)
{
    struct host host = {"", number, .slowness = 1};
    for (int position = layout->host_start[number]; position < layout->host_start[number + 1]; position++) {
        const struct site *site = &site_of_rank[layout->rank_at[position]];
        host.rest = *host.rest ? host.rest : site->location;
        host.slowness = fmax(host.slowness, site->slowness);
    }
    return host;
}

static xylem_status arrange(struct layout *layout, const struct site *site_of_rank, struct host *hosts,
                            int *parting, int *spare)
{
    for (int host = 0; host < layout->hosts; host++)
        hosts[host] = describe_host(layout, host, site_of_rank);
    order_group(hosts, parting, layout->hosts, 0);
    move_ranks(layout, hosts, spare);
    number_racks(layout, parting);
    return is_even(layout) ? XYLEM_OK : layout_grow_trees(layout, parting);
}

xylem_status layout_arrange(struct layout *layout, const struct site *site_of_rank)
{
    struct host *hosts = calloc((size_t)layout->hosts, sizeof *hosts);
    int *numbers = calloc((size_t)layout->hosts + (size_t)layout->size, sizeof *numbers);
    xylem_status status = hosts && numbers
                              ? arrange(layout, site_of_rank, hosts, numbers, numbers + layout->hosts)
                              : fail_no_memory("the ranks' layout");
    free(hosts);
    free(numbers);
    return status;
}
