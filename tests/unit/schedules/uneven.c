/* Scatters ranks over racks and link rates, in no order. */
#include "checker.h"
#include "memory.h"

#include <stdlib.h>

static struct site site_of(unsigned seed, int host)
{
    /* Nested, of uneven depth, one name the start of another, and missing. */
    static const char *const locations[] = {"p/a/h", "q/a",   "p/b", "",      "p/a/i", "q",
                                            "p/ab",  "r/s/t", "p/b", "q/b/h", "pp/a"};
    uint64_t random = scramble((uint64_t)seed * MOST_RANKS + (uint64_t)host);
    uint64_t in_use = 1 + seed % (sizeof locations / sizeof *locations);
    return (struct site){locations[random % in_use], (random >> 32) % 5 ? 1 : 2 + (double)(random >> 40 & 3)};
}

void scatter_sites(struct layout *layout, unsigned seed, struct site sites[MOST_RANKS])
{
    for (int rank = 0; rank < layout->size; rank++)
        sites[rank] = site_of(seed, layout->host_of[rank]);
    if (layout_arrange(layout, sites) != XYLEM_OK)
        abort();
}
