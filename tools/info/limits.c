/* The limits on locked memory and descriptors, against what a job needs. */
#include "info.h"

#include "memory/lock_limit.h"
#include "util/numbers.h"

#include <inttypes.h>
#include <sys/resource.h>

enum {
    USUAL_DESCRIPTORS = 1024,
    SPARE_DESCRIPTORS = 64
};

/* The first holds the library's own buffers in a small job, and the second a model's gradients. */
static const uint64_t least_lockable = 8 * MIB, ample_lockable = 1024 * MIB;

static void examine_locked_memory(bool needed)
{
    uint64_t limit = locked_memory_limit();
    say("locked memory  %s%s", limit == UINT64_MAX ? "unlimited" : phrase_bytes(limit).text,
        needed ? "" : "; no device here needs any");
    put_number("locked_memory_bytes", limit == UINT64_MAX ? INFINITY : (double)limit);
    put_truth("needs_locked_memory", needed);
    if (needed && limit < ample_lockable)
        problem("run `ulimit -l unlimited`, after allowing it in /etc/security/limits.conf; in Docker, pass "
                "`--ulimit memlock=-1`; under Slurm, give slurmd LimitMEMLOCK=infinity",
                "only %s of memory can be locked, so %s", phrase_bytes(limit).text,
                limit < least_lockable ? "a job over RDMA may fail to start"
                                       : "larger buffers are copied and not sent in place");
}

static void examine_descriptors(int ranks)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    uint64_t soft = limit.rlim_cur;
    uint64_t needed = larger(USUAL_DESCRIPTORS, ranks > 0 ? 2 * (uint64_t)ranks + SPARE_DESCRIPTORS : 0);
    say("descriptors    %" PRIu64 ", which `ulimit -n` can raise to %" PRIu64, soft,
        (uint64_t)limit.rlim_max);
    put_number("descriptors", (double)soft);
    put_number("most_descriptors", (double)limit.rlim_max);
    if (soft < needed)
        problem(phrase("raise the limit to %" PRIu64 " or more with `ulimit -n`", needed).text,
                "only %" PRIu64
                " descriptors can be open, and the leader of a shrink needs two for each rank",
                soft);
}

void examine_limits(const struct findings *findings)
{
    heading("Limits");
    open_object("limits");
    examine_locked_memory(findings->network.pins || findings->has_adapter);
    examine_descriptors(findings->settings.size);
    close_object();
}
