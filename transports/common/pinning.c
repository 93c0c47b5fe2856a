/* Explains a refusal to pin memory. */
#include "pinning.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>

struct pinning_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        amount /= 1024;
    struct pinning_text result;
    (void)snprintf(result.text, sizeof result.text, "%.4g %s", amount, units[unit]);
    return result;
}

bool is_pinning_refusal(int error)
{
    return error == ENOMEM || error == EPERM;
}

struct pinning_text pinning_remedy(void)
{
    struct pinning_text remedy = {"`ulimit -l` sets no limit, so the host or the adapter has run out"};
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        (void)snprintf(remedy.text, sizeof remedy.text,
                       "the locked-memory limit is %.16s; raise it with `ulimit -l`",
                       size_text(limit.rlim_cur).text);
    return remedy;
}
