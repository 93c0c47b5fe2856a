/* Stands in front of the library's collectives and the host's name, memory and GPU, and spoils one of them as
 * $FAULT says. */
#include <xylem.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
    SMALL_HOST_BYTES = 8 << 20,
    ALIGNMENT = 64,
    SLOW_MICROSECONDS = 200000
};

typedef xylem_status allreduce_call(xylem_comm *, const void *, void *, size_t, xylem_type, xylem_op,
                                    xylem_request **);

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

int gethostname(char *name, size_t len)
{
    const char *host = fault_is("small-host") ? "small.example" : "localhost";

    snprintf(name, len, "%s", fault_is("odd-host") ? "\"a\\\n\xc3\xa9\xff\xc3" : host);
    return 0;
}

long get_phys_pages(void)
{
    return fault_is("small-host") ? SMALL_HOST_BYTES / sysconf(_SC_PAGESIZE) : sysconf(_SC_PHYS_PAGES);
}

/* $RANKS_WITH_DEVICE has a digit for each rank that finds an NVIDIA device. */
int access(const char *name, int type)
{
    const char *ranks = getenv("RANKS_WITH_DEVICE"), *rank = getenv("XYLEM_RANK");

    if (ranks && rank && strcmp(name, "/dev/nvidiactl") == 0)
        return strstr(ranks, rank) ? 0 : -1;
    return faccessat(AT_FDCWD, name, type, 0);
}

/* Under FAULT=watched nothing goes wrong, and rank 0 tells of its calls on standard error. */
static bool is_watched(const xylem_comm *comm)
{
    return fault_is("watched") && xylem_comm_rank(comm) == 0;
}

xylem_status xylem_barrier(xylem_comm *comm, xylem_request **request)
{
    if (is_watched(comm))
        fputs("barrier\n", stderr);
    if (fault_is("slow-barrier"))
        usleep(SLOW_MICROSECONDS);
    return ((__typeof__(xylem_barrier) *)dlsym(RTLD_NEXT, "xylem_barrier"))(comm, request);
}

xylem_status xylem_comm_status(xylem_comm *comm)
{
    if (is_watched(comm))
        fputs("status\n", stderr);
    return ((__typeof__(xylem_comm_status) *)dlsym(RTLD_NEXT, "xylem_comm_status"))(comm);
}

xylem_status xylem_wait(xylem_request *request)
{
    if (fault_is("slow-wait"))
        usleep(SLOW_MICROSECONDS);
    return ((__typeof__(xylem_wait) *)dlsym(RTLD_NEXT, "xylem_wait"))(request);
}

/* Only the last element of float32 calls goes wrong. The faults that touch it are for the last rank's
 * blocking calls on host memory. */
xylem_status xylem_allreduce(xylem_comm *comm, const void *in, void *out, size_t count, xylem_type type,
                             xylem_op op, xylem_request **request)
{
    allreduce_call *real = (allreduce_call *)dlsym(RTLD_NEXT, "xylem_allreduce");

    if (type == XYLEM_FLOAT32 && is_watched(comm))
        fprintf(stderr, "%s+%d+%d\n", request ? "start" : "call", (int)((uintptr_t)in % ALIGNMENT),
                (int)((uintptr_t)out % ALIGNMENT));
    if (type == XYLEM_FLOAT32 && fault_is("refused"))
        return real(comm, in, out, count, type, XYLEM_BAND, request);
    if (type == XYLEM_FLOAT32 && (fault_is("short") || (fault_is("mismatch") && xylem_comm_rank(comm) == 0)))
        return real(comm, in, out, count - 1, type, op, request);
    if (type != XYLEM_FLOAT32 || count == 0 || request || xylem_comm_rank(comm) != xylem_comm_size(comm) - 1)
        return real(comm, in, out, count, type, op, request);

    size_t last = (count - 1) * sizeof(float);
    unsigned char before[sizeof(float)] = {0};
    if (fault_is("unwritten"))
        memcpy(before, (char *)out + last, sizeof before);
    xylem_status status = real(comm, in, out, count, type, op, NULL);

    if (fault_is("flipped-bit"))
        ((unsigned char *)out)[last] ^= 1;
    if (fault_is("unwritten") && in != out)
        memcpy((char *)out + last, before, sizeof before);
    if (fault_is("changed-input") && in != out)
        ((unsigned char *)in)[last] ^= 1;
    return status;
}

/* Under FAULT=idle these succeed without doing anything. */
#define REAL_UNLESS_IDLE(name, ...)                                                                          \
    (fault_is("idle") ? XYLEM_OK : ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(__VA_ARGS__))

xylem_status xylem_reduce(xylem_comm *comm, const void *in, void *out, size_t count, xylem_type type,
                          xylem_op op, int root, xylem_request **request)
{
    return REAL_UNLESS_IDLE(xylem_reduce, comm, in, out, count, type, op, root, request);
}

xylem_status xylem_broadcast(xylem_comm *comm, void *data, size_t count, xylem_type type, int root,
                             xylem_request **request)
{
    return REAL_UNLESS_IDLE(xylem_broadcast, comm, data, count, type, root, request);
}

xylem_status xylem_allgather(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                             xylem_request **request)
{
    return REAL_UNLESS_IDLE(xylem_allgather, comm, in, out, count_each, type, request);
}

xylem_status xylem_scatterv(xylem_comm *comm, const void *in, const size_t *counts, const size_t *offsets,
                            void *out, size_t count, xylem_type type, int root, xylem_request **request)
{
    return REAL_UNLESS_IDLE(xylem_scatterv, comm, in, counts, offsets, out, count, type, root, request);
}

xylem_status xylem_alltoallv(xylem_comm *comm, const void *in, const size_t *in_counts,
                             const size_t *in_offsets, void *out, const size_t *out_counts,
                             const size_t *out_offsets, xylem_type type, xylem_request **request)
{
    return REAL_UNLESS_IDLE(xylem_alltoallv, comm, in, in_counts, in_offsets, out, out_counts, out_offsets,
                            type, request);
}
