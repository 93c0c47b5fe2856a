/* Tells a forked child's copy of an object from the parent's own. */
#include "util/fork.h"

#include <pthread.h>

unsigned fork_depth;

static void count_fork(void)
{
    fork_depth++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}
