/* Lists of ranks, and their short form for people. */
#include "ranks.h"

#include "../allocation.h"

enum {
    SHORTEST_STRIDED_RUN = 4,
    MOST_UNCOUNTED = 8, /* a reader sees at a glance how many these are */
    LONGEST_LIST_BYTES = 28
};

void ranks_add(struct ranks *ranks, int rank)
{
    ranks->items = with_room_for_one_more(ranks->items, ranks->count, sizeof rank);
    ranks->items[ranks->count++] = rank;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

void ranks_tidy(struct ranks *ranks)
{
    if (ranks->count == 0)
        return;
    qsort(ranks->items, ranks->count, sizeof *ranks->items, ascending);
    size_t kept = 1;
    for (size_t i = 1; i < ranks->count; i++)
        if (ranks->items[i] != ranks->items[kept - 1])
            ranks->items[kept++] = ranks->items[i];
    ranks->count = kept;
}

/* How many of the first ranks are worth writing as one range. */
static size_t run_length(const int *items, size_t count)
{
    size_t length = 1;
    while (length < count && items[length] - items[length - 1] == items[1] - items[0])
        length++;
    return length >= SHORTEST_STRIDED_RUN || (length > 1 && items[1] - items[0] == 1) ? length : 1;
}

struct phrase ranks_fold(struct ranks *ranks)
{
    struct phrase list = {""};
    ranks_tidy(ranks);
    size_t at = 0;
    while (at < ranks->count && strlen(list.text) < LONGEST_LIST_BYTES) {
        const int *run = ranks->items + at;
        size_t length = run_length(run, ranks->count - at);
        text_append(list.text, sizeof list.text, "%s%d", at ? ", " : "", run[0]);
        if (length > 1)
            text_append(list.text, sizeof list.text, "-%d%s", run[length - 1],
                        run[1] - run[0] > 1 ? phrase(" by %d", run[1] - run[0]).text : "");
        at += length;
    }
    if (at < ranks->count || ranks->count > MOST_UNCOUNTED)
        return phrase("%zu ranks (%s%s)", ranks->count, list.text, at < ranks->count ? ", ..." : "");
    return phrase("rank%s %s", ranks->count == 1 ? "" : "s", list.text);
}
