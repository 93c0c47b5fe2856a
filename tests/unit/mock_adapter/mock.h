/* Stands in for libibverbs, librdmacm and the clock, to give the verbs transport what soft-RoCE never does:
 * InfiniBand ports, refused calls and a dying adapter. It moves no data, and opens no socket. */
#ifndef XYLEM_TESTS_MOCK_H
#define XYLEM_TESTS_MOCK_H

#include <rdma/rdma_cma.h>
#include <stdbool.h>

enum {
    MOCK_ADAPTERS = 2,
    MOCK_LID = 17,
    MOCK_PATH_PKEY_INDEX = 1, /* of the paths that librdmacm finds */
    MOCK_PATH_LID = 99
};

/* It has one port. */
struct mock_adapter {
    struct ibv_device device;
    struct ibv_port_attr port;
    const char *gids[2];
    const char *ip; /* by which librdmacm knows it, or null */
};

struct mock {
    /* For tests to set. */
    struct mock_adapter adapters[MOCK_ADAPTERS];
    size_t adapter_count;
    struct ibv_device_attr limits;
    uint32_t most_inline;
    bool peer_is_silent; /* no goodbye is acknowledged */
    const char *refused; /* the function that fails, with `error` */
    int error;

    /* For tests to read. */
    int objects;                  /* made and not yet destroyed, and events not yet acknowledged */
    struct ibv_qp *queue_pair;    /* the newest */
    struct ibv_qp_attr receiving; /* as last given with IBV_QPS_RTR */
    uint64_t work_id;             /* of the last receive posted */
    struct rdma_cm_id *id;        /* the newest */
    unsigned resolutions;         /* calls of rdma_resolve_addr */
};

extern struct mock mock;

/* host.c */
void mock_reset(void);
struct mock_adapter *mock_add_infiniband(const char *name, const char *gid);
struct mock_adapter *mock_add_roce(const char *name, const char *gid);
void mock_pass_seconds(int seconds); /* also lets the transport's timer expire */
struct sockaddr_in mock_address(const char *ip);
bool mock_refuses(const char *function); /* sets errno */
void *mock_make(size_t bytes);
int mock_destroy(void *object);
int mock_open_signal(void);
void mock_raise(int signal);
bool mock_take(int signal);

/* ibverbs.c */
void mock_complete(enum ibv_wc_status status, enum ibv_wc_opcode opcode);
void mock_async_event(struct ibv_async_event event);

/* rdmacm.c */
void mock_rdmacm_event(enum rdma_cm_event_type type, int status); /* of the newest identifier */
void mock_rdmacm_request(const void *secret, uint8_t bytes);

#endif
