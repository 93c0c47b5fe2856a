/* Grows the two binary trees of an uneven network, and counts their load.
 *
 * The parts of a group (the racks of a job, the hosts of a rack, the ranks of a host) form a heap, fastest
 * first, so the slow ones are its leaves. Each part is a whole subtree, and takes its at most two children as
 * guests, near its root. So one edge enters a part and at most two leave it:
 *
 *     a ---+--- guest
 *          +--- b ---+--- guest
 *                    +--- c ---+--- d
 *                              +--- slow
 *
 * The second tree takes equally fast parts in reverse, which makes the first tree's leaves inner nodes. */
#include "algorithms/layout.h"

#include "util/error.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

struct part {
    int first, end; /* positions */
    double slowness;
    int turn; /* among the equally fast */
    int root;
};

struct guests {
    int count, roots[2];
};

struct growth {
    const struct layout *layout;
    const int *parting;
    struct branch *branches;
    bool reversed;
};

static int host_at(const struct layout *layout, int position)
{
    return layout->host_of[layout->rank_at[position]];
}

static int parting_at(const struct growth *growth, int position)
{
    int host = host_at(growth->layout, position);
    return position == growth->layout->host_start[host] ? growth->parting[host] : INT_MAX;
}

static int fastest_first(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    if (a->slowness != b->slowness)
        return a->slowness < b->slowness ? -1 : 1;
    return a->turn - b->turn;
}

/* A part is as fast as its fastest host, which will be its root. Returns how many parts there are. */
static int divide(const struct growth *growth, const struct part *group, struct part *parts)
{
    int outermost = INT_MAX, count = 0;
    for (int position = group->first + 1; position < group->end; position++)
        if (parting_at(growth, position) < outermost)
            outermost = parting_at(growth, position);
    for (int position = group->first; position < group->end; position++) {
        if (position == group->first || parting_at(growth, position) == outermost)
            parts[count++] = (struct part){position, .slowness = INFINITY,
                                           .turn = growth->reversed ? -position : position};
        struct part *part = &parts[count - 1];
        part->end = position + 1;
        part->slowness = fmin(part->slowness, growth->layout->slowness[host_at(growth->layout, position)]);
    }
    qsort(parts, (size_t)count, sizeof *parts, fastest_first);
    return count;
}

/* The heap's places below its top hold the other parts in order, but for the guests' places, 0 and 2. */
static struct guests children_in_heap(const struct part *parts, int count, struct guests guests, int index)
{
    struct guests children = {0};
    for (int place = 2 * index; place < 2 * index + 2 && place < count - 1 + guests.count; place++) {
        int guests_before = (place + 1) / 2 < guests.count ? (place + 1) / 2 : guests.count;
        bool is_guest = place % 2 == 0 && index < guests.count;
        children.roots[children.count++] =
            is_guest ? guests.roots[index] : parts[1 + place - guests_before].root;
    }
    return children;
}

/* Returns the group's root. `room` holds its parts, and after them theirs. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a location has names
static int grow(const struct growth *growth, const struct part *group, struct guests guests,
                struct part *room)
{
    if (group->end - group->first == 1) {
        int rank = growth->layout->rank_at[group->first];
        growth->branches[rank] = (struct branch){NOBODY, {NOBODY, NOBODY}};
        for (int i = 0; i < guests.count; i++) {
            growth->branches[rank].children[i] = guests.roots[i];
            growth->branches[guests.roots[i]].parent = rank;
        }
        return rank;
    }
    int count = divide(growth, group, room);
    for (int i = count - 1; i >= 0; i--)
        room[i].root = grow(growth, &room[i], children_in_heap(room, count, guests, i), room + count);
    return room[0].root;
}

/* Edges so far. */
struct tally {
    int *at_rank, *at_host, *at_uplink;
    double depth, network_depth;
};

static void add_edge(int *edges, int a, int b)
{
    edges[a] += a != b;
    edges[b] += a != b;
}

static void add_tree(struct tally *tally, const struct layout *layout, const struct branch *branches)
{
    const int *host_of = layout->host_of;
    for (int rank = 0; rank < layout->size; rank++) {
        int parent = branches[rank].parent, depth = 0, network_depth = 0;
        if (parent == NOBODY)
            continue;
        add_edge(tally->at_rank, rank, parent);
        add_edge(tally->at_host, host_of[rank], host_of[parent]);
        add_edge(tally->at_uplink, layout->rack_of[host_of[rank]], layout->rack_of[host_of[parent]]);
        for (int node = rank; branches[node].parent != NOBODY; node = branches[node].parent, depth++)
            network_depth += host_of[node] != host_of[branches[node].parent];
        tally->depth = fmax(tally->depth, depth);
        tally->network_depth = fmax(tally->network_depth, network_depth);
    }
}

static struct tree_load mean_load(const struct tally *tally, const struct layout *layout, double trees)
{
    struct tree_load load = {.depth = tally->depth, .network_depth = tally->network_depth};
    for (int rank = 0; rank < layout->size; rank++) {
        int host = layout->host_of[rank];
        load.at_rank = fmax(load.at_rank, tally->at_rank[rank] / trees);
        load.at_host = fmax(load.at_host, tally->at_host[host] / trees);
        load.at_uplink = fmax(load.at_uplink, tally->at_uplink[layout->rack_of[host]] / trees);
        load.strain = fmax(load.strain, tally->at_host[host] / trees * layout->slowness[host]);
    }
    return load;
}

xylem_status layout_grow_trees(struct layout *layout, const int *parting)
{
    size_t size = (size_t)layout->size;
    struct part *room = calloc(2 * size, sizeof *room);
    int *edges = calloc(3 * size, sizeof *edges);
    layout->branches = calloc(2 * size, sizeof *layout->branches);
    bool allocated = room && edges && layout->branches;
    if (allocated) {
        struct tally tally = {edges, edges + size, .at_uplink = edges + 2 * size};
        for (size_t tree = 0; tree < 2; tree++) {
            struct growth growth = {layout, parting, layout->branches + tree * size, .reversed = tree == 1};
            grow(&growth, &(struct part){.end = layout->size}, (struct guests){0}, room);
            add_tree(&tally, layout, growth.branches);
            layout->tree_loads[tree] = mean_load(&tally, layout, (double)tree + 1);
        }
    }
    free(room);
    free(edges);
    return allocated ? XYLEM_OK : fail_no_memory("the trees");
}
