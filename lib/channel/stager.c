/* Copies data into memory that a peer on this host will read, with whichever stores are quicker at present.
 */
#include "channel/stager.h"

#include "reduce/reduce.h"
#include "util/clock.h"

enum {
    COPIES_PER_TRIAL = 64
};

/* The reader then fetches from memory, so streaming must win clearly. */
static const double streaming_handicap = 1.5;

/* An interruption or a page fault only ever slows a copy, so a slow one counts for little. */
static const double greatest_rise = 1.25;

bool stager_choose(struct stager *stager)
{
    const double *cost = stager->seconds_per_byte;
    bool streams = cost[true] > 0 && cost[true] * streaming_handicap < cost[false];
    return ++stager->copies % COPIES_PER_TRIAL == 0 ? !streams : streams;
}

void stager_learn(struct stager *stager, bool streamed, double seconds_per_byte)
{
    double *cost = &stager->seconds_per_byte[streamed], limit = *cost * greatest_rise;
    *cost = limit > 0 && limit < seconds_per_byte ? limit : seconds_per_byte;
}

void stager_copy(struct stager *stager, void *to, const void *from, size_t bytes)
{
    bool streams = stager_choose(stager);
    double start = clock_now();
    if (streams)
        copy_streaming(to, from, bytes);
    else
        copy_payload(to, from, bytes);
    stager_learn(stager, streams, (clock_now() - start) / (double)bytes);
}
