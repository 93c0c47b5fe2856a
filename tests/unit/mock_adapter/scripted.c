/* The mock as the unit tests play it: its clock, its interfaces, and completions on request. */
#include "../../faults/injection/injection.h"
#include "mock.h"

#include <dirent.h>
#include <errno.h>
#include <ifaddrs.h>
#include <string.h>
#include <time.h>

static int64_t milliseconds;
static int timer = -1;
static bool timer_runs;

void mock_complete(enum ibv_wc_status status, enum ibv_wc_opcode opcode)
{
    const struct mock_queue_pair *newest = mock.queue_pairs;
    mock_push_completion(newest->qp.recv_cq,
                         (struct ibv_wc){.wr_id = newest->receive_id, .status = status, .opcode = opcode});
}

/* The peer acknowledges a goodbye. Tests complete the writes. */
static void acknowledge_goodbye(struct mock_queue_pair *queue_pair, const struct ibv_send_wr *request)
{
    (void)queue_pair;
    if (request->opcode == IBV_WR_SEND && !mock.peer_is_silent)
        mock_complete(IBV_WC_SUCCESS, IBV_WC_SEND);
}

void mock_begin_script(void)
{
    mock_reset();
    mock.transmit = acknowledge_goodbye;
    timer_runs = false;
}

void mock_pass_seconds(int seconds)
{
    milliseconds += seconds * 1000;
    if (timer_runs)
        mock_raise(timer);
    timer_runs = false;
}

/* Each reading takes a millisecond, so that a bounded wait ends. */
WRAP(int, clock_gettime, (clockid_t clock, struct timespec *time))
{
    (void)clock;
    milliseconds++;
    *time = (struct timespec){.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1000000};
    return 0;
}

WRAP(int, timerfd_create, (int clock, int flags))
{
    (void)clock, (void)flags;
    return timer = mock_open_signal();
}

WRAP(int, timerfd_settime, (int descriptor, int flags, const void *value, void *old))
{
    (void)descriptor, (void)flags, (void)value, (void)old;
    timer_runs = true;
    return 0;
}

/* Hides this machine's own RDMA devices. */
WRAP(DIR *, opendir, (const char *path))
{
    (void)path;
    errno = ENOENT;
    return NULL;
}

/* Hides this machine's own kernel modules. */
WRAP(int, access, (const char *path, int mode))
{
    (void)mode;
    errno = ENOENT;
    return mock.only_file && strcmp(path, mock.only_file) == 0 ? 0 : -1;
}

WRAP(int, getifaddrs, (struct ifaddrs * *first))
{
    static struct ifaddrs interfaces[MOCK_ADAPTERS];
    static struct sockaddr_in addresses[MOCK_ADAPTERS], mask;
    mask = mock_address("255.255.255.0");
    *first = NULL;
    for (size_t i = 0; i < mock.adapter_count; i++) {
        if (!mock.adapters[i].ip)
            continue;
        addresses[i] = mock_address(mock.adapters[i].ip);
        interfaces[i] = (struct ifaddrs){.ifa_next = *first,
                                         .ifa_name = mock.adapters[i].device.name,
                                         .ifa_addr = (struct sockaddr *)&addresses[i],
                                         .ifa_netmask = (struct sockaddr *)&mask};
        *first = &interfaces[i];
    }
    mock.objects++;
    return 0;
}

WRAP(void, freeifaddrs, (struct ifaddrs * first))
{
    (void)first;
    mock.objects--;
}
