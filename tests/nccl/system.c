/* Stands between the plugin and the C library, so that a case can move the clock and upset the network. */
#include "harness.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

_Atomic int calls_that_reach_no_host;
_Atomic bool tcp_seems_silent;
static _Atomic int64_t skipped_nanoseconds;

/* NOLINTBEGIN(readability-inconsistent-*): the C library's names for parameters are reserved */

/* The plugin reads this clock, so deadlines are tested with no wait and no short timeout. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC) {
        int64_t nanoseconds = now->tv_nsec + skipped_nanoseconds;
        *now = (struct timespec){now->tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    }
    return result;
}

void skip_ticks(int ticks)
{
    skipped_nanoseconds += INT64_C(1000000000) / TICKS_IN_A_SECOND * ticks;
}

int getsockopt(int socket, int level, int name, void *value, socklen_t *bytes)
{
    int result = (int)syscall(SYS_getsockopt, socket, level, name, value, bytes);
    if (level == SOL_SOCKET && name == SO_ERROR && calls_that_reach_no_host > 0)
        *(int *)value = --calls_that_reach_no_host % 2 ? EHOSTUNREACH : ETIMEDOUT;
    if (level == IPPROTO_TCP && name == TCP_INFO && tcp_seems_silent) {
        struct tcp_info *info = value;
        info->tcpi_last_ack_recv = info->tcpi_last_data_recv = 3600 * 1000;
    }
    return result;
}
/* NOLINTEND(readability-inconsistent-*) */
