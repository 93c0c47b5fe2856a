/* Orders a communicator's ranks by host. */
#include "algorithms/layout.h"

#include "util/error.h"

#include <stdlib.h>

xylem_status layout_create(struct layout *layout, int rank, int size, const int *labels, int label_limit)
{
    int *arrays = calloc(5 * (size_t)size + 1, sizeof(int));
    int *scratch = calloc((size_t)(label_limit > size ? label_limit : size), sizeof(int));
    double *slowness = calloc((size_t)size, sizeof *slowness);
    if (!arrays || !scratch || !slowness) {
        free(slowness);
        free(arrays);
        free(scratch);
        return fail_no_memory("the ranks' layout");
    }
    *layout = (struct layout){.rank = rank,
                              .size = size,
                              .least_on_a_host = size,
                              .rank_at = arrays,
                              .position_of = arrays + size,
                              .host_of = arrays + 2 * (size_t)size,
                              .host_start = arrays + 4 * (size_t)size,
                              .racks = 1,
                              .most_in_a_rack = size,
                              .rack_of = arrays + 3 * (size_t)size,
                              .slowness = slowness,
                              .worst_slowness = 1};

    int *host_number = scratch; /* by label, counting from 1 */
    for (int r = 0; r < size; r++) {
        if (!host_number[labels[r]])
            host_number[labels[r]] = ++layout->hosts;
        layout->host_of[r] = host_number[labels[r]] - 1;
        layout->host_start[layout->host_of[r] + 1]++;
    }
    int *next_position = scratch; /* by host */
    for (int host = 0; host < layout->hosts; host++) {
        if (layout->host_start[host + 1] > layout->most_on_a_host)
            layout->most_on_a_host = layout->host_start[host + 1];
        if (layout->host_start[host + 1] < layout->least_on_a_host)
            layout->least_on_a_host = layout->host_start[host + 1];
        slowness[host] = 1;
        next_position[host] = layout->host_start[host];
        layout->host_start[host + 1] += layout->host_start[host];
    }
    for (int r = 0; r < size; r++) {
        layout->position_of[r] = next_position[layout->host_of[r]]++;
        layout->rank_at[layout->position_of[r]] = r;
    }
    free(scratch);
    return XYLEM_OK;
}

void layout_destroy(struct layout *layout)
{
    free(layout->rank_at);
    free(layout->slowness);
    free(layout->branches);
    layout->rank_at = NULL;
    layout->slowness = NULL;
    layout->branches = NULL;
}
