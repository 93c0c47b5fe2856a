/* Makes a scripted rank die at a chosen message, or takes system calls away from it. */
#include "hindrances.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_size_t sends, fatal_send;

/* Every stage of start-up, and of a link's handshake, begins with a message. */
static void count_message(void)
{
    if (++sends == fatal_send)
        kill(getpid(), SIGKILL);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    count_message();
    return syscall(SYS_sendto, fd, buf, n, flags, NULL, 0);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    count_message();
    return syscall(SYS_sendmsg, fd, message, flags);
}

xylem_status die(size_t nth)
{
    if (nth == 0)
        kill(getpid(), SIGKILL);
    fatal_send = sends + nth;
    return XYLEM_OK;
}

static void forbid(uint32_t call, uint32_t error)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 &&
                syscall(call, 0, NULL, 0, NULL, 0, 0) < 0 && errno == (int)error,
            "the seccomp filter does not hold");
}

xylem_status forbid_reading_other_processes(size_t unused)
{
    (void)unused;
    forbid(SYS_process_vm_readv, EPERM);
    forbid(SYS_process_vm_writev, EPERM);
    return XYLEM_OK;
}

xylem_status forbid_memory_files(size_t unused)
{
    (void)unused;
    forbid(SYS_memfd_create, ENOSYS);
    return XYLEM_OK;
}
