/* How much memory the kernel lets this process pin. */
#include "memory/lock_limit.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The root of a rootless container has the capability, but the kernel honours it only outside. */
static bool in_user_namespace(void)
{
    const ino_t initial_namespace = 0xeffffffd;
    struct stat own;
    return stat("/proc/self/ns/user", &own) == 0 && own.st_ino != initial_namespace;
}

static bool may_lock_any_amount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct granted[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, granted) == 0 && granted[0].effective >> CAP_IPC_LOCK & 1 &&
           !in_user_namespace();
}

uint64_t lockable_bytes(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

uint64_t locked_memory_limit(void)
{
    return may_lock_any_amount() ? UINT64_MAX : lockable_bytes();
}

bool lock_limit_is_exceeded_by(uint64_t bytes)
{
    return bytes > lockable_bytes() && !may_lock_any_amount();
}
