/* A blocking call over shared memory makes no system call.
 *
 * A rank whose peer is late yields and then sleeps, and on a busy machine any call may have a late peer. So
 * the calls are repeated until each rank has made a whole batch without one. seccomp does the counting. */
#include "buffer.h"
#include "cases.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SMALL_CALLS = 70, /* in a batch: twice round the slots */
    LARGE_CALLS = 8,
    LARGE_BYTES = 512 << 10,
    PATIENCE_SECONDS = 30,
    NO_LISTENER_YET = -2,
    JOIN_MILLISECONDS = 5
};

/* The watched thread writes the results, and the watching one `system_calls`. */
struct watch {
    xylem_comm *comm;
    struct buffer in, out;
    int batch;
    _Atomic int listener;
    _Atomic unsigned system_calls;
    xylem_status status;
    bool counts, saw_quiet_batch;
};

/* From now on, each system call of this thread waits for an answer on the descriptor. -1 if refused. */
static int report_own_system_calls(void)
{
    struct sock_filter every_call = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    struct sock_fprog program = {.len = 1, .filter = &every_call};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return -1;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
}

static bool batch_is_quiet(struct watch *watch)
{
    unsigned before = watch->system_calls;
    for (int i = 0; i < watch->batch && watch->status == XYLEM_OK; i++)
        watch->status = xylem_allreduce(watch->comm, watch->in.data, watch->out.data,
                                        watch->in.bytes / sizeof(uint32_t), XYLEM_UINT32, XYLEM_SUM, NULL);
    return watch->system_calls == before;
}

static void *make_calls(void *argument)
{
    struct watch *watch = argument;
    watch->listener = report_own_system_calls();
    getppid();
    watch->counts = watch->system_calls > 0;
    time_t give_up = time(NULL) + PATIENCE_SECONDS;
    for (uint8_t again = 1; again && watch->status == XYLEM_OK;) {
        watch->saw_quiet_batch |= batch_is_quiet(watch);
        again = !watch->saw_quiet_batch && time(NULL) < give_up;
        if (watch->status == XYLEM_OK)
            watch->status = xylem_allreduce(watch->comm, &again, &again, 1, XYLEM_UINT8, XYLEM_MAX, NULL);
    }
    return NULL;
}

static void count_and_allow(struct watch *watch)
{
    struct pollfd listener = {.fd = watch->listener, .events = POLLIN};
    struct seccomp_notif call = {0};
    if (poll(&listener, 1, JOIN_MILLISECONDS) <= 0 || !(listener.revents & POLLIN) ||
        ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
        return;
    watch->system_calls++;
    struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

/* A filter cannot be taken off, so the calls get a thread of their own. */
static void run_watched(struct watch *watch)
{
    pthread_t thread;
    watch->listener = NO_LISTENER_YET;
    cr_assert_eq(pthread_create(&thread, NULL, make_calls, watch), 0, "cannot start a thread");
    while (watch->listener == NO_LISTENER_YET)
        sched_yield();
    while (pthread_tryjoin_np(thread, NULL) != 0)
        count_and_allow(watch);
    if (watch->listener >= 0)
        close(watch->listener);
}

static bool has_a_processor_each(xylem_comm *comm)
{
    cpu_set_t all;
    cr_assert_eq(sched_getaffinity(0, sizeof all, &all), 0, "cannot read the affinity");
    assert_ok(xylem_allreduce(comm, &all, &all, sizeof all, XYLEM_UINT8, XYLEM_BOR, NULL));
    return CPU_COUNT(&all) >= xylem_comm_size(comm);
}

static void check_quiet(xylem_comm *comm, enum memory_kind kind, size_t bytes, int batch)
{
    if (!has_a_processor_each(comm))
        skip_case("ranks that share a processor yield at once");
    struct watch watch = {comm, buffer_create(kind, bytes, 0), buffer_create(kind, bytes, 0), .batch = batch};
    memset(watch.in.data, xylem_comm_rank(comm) + 1, bytes);
    run_watched(&watch);
    buffer_destroy(&watch.in);
    buffer_destroy(&watch.out);
    assert_ok(watch.status);
    if (watch.listener < 0)
        skip_case("this kernel does not let seccomp report system calls");
    cr_assert(watch.counts, "a system call went uncounted");
    cr_assert(watch.saw_quiet_batch, "%zu bytes of %s memory: no %d calls in a row without a system call",
              bytes, memory_kind_name(kind), batch);
}

Case(shm, a_small_blocking_call_makes_no_system_call, ON_AUTO)
{
    check_quiet(comm, MEMORY_MALLOC, sizeof(uint64_t), SMALL_CALLS);
}

Case(shm, a_large_blocking_call_makes_no_system_call, ON_AUTO)
{
    check_quiet(comm, MEMORY_MALLOC, LARGE_BYTES, LARGE_CALLS);
    check_quiet(comm, MEMORY_ALLOCATED, LARGE_BYTES, LARGE_CALLS);
}
