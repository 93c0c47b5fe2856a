/* xylem: collectives for training frameworks, over RDMA, libfabric and shared memory. */
#ifndef XYLEM_H
#define XYLEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of this header. A program built against it works with every later library. */
#define XYLEM_VERSION_MAJOR 1
#define XYLEM_VERSION_MINOR 1

/* ARGUMENT and UNSUPPORTED leave a communicator usable. An operation's other errors break it. */
typedef enum {
    XYLEM_OK = 0,
    XYLEM_ERR_ARGUMENT,
    XYLEM_ERR_MISMATCH,
    XYLEM_ERR_PEER_LOST,
    XYLEM_ERR_TIMEOUT,
    XYLEM_ERR_ABORTED,
    XYLEM_ERR_RESOURCE,
    XYLEM_ERR_TRANSPORT,
    XYLEM_ERR_UNSUPPORTED
} xylem_status;

typedef enum {
    XYLEM_INT8,
    XYLEM_UINT8,
    XYLEM_INT16,
    XYLEM_UINT16,
    XYLEM_INT32,
    XYLEM_UINT32,
    XYLEM_INT64,
    XYLEM_UINT64,
    XYLEM_FLOAT16,
    XYLEM_BFLOAT16,
    XYLEM_FLOAT32,
    XYLEM_FLOAT64
} xylem_type;

/* Integers wrap, and their AVG truncates. MIN and MAX propagate NaN and put -0 below +0. */
typedef enum {
    XYLEM_SUM,
    XYLEM_PROD,
    XYLEM_MIN,
    XYLEM_MAX,
    XYLEM_AVG,
    XYLEM_BAND,
    XYLEM_BOR,
    XYLEM_BXOR
} xylem_op;

typedef enum {
    XYLEM_LOG_ERROR,
    XYLEM_LOG_WARN,
    XYLEM_LOG_INFO,
    XYLEM_LOG_DEBUG
} xylem_log_level;

typedef struct xylem_config xylem_config;
typedef struct xylem_comm xylem_comm;
typedef struct xylem_request xylem_request;

/* Of the library: "1.1.0". */
const char *xylem_version(void);

/* "XYLEM_ERR_TIMEOUT" */
const char *xylem_status_name(xylem_status status);

/* This thread's last failure: what happened, on which rank and host, and what to do about it. */
const char *xylem_last_error(void);

/* Sends the process's log to `write`, or with null to standard error again. The setting `log` still picks the
 * lines. They come one at a time, from any thread, with no line end. `write` makes no xylem call, and takes
 * no lock that is held during one or across a fork. Once this returns, the one before is not running. */
void xylem_log_to(void (*write)(void *context, xylem_log_level level, const char *text), void *context);

/* Settings. One that is set here beats its XYLEM_* variable. */

xylem_status xylem_config_create(xylem_config **config);
xylem_status xylem_config_set(xylem_config *config, const char *name, const char *value);
void xylem_config_destroy(xylem_config *config);

/* A key-value store that all ranks share, such as a framework's. Keys and values are short texts. Keys start
 * with "xylem/" and are set once, so each xylem_comm_create needs a store, or a part of one, of its own. */
typedef struct {
    size_t size; /* the caller sets this to sizeof(xylem_store) */
    void *context;
    xylem_status (*set)(void *context, const char *key, const char *value);
    /* Copies the value and its final zero. XYLEM_ERR_TIMEOUT if the key is still unset after `seconds`. */
    xylem_status (*get)(void *context, const char *key, char *value, size_t capacity, double seconds);
    const char *host; /* where the store runs, or null; ranks prefer the network that leads there */
} xylem_store;

/* Ranks then meet through the store, and need no `root` or `token`. If set, the token must still agree, and
 * rank 0's root stands in for `host`. Only the call that is given the config uses it, on the caller's thread.
 * The structure and its host are copied. Null withdraws it. */
xylem_status xylem_config_set_store(xylem_config *config, const xylem_store *store);

/* Communicators. */

/* Every rank calls this. A null config takes everything from the environment. */
xylem_status xylem_comm_create(const xylem_config *config, xylem_comm **comm);

/* Every rank of the parent calls this. Those with one color form a child, ranked by key and then by their
 * rank in the parent. A negative color gives a null communicator. A child outlives its parent. */
xylem_status xylem_comm_split(xylem_comm *parent, int color, int key, xylem_comm **comm);

/* Only the listed ranks of the parent call this, with the same list and name. The list gives the child's
 * order. Calls with one list and name match in the order in which they are made. It waits for no other rank,
 * and works on a broken parent. The name appears in messages, and may be null. */
xylem_status xylem_comm_subgroup(xylem_comm *parent, const int *ranks, int count, const char *name,
                                 xylem_comm **child);

/* Every rank that can calls this after a failure. They agree on who is left, and get a communicator of those
 * ranks in their old order, if they are a majority, or half with rank 0, or all the others are proved dead.
 * A rank that is left out gets an error. `broken` is aborted if it is sound, and is still to be destroyed.
 * If another rank dies meanwhile, the first call on the survivors may fail; shrink those in turn. */
xylem_status xylem_comm_shrink(xylem_comm *broken, xylem_comm **survivors);

/* Every rank calls this, to take in up to `most` processes that are calling xylem_comm_join. It waits for
 * them for `seconds` at most, but at least 0.1. The old ranks keep their numbers, and the newcomers follow.
 * `grown` is null if nobody came, or if one failed while joining. Either way `comm` goes on, and is still to
 * be destroyed. The config may be null: only its root, token and store are read, and replace the job's. An
 * error has broken `comm` only if xylem_comm_status says so. */
xylem_status xylem_comm_grow(xylem_comm *comm, const xylem_config *config, int most, double seconds,
                             xylem_comm **grown);

/* Waits, for the setting `timeout` at most, until a communicator that grows takes this process in. It needs
 * only the settings root and token, or a store. */
xylem_status xylem_comm_join(const xylem_config *config, xylem_comm **comm);

typedef enum {
    XYLEM_MEMORY_HOST,
    XYLEM_MEMORY_CUDA
} xylem_memory;

typedef struct {
    size_t size;         /* the caller sets this to sizeof(xylem_view) */
    xylem_memory memory; /* where the buffers of the view's operations are */
    void *stream;        /* for CUDA, a CUstream or cudaStream_t; null is the default stream */
} xylem_view;

/* Another handle on the same communicator, with the same order of calls. Every operation takes it. It is
 * local and cheap, and xylem_comm_destroy frees the view alone. Once its communicator is destroyed, that is
 * all that it is good for.
 *
 * An operation on a CUDA view starts after the stream's earlier work, and blocks only if the driver's queue
 * is full. With a null request the stream waits for the result, or for a send's copy, and xylem_comm_status
 * tells of a failure. What a failed operation has not finished of its output is all ones, which is NaN. */
xylem_status xylem_comm_view(xylem_comm *comm, const xylem_view *how, xylem_comm **view);

/* That rank's number in the communicator that this one was shrunk or grown from. -1 for a newcomer, or if
 * there is no such communicator. */
int xylem_comm_previous_rank(const xylem_comm *comm, int rank);

/* Gives how many ranks this one knows to be dead, and writes the lowest `capacity` of them in order. It never
 * waits. A rank that is only silent is not among them, and only a shrink makes all ranks agree. -1 for a null
 * communicator, or in a forked child. */
int xylem_comm_lost_ranks(xylem_comm *comm, int *ranks, int capacity);

/* From any thread. Pending and later calls fail with XYLEM_ERR_ABORTED, here at once and then everywhere. */
void xylem_comm_abort(xylem_comm *comm);

/* XYLEM_OK, or the failure that has broken the communicator, which also becomes this thread's last error. It
 * never waits. */
xylem_status xylem_comm_status(xylem_comm *comm);

/* Local and bounded: delivers what was sent, and aborts pending requests, which stay waitable. It frees the
 * communicator even when it returns an error, which is a mismatch, or the failure of an operation on a CUDA
 * view, that no call has reported. */
xylem_status xylem_comm_destroy(xylem_comm *comm);

/* Changes the setting `timeout` on this rank, for pending and later calls, and later children. 0 is none. */
xylem_status xylem_comm_set_timeout(xylem_comm *comm, double seconds);

/* Both give -1 for a null communicator. */
int xylem_comm_rank(const xylem_comm *comm);
int xylem_comm_size(const xylem_comm *comm);

/* What one rank of a communicator has done since it was created. */
typedef struct {
    size_t size;            /* the caller sets this to sizeof(xylem_stats) */
    uint64_t bytes_sent;    /* payload given to peers */
    uint64_t bytes_copied;  /* payload that the CPU moved without reducing it */
    uint64_t writes;        /* posted to network transports, protocol messages included */
    uint64_t inline_writes; /* those of them that carried their data in the request */
    uint64_t registrations; /* made with a device on this communicator's behalf */
    uint64_t buffer_bytes;  /* the library's own slots and scratch, as they stand */
    uint64_t peers;         /* connected now */
    uint64_t links;         /* in use to them: one for each pair of adapters and each queue pair */
    const char *algorithm;  /* of the latest operation */
    const char *transports; /* those that reach this rank's peers, as "shm,verbs"; "none" for a lone rank */
    double waiting_seconds; /* in blocking calls and waits while nothing moved, but for pauses of a few us */
    uint64_t links_down;    /* that have worked, and do not now */
    uint64_t link_failures; /* how often a link has gone down... */
    uint64_t link_returns;  /* ...and come back */
    uint64_t writes_resent; /* because a link had lost them */
} xylem_stats;

/* The strings last as long as the communicator. */
xylem_status xylem_comm_stats(xylem_comm *comm, xylem_stats *stats);

/* Memory. Any host memory works; these calls make it faster, for every communicator of the process. */

/* Page-aligned memory that adapters and the ranks of this host read in place. */
xylem_status xylem_mem_alloc(size_t bytes, void **memory);
xylem_status xylem_mem_free(void *memory);

/* Lets adapters use the caller's own memory in place. Registrations are counted and may overlap. */
xylem_status xylem_mem_register(void *memory, size_t bytes);
/* Undoes the latest that starts at `memory`. */
xylem_status xylem_mem_deregister(void *memory);

/* Operations. A null last argument blocks; any other receives a request. Buffers are the library's until the
 * operation ends. Collectives match in the order in which they start on a communicator. */

/* A call is in place if its buffers are of one size and in == out, or if the smaller is this rank's share of
 * the larger. Buffers that overlap in any other way are refused. A buffer that only the root uses is ignored
 * on the other ranks. */

xylem_status xylem_allreduce(xylem_comm *comm, const void *in, void *out, size_t count, xylem_type type,
                             xylem_op op, xylem_request **request);
xylem_status xylem_reduce(xylem_comm *comm, const void *in, void *out, size_t count, xylem_type type,
                          xylem_op op, int root, xylem_request **request);
xylem_status xylem_reduce_scatter(xylem_comm *comm, const void *in, void *out, size_t count_each,
                                  xylem_type type, xylem_op op, xylem_request **request);
xylem_status xylem_broadcast(xylem_comm *comm, void *data, size_t count, xylem_type type, int root,
                             xylem_request **request);
xylem_status xylem_scatter(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                           int root, xylem_request **request);
xylem_status xylem_gather(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                          int root, xylem_request **request);
xylem_status xylem_allgather(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                             xylem_request **request);
xylem_status xylem_alltoall(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                            xylem_request **request);
xylem_status xylem_barrier(xylem_comm *comm, xylem_request **request);

/* The uneven forms. Rank r's share has counts[r] elements, and starts offsets[r] elements into the divided
 * buffer; null offsets pack the shares in rank order. The arrays are copied, so they need not outlast the
 * call. */

/* All ranks pass the same counts. */
xylem_status xylem_reduce_scatterv(xylem_comm *comm, const void *in, void *out, const size_t *counts,
                                   const size_t *offsets, xylem_type type, xylem_op op,
                                   xylem_request **request);
xylem_status xylem_allgatherv(xylem_comm *comm, const void *in, void *out, const size_t *counts,
                              const size_t *offsets, xylem_type type, xylem_request **request);

/* Only the root's counts and offsets are read. `count` is this rank's own. */
xylem_status xylem_scatterv(xylem_comm *comm, const void *in, const size_t *counts, const size_t *offsets,
                            void *out, size_t count, xylem_type type, int root, xylem_request **request);
xylem_status xylem_gatherv(xylem_comm *comm, const void *in, size_t count, void *out, const size_t *counts,
                           const size_t *offsets, xylem_type type, int root, xylem_request **request);

/* In place needs the same counts and offsets on both sides. */
xylem_status xylem_alltoallv(xylem_comm *comm, const void *in, const size_t *in_counts,
                             const size_t *in_offsets, void *out, const size_t *out_counts,
                             const size_t *out_offsets, xylem_type type, xylem_request **request);

/* Messages between two ranks with one tag (0 or more) match in order, and must agree in count and type. A
 * send may wait for its receive, unless it is to this rank itself. An unmatched one times out only while it
 * is waited for, or is tested or has a callback on a communicator that is otherwise idle. */
xylem_status xylem_send(xylem_comm *comm, const void *data, size_t count, xylem_type type, int peer, int tag,
                        xylem_request **request);
xylem_status xylem_recv(xylem_comm *comm, void *data, size_t count, xylem_type type, int peer, int tag,
                        xylem_request **request);

/* Receives from whichever rank sends with this tag, and has set *peer by the time that it ends. Receives that
 * name their peer have the first claim on a message. */
xylem_status xylem_recv_any(xylem_comm *comm, void *data, size_t count, xylem_type type, int *peer, int tag,
                            xylem_request **request);

/* Has `ended` called once, when the request ends, or now if it has. The request still needs a wait or a test,
 * and neither returns it as ended before `ended` has returned. `ended` runs on any thread and holds up the
 * communicator, so it only signals: it makes no xylem call, and takes no lock that is held during one. Unlike
 * other calls, this may race xylem_comm_destroy. On a CUDA view the last copy may be still to come, so follow
 * it with a wait and not a test. */
xylem_status xylem_notify(xylem_request *request, void (*ended)(void *context), void *context);

/* Makes later work on the stream wait for a request of a CUDA view, without blocking the caller. The request
 * is still to be freed. */
xylem_status xylem_stream_wait(xylem_request *request, void *stream);

/* Both free a request that has ended, failed or not, and return its status. */
xylem_status xylem_wait(xylem_request *request);
xylem_status xylem_test(xylem_request *request, bool *done);

#ifdef __cplusplus
}
#endif

#endif
