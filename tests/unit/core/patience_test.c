/* Two threads that come to share a core stop spinning for each other. */
#include "engine/patience.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    SHORT_WAITS_WANTED = 100,
    MOST_TURNS = 20000
};

static _Atomic unsigned turn;
static _Atomic bool has_learnt;

/* Returns the pauses that it took. */
static unsigned await_turn(unsigned own)
{
    struct patience patience = {0};
    struct stopwatch waiting = {0};
    unsigned pauses = 0;
    for (; turn % 2 != own; pauses++)
        patience_pause(&patience, false, &waiting);
    return pauses;
}

static void *take_turns(void *own)
{
    for (unsigned short_waits = 0; !has_learnt && turn < MOST_TURNS; turn++) {
        short_waits = await_turn(*(const unsigned *)own) < PASSES_BETWEEN_CLOCKS ? short_waits + 1 : 0;
        if (short_waits == SHORT_WAITS_WANTED)
            has_learnt = true;
    }
    return NULL;
}

Test(patience, gives_way_at_once_to_a_waiter_on_the_same_core)
{
    cpu_set_t one_core;
    CPU_ZERO(&one_core);
    CPU_SET(sched_getcpu(), &one_core);
    cr_assert_eq(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    unsigned sides[] = {0, 1};
    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, take_turns, &sides[1]), 0);
    take_turns(&sides[0]);
    pthread_join(other, NULL);
    cr_assert(has_learnt, "every wait began with a spin");
}
