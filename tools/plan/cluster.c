/* Lays out the cluster that the options describe, as the library would. */
#include "plan.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    RACK_NAME_BYTES = 12
};

static int share_out(int item, int items, int among)
{
    return (int)((int64_t)item * among / items);
}

struct layout spread_over_hosts(int ranks, int hosts)
{
    int *labels = allocate((size_t)ranks, sizeof *labels);
    for (int rank = 0; rank < ranks; rank++)
        labels[rank] = share_out(rank, ranks, hosts);
    struct layout layout;
    if (layout_create(&layout, 0, ranks, labels, hosts) != XYLEM_OK)
        out_of_memory();
    free(labels);
    return layout;
}

void spread_over_racks(struct layout *layout, int racks, const struct slow_host *slow, int slow_count,
                       double ordinary_rate)
{
    char(*names)[RACK_NAME_BYTES] = allocate((size_t)racks, sizeof *names);
    struct site *sites = allocate((size_t)layout->size, sizeof *sites);
    for (int rack = 0; rack < racks; rack++)
        snprintf(names[rack], sizeof names[rack], "%d", rack);
    for (int rank = 0; rank < layout->size; rank++)
        sites[rank] = (struct site){names[share_out(layout->host_of[rank], layout->hosts, racks)], 1};
    for (int i = 0; i < slow_count; i++)
        sites[layout->rank_at[layout->host_start[slow[i].host]]].slowness = ordinary_rate / slow[i].rate;
    if (layout_arrange(layout, sites) != XYLEM_OK)
        out_of_memory();
    free(sites);
    free(names);
}
