/* Sealed memory files: memory that the ranks of one host can map, and that leaves nothing behind. */
#include "memory/segment.h"

#include "util/numbers.h"
#include "util/streams.h"
#include "util/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int create_file(void)
{
    return move_off_streams(memfd_create("xylem", MFD_CLOEXEC | MFD_ALLOW_SEALING));
}

/* As in a sandbox, or under a filter of system calls. */
static bool is_refusal(int error)
{
    return error == ENOSYS || error == EPERM || error == EACCES || error == EINVAL;
}

xylem_status segment_check_sharing(void)
{
    RESERVE_STANDARD_STREAMS();
    int memfd = create_file();
    if (memfd < 0 && is_refusal(errno))
        return fail_errno(XYLEM_ERR_RESOURCE, "this host refuses memfd_create, which sharing memory needs");
    descriptor_close(&memfd);
    return XYLEM_OK;
}

xylem_status segment_create(struct segment *segment, size_t bytes)
{
    RESERVE_STANDARD_STREAMS();
    static _Atomic uint64_t last_id;
    bytes = round_up(bytes, page_bytes());

    /* Growing a file past this limit raises SIGXFSZ, which would end the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && bytes > limit.rlim_cur)
        return fail(XYLEM_ERR_RESOURCE,
                    "cannot create %s of shared memory: the file-size limit is %s; raise it with `ulimit -f`",
                    phrase_bytes(bytes).text, phrase_bytes(limit.rlim_cur).text);

    int memfd = create_file();
    void *base = MAP_FAILED;
    if (memfd < 0 && is_refusal(errno))
        base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    else if (memfd >= 0 && ftruncate(memfd, (off_t)bytes) == 0 &&
             fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
    if (base == MAP_FAILED) {
        error_set_errno("cannot create %s of shared memory", phrase_bytes(bytes).text);
        descriptor_close(&memfd);
        return XYLEM_ERR_RESOURCE;
    }
    *segment = (struct segment){base, bytes, ++last_id, memfd};
    return XYLEM_OK;
}

void segment_close_file(struct segment *segment)
{
    descriptor_close(&segment->memfd);
}

void segment_destroy(struct segment *segment)
{
    if (!segment->base)
        return;
    munmap(segment->base, segment->bytes);
    segment_close_file(segment);
    segment->base = NULL;
}

void segment_discard(const struct segment *segment, size_t offset, size_t bytes)
{
    madvise(segment->base + offset, bytes, MADV_REMOVE);
}
