/* The choice between ordinary and streaming stores, on made-up times. */
#include "channel/stager.h"

#include <criterion/criterion.h>
#include <string.h>

enum {
    COPIES = 640,
    TRIALS = 10, /* among them */
    PAGE = 4096,
    BYTES = 2 * PAGE + 5
};

static struct stager stager;

/* Returns how many of the copies streamed. */
static int copy_at(double ordinary, double streaming, int copies)
{
    int streamed = 0;
    for (int i = 0; i < copies; i++) {
        bool streams = stager_choose(&stager);
        stager_learn(&stager, streams, streams ? streaming : ordinary);
        streamed += streams;
    }
    return streamed;
}

Test(stager, follows_the_cores_as_they_move_apart_and_together)
{
    cr_expect_eq(copy_at(30, 50, COPIES), TRIALS);
    copy_at(170, 50, COPIES / TRIALS);
    cr_expect_eq(copy_at(170, 50, COPIES), COPIES - TRIALS);
    copy_at(30, 50, COPIES / TRIALS);
    cr_expect_eq(copy_at(30, 50, COPIES), TRIALS);
}

Test(stager, streams_neither_for_a_small_gain_nor_after_an_interruption)
{
    cr_expect_eq(copy_at(55, 50, COPIES), TRIALS);
    copy_at(1e6, 50, 1);
    cr_expect_eq(copy_at(55, 50, COPIES), TRIALS);
}

Test(stager, copies_exactly_at_every_distance_within_a_page)
{
    static _Alignas(PAGE) unsigned char from[BYTES], to[PAGE + BYTES + 1];
    for (size_t distance = 0; distance < PAGE; distance++) {
        for (size_t i = 0; i < BYTES; i++)
            from[i] = (unsigned char)((i + distance) % 251 + 1);
        stager_copy(&stager, to + distance, from, BYTES);
        cr_assert(memcmp(to + distance, from, BYTES) == 0 && to[distance + BYTES] == 0, "at %zu", distance);
    }
}
