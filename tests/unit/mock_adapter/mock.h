/* Stands in for libibverbs and librdmacm, to give the verbs transport what soft-RoCE never does: InfiniBand
 * ports, other drivers' quirks, refused calls and a dying adapter.
 *
 * In the unit tests it moves no data, and they play the network and the clock (scripted.c). Preloaded into a
 * job's ranks, it is a host of a named profile, and carries writes between them (profiles.c, wire.c). */
#ifndef XYLEM_TESTS_MOCK_H
#define XYLEM_TESTS_MOCK_H

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

enum {
    MOCK_ADAPTERS = 34,
    MOCK_GIDS = 3,
    MOCK_IPOIB_PKEY = 0x8002,
    MOCK_LID = 17,
    MOCK_PATH_PKEY_INDEX = 1, /* of the paths that librdmacm finds */
    MOCK_PATH_LID = 99
};

/* It has one port. */
struct mock_adapter {
    struct ibv_device device;
    struct ibv_port_attr port;
    const char *gids[MOCK_GIDS];
    const char *ip;  /* by which librdmacm knows it, or null */
    unsigned fabric; /* in a job, it reaches the adapters that have the same one; 0 leads nowhere */

    _Atomic size_t opens, queue_pairs, large_registrations, bytes_sent, plain_writes;
};

struct mock_queue_pair {
    struct ibv_qp qp;
    struct mock_queue_pair *next;
    struct ibv_qp_attr receiving, sending; /* as given with IBV_QPS_RTR and IBV_QPS_RTS */
    uint16_t pkey_index;
    unsigned access;
    uint32_t ece_options; /* as set */
    uint64_t receive_id;
    unsigned receives;
    bool is_stuck; /* a write was lost, so no later one completes */
};

struct mock_region {
    struct ibv_mr mr;
    struct mock_region *next;
    unsigned access;
    uint64_t address; /* by which work requests name it */
    uint8_t *memory;  /* where the adapter finds it; a dma-buf is mapped anew */
    bool is_dma_buf;
};

struct mock {
    /* For tests to set. */
    struct mock_adapter adapters[MOCK_ADAPTERS];
    size_t adapter_count;
    struct ibv_device_attr limits;
    uint32_t most_inline;
    bool ignores_inline; /* it grants any amount, and then reads the source by its key */
    uint32_t ece_options;
    uint32_t last_queue_pair_number;
    void (*transmit)(struct mock_queue_pair *queue_pair, const struct ibv_send_wr *request);
    bool peer_is_silent; /* no goodbye is acknowledged */
    const char *refused; /* the function that fails, with `error` */
    int error;
    const char *only_file; /* that `access` finds in the unit tests */

    /* For tests to read. */
    _Atomic int objects;                 /* made and not yet destroyed, and events not yet acknowledged */
    struct mock_queue_pair *queue_pairs; /* the newest first */
    struct mock_region *regions;
    struct rdma_cm_id *id; /* the newest */
    unsigned resolutions;  /* calls of rdma_resolve_addr */
    _Atomic unsigned reads, inline_writes;
};

extern struct mock mock;

extern pthread_mutex_t mock_lock; /* guards the two lists, what is on them, and the completion queues */

/* host.c */
void mock_reset(void);
struct mock_adapter *mock_add_infiniband(const char *name, const char *gid);
struct mock_adapter *mock_add_roce(const char *name, const char *gid);
struct sockaddr_in mock_address(const char *ip);
bool mock_refuses(const char *function); /* sets errno */
void *mock_make(size_t bytes);
int mock_destroy(void *object);
int mock_open_signal(void);
void mock_raise(int signal);
bool mock_take(int signal);

static inline int mock_result(const char *function)
{
    return mock_refuses(function) ? mock.error : 0;
}

static inline struct mock_adapter *mock_adapter_of(const struct ibv_context *context)
{
    return (struct mock_adapter *)context->device;
}

/* scripted.c */
void mock_begin_script(void);
void mock_pass_seconds(int seconds); /* also lets the transport's timer expire */
void mock_complete(enum ibv_wc_status status, enum ibv_wc_opcode opcode); /* on the newest queue pair */

/* ibverbs.c */
void mock_async_event(struct ibv_async_event event);
/* Under the lock. Null unless the key allows that access to all of the bytes. */
uint8_t *mock_find_memory(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint32_t bytes,
                          unsigned access);

/* queues.c */
extern const struct ibv_context_ops mock_queue_calls;
void mock_push_completion(struct ibv_cq *cq, struct ibv_wc completion); /* under the lock */

/* wire.c: the folder is the job's, and the rank is this process's. */
void mock_join_wire(const char *folder, unsigned rank);

/* rdmacm.c */
void mock_rdmacm_event(enum rdma_cm_event_type type, int status); /* of the newest identifier */
void mock_rdmacm_request(const void *secret, uint8_t bytes);

#endif
