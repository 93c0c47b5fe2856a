/* Decides between spinning and giving way, from what giving way has done for this thread so far. */
#include "engine/patience.h"

#include <sys/resource.h>

enum {
    YIELDS_BETWEEN_COUNTS = 32
};

/* A peer on its own core answers within this, and until then a wait makes no system call. */
static const double spin_seconds = 100e-6;
/* Waking from sleep costs tens of microseconds, which is small against a wait this long. */
static const double yield_seconds = 1e-3;
/* A thread that keeps the core for longer is computing, and yielding to it would cost a whole time slice. */
static const double waiter_seconds = 300e-6;

/* The scheduler may put two unbound ranks on one core at any time, and then a spin only holds the peer up. */
static _Thread_local struct {
    bool is_shared; /* with another thread that waits */
    unsigned yields;
    long switches;
} core;

static long count_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* `is_first` marks the yield that follows a spin in vain. */
static void learn_from_yield(bool is_first, double seconds)
{
    if (seconds > waiter_seconds) {
        core.is_shared = false;
    } else if (is_first || (core.is_shared && ++core.yields == YIELDS_BETWEEN_COUNTS)) {
        long before = core.switches;
        core.switches = count_switches();
        core.is_shared = core.switches - before > (is_first ? 0 : YIELDS_BETWEEN_COUNTS / 2);
        core.yields = 0;
    }
}

bool patience_pause(struct patience *patience, bool crowded, struct stopwatch *waiting)
{
    bool gives_way = crowded || core.is_shared;
    if (!gives_way && ++patience->passes % PASSES_BETWEEN_CLOCKS) {
        cpu_relax();
        return true;
    }
    double now = clock_now();
    if (patience->idle_since == 0)
        patience->idle_since = waiting->read_at = now;
    stopwatch_advance(waiting, now);
    if (gives_way || now - patience->idle_since > spin_seconds) {
        bool is_first = !gives_way && !patience->has_yielded;
        if (is_first)
            core.switches = count_switches();
        patience->passes = PASSES_BETWEEN_CLOCKS - 1;
        patience->has_yielded = true;
        sched_yield();
        stopwatch_advance(waiting, clock_now());
        if (!crowded)
            learn_from_yield(is_first, waiting->read_at - now);
    }
    return now - patience->idle_since < yield_seconds;
}
