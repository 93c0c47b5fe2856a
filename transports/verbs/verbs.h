/* The verbs transport's objects, and what its files ask of each other. */
#ifndef XYLEM_VERBS_VERBS_H
#define XYLEM_VERBS_VERBS_H

#include "../common/clock.h"
#include "../common/secret.h"
#include "../common/streams.h"
#include "gid.h"

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <xylem/transport.h>

enum {
    SEND_SLOTS = 128,   /* a power of two, so that the counters may wrap */
    RECEIVE_CHAIN = 16, /* receives are replaced this many at a time */
    COMPLETION_BATCH = 32,
    CAUSE_BYTES = 256,
    MAX_PORTS = 64,
    UNSET = -1
};

/* One port of one adapter, and its addresses. */
struct port {
    struct ibv_context *context;
    char name[XYLEM_DEVICE_NAME_BYTES];
    uint8_t number;
    struct ibv_port_attr attributes;
    struct ibv_gid_entry gid;
    struct ibv_gid_entry link_local; /* for a peer whose GID is of another kind; may be all zero */
    union ibv_gid ip;                /* by which librdmacm knows it; may be all zero */
    uint16_t ip_pkey;                /* the partition of that address's interface; 0 if there is none */
    bool uses_rdmacm;
    bool gid_was_wished_for;
    bool on_route;
    bool software;
    double gigabits; /* 0 if nothing tells */
    int position;    /* in `devices` */
    bool named;      /* there, rather than allowed by default */
};

/* A queue pair that is connected to itself, and the memory that it reads into. */
struct loopback {
    pthread_mutex_t lock;
    struct ibv_cq *cq;
    struct ibv_qp *queue_pair; /* null until the first flush, and after one that has failed */
    struct ibv_mr *registration;
};

/* Constant once open, but for its atomics and what the locks guard. */
struct xylem_device {
    const xylem_services *services;
    struct port port;
    struct ibv_device_attr limits;
    struct ibv_pd *domain;
    uint32_t port_count; /* of usable ones on this host */
    uint32_t max_write;
    int traffic_class; /* these three may be UNSET */
    int service_level;
    int pkey_index;
    uint8_t ack_timeout;
    bool routes_adaptively;
    _Atomic bool is_removed;
    _Atomic int inline_bytes; /* to ask for; UNSET until a link has found out */
    struct loopback loopback;

    pthread_mutex_t lock; /* guards the list, and the reading of asynchronous events */
    xylem_endpoint *endpoints;
};

struct completion_queue {
    struct completion_queue *next;
    struct ibv_cq *cq;
    uint32_t unreserved;
    bool armed;
};

/* What an endpoint's epoll set holds. */
enum source {
    SOURCE_COMPLETIONS,
    SOURCE_RDMACM,
    SOURCE_ASYNC_EVENTS,
    SOURCE_ALARM,
    SOURCE_RETRY_TIMER,
    SOURCE_COUNT
};

/* Belongs to the thread that is using it. Other threads touch only `next`, `alarm` and `alarm_descriptor`. */
struct xylem_endpoint {
    xylem_device *device;
    xylem_endpoint *next;
    xylem_link *links;
    unsigned connecting; /* links that are not yet up */
    unsigned unreported; /* CONNECTED, FAILED and CLOSED events that are owed */

    struct ibv_comp_channel *channel;
    struct completion_queue *queues;
    struct completion_queue *next_polled;
    struct ibv_wc fetched[COMPLETION_BATCH];
    int fetched_count;
    int fetched_used;

    struct rdma_event_channel *rdmacm;
    struct rdma_cm_id *listener;

    int epoll;
    int retry_timer;
    int alarm_descriptor;
    int64_t next_check_ms;       /* when an idle poll looks at the descriptors again */
    int64_t eager_until_ms;      /* till then every poll does, while links connect */
    _Atomic(const char *) alarm; /* an asynchronous event that is fatal to the endpoint */
    const char *failure;
    bool failure_reported;
    bool doubts_rdmacm; /* the next replacement connects directly */
    bool warned_of_setbacks, warned_of_silence;

    struct ibv_send_wr chain[SEND_SLOTS];
    struct ibv_sge pieces[SEND_SLOTS];
};

/* What the two ends of a link tell each other. Numbers are in network order. */
struct link_address {
    union ibv_gid gid;
    union ibv_gid link_local;
    union ibv_gid ip;
    uint8_t secret[SECRET_BYTES];
    uint32_t queue_pair;
    uint32_t first_packet;
    uint32_t ece_vendor, ece_options; /* for enhanced connection establishment; 0 if it has none */
    uint16_t lid;
    uint16_t listener_port;
    uint8_t mtu;
    uint8_t needs_global_route;
    uint8_t has_other_ports;
};

enum link_state {
    LINK_OPEN, /* the peer's address is not known yet */
    LINK_CONNECTING,
    LINK_UP,
    LINK_LEFT,    /* the peer said goodbye, and may yet have acknowledged our last writes */
    LINK_FAILING, /* stopped, with completions still to hand out */
    LINK_FAILED
};

struct send_slot {
    void *context;
    bool signalled;
};

/* Belongs to its endpoint. Other threads touch only `alarm`. */
struct xylem_link {
    xylem_endpoint *endpoint;
    xylem_link *next;
    void *context;
    enum link_state state;
    bool active;
    bool owes_connected;
    bool is_replacement;
    bool has_route;  /* rdmacm has found the way to the peer, and has yet to connect */
    bool is_closing; /* it is FAILING, and CLOSED is to follow in place of FAILED */

    struct ibv_qp *queue_pair; /* null once a closing link has destroyed it */
    struct completion_queue *queue;
    uint32_t reserved_completions;
    uint32_t max_inline;
    uint32_t send_capacity;
    uint32_t posted; /* this and `retired` count sends, and index `slots` */
    uint32_t retired;
    uint32_t unsignalled; /* sends since the last signalled one */
    uint32_t owed_written;
    uint32_t used_receives;
    struct send_slot slots[SEND_SLOTS];

    struct link_address own;
    struct link_address peer;
    struct rdma_cm_id *id;
    int64_t connect_started_ms;
    int64_t asked_ms; /* when rdmacm's request went out; 0 if none is waiting for an answer */
    unsigned setbacks;
    bool awaits_retry;

    _Atomic(const char *) alarm; /* an asynchronous event that is fatal to the queue pair */
    xylem_status status;
    bool cause_is_vague;
    char cause[CAUSE_BYTES];
};

/* The way to a peer, as librdmacm or the link's address gave it. */
struct path {
    struct ibv_ah_attr vector;
    enum ibv_mtu mtu;
    int pkey_index; /* may be UNSET */
};

static inline bool port_is_ethernet(const struct port *port)
{
    return port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

/* Below, a function that returns int gives 0 or an errno value. */

/* port.c: the caller closes the port's context. */
xylem_status port_choose(const xylem_device_request *request, struct port *port, uint32_t *count);

/* port_listing.c: the library asks for a host's ports one after the other, and a search opens every adapter.
 * So the search for the first is kept for a moment. Recalling a port opens its adapter alone. */
void listing_keep(const xylem_device_request *request, const struct port *ports, uint32_t count);
bool listing_recall(const xylem_device_request *request, struct port *port, uint32_t *count);

/* port_kind.c */
bool adapter_is_software(const struct ibv_device *device, const struct ibv_device_attr *limits);
double port_find_gigabits(const struct port *port);
bool port_is_bond(const struct port *port);

/* port_order.c */
/* Moves the ports that are worth using to the front, best first, and returns their number. */
size_t ports_sort(struct port *ports, size_t count);

/* port_address.c */
int port_find_gids(struct port *port, const union ibv_gid *route, const struct gid_wish *wish);
int port_find_pkey(const struct port *port, int pkey); /* its index, or UNSET */
void port_find_ip(struct port *port, const union ibv_gid *route);
bool port_gid_has_moved(const struct port *port);
bool port_has_new_address(const struct port *port);
uint64_t port_network(const struct port *port);

/* device.c */
xylem_status device_open(const xylem_device_request *request, xylem_device **opened, xylem_device_info *info);
void device_close(xylem_device *device);
bool device_reaches(xylem_device *device, const uint8_t *address);
xylem_status device_cannot(const xylem_device *device, const char *action, int error);

/* memory.c */
xylem_status memory_register(xylem_device *device, void *memory, size_t bytes, bool writable,
                             xylem_region **region, xylem_remote *remote);
void memory_deregister(xylem_device *device, xylem_region *region);

/* gpu_memory.c */
xylem_status gpu_check_access(xylem_device *device, xylem_gpu_access access);
xylem_status gpu_register_memory(xylem_device *device, const xylem_gpu_memory *memory, xylem_region **region,
                                 xylem_remote *remote);

/* loopback.c */
xylem_status loopback_flush(xylem_device *device, xylem_region *region, xylem_remote place);
xylem_status loopback_try(xylem_device *device);
void loopback_close(xylem_device *device);

/* async_events.c */
void async_events_subscribe(xylem_endpoint *endpoint);
void async_events_unsubscribe(xylem_endpoint *endpoint);
void async_events_dispatch(xylem_device *device);

/* endpoint.c */
xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened);
void endpoint_close(xylem_endpoint *endpoint);
int endpoint_watch(xylem_endpoint *endpoint, int descriptor, enum source source);
int endpoint_reserve_completions(xylem_endpoint *endpoint, uint32_t entries, struct completion_queue **queue);
void endpoint_check_descriptors(xylem_endpoint *endpoint);
void endpoint_fail(xylem_endpoint *endpoint, const char *cause);

/* link.c */
xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info);
xylem_status link_connect(xylem_link *link, const uint8_t *address);
void link_close(xylem_link *link);
void link_free(xylem_link *link);
void link_attempt(xylem_link *link);
void link_retry_later(xylem_link *link, const char *step, int error);
void link_await_answer(xylem_link *link);
void link_on_timer(xylem_link *link);
void link_established(xylem_link *link);
void link_fail(xylem_link *link, xylem_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void link_fail_closed(xylem_link *link);
void link_fail_unanswered(xylem_link *link);
void link_report_failure(xylem_link *link);
const char *link_silence_causes(const xylem_link *link);

/* queue_pair.c */
xylem_status queue_pair_create(xylem_link *link, uint32_t depth);
int queue_pair_start(xylem_link *link, struct path path);
uint8_t queue_pair_usual_ack_timeout(const struct port *port);
uint8_t queue_pair_retries(const struct port *port);
void queue_pair_stop(xylem_link *link);
void queue_pair_destroy(xylem_link *link);

/* connect_rdmacm.c */
int rdmacm_prepare(xylem_link *link);
void rdmacm_attempt(xylem_link *link);
void rdmacm_handle_events(xylem_endpoint *endpoint);
void rdmacm_forget_removed_devices(void);
void rdmacm_hang_up(xylem_link *link);

/* connect_direct.c */
void direct_attempt(xylem_link *link);
struct ibv_ah_attr direct_vector_to_itself(const struct port *port);

/* post.c */
size_t post_writes(xylem_link *link, const xylem_write *writes, size_t count);
int post_receives(xylem_link *link, uint32_t count);
void post_goodbye(xylem_link *link);

/* completion.c */
size_t completion_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity);
bool completion_arm(xylem_endpoint *endpoint, int *descriptor);
void completion_discard(xylem_endpoint *endpoint);

#endif
