/* What the files of the libfabric transport share. */
#ifndef XYLEM_LIBFABRIC_H
#define XYLEM_LIBFABRIC_H

#include "../common/secret.h"
#include "../common/streams.h"

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <xylem/transport.h>

/* A program that asks for less gets EFA with its RDMA off. Older headers may ask for this much, since no
 * structure that the transport passes grew before 1.20. */
#define LEAST_FOR_EFA FI_VERSION(1, 18)

enum {
    KEY_BATCH = 32, /* the most that getrandom promises in one piece */
    CAUSE_BYTES = 160,
    REFUSAL_BYTES = 256,
};

/* libfabric's own functions; the rest of its interface is inline. Constant once loaded. */
struct library {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    uint32_t release; /* of the library that is loaded */
    uint32_t version; /* of the interface that is asked for */
    bool unbuffered;  /* the TCP providers complete a write only when the kernel has all of it */
};

extern struct library libfabric;

/* A device for GPU memory asks for version 1.20 of the interface, in which the entry grew. */
struct failed_completion {
    struct fi_cq_err_entry entry;
    fi_addr_t room_for_source;
};

/* An endpoint that reads from itself, and the memory that it reads into. */
struct loopback {
    pthread_mutex_t lock;
    struct fid_ep *ep; /* null after a flush that has failed */
    struct fid_cq *completions;
    struct fid_av *peers;
    struct fid_eq *errors;
    struct fid_mr *registration;
    uint8_t *scrap;
    fi_addr_t itself;
    struct fi_context2 provider_scratch;
};

/* Any thread may use it. Only what the locks guard changes after it is open. */
struct xylem_device {
    const xylem_services *services;
    char name[XYLEM_DEVICE_NAME_BYTES];
    uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES];
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    bool connects; /* each link has a connected endpoint; otherwise all share a reliable datagram one */
    bool over_tcp;
    uint16_t first_port, last_port; /* to listen on; both 0 for any */
    uint64_t write_flags;
    bool reaches_gpu;
    char gpu_refusal[REFUSAL_BYTES]; /* why it does not, if it was asked to */
    struct loopback loopback;

    pthread_mutex_t lock;        /* guards the rest */
    struct fid_ep *region_owner; /* under FI_MR_ENDPOINT, what regions are bound to */
    struct binding *bindings;
    uint64_t keys[KEY_BATCH];
    size_t keys_left;
};

/* A write, or a receive that awaits a notification. The provider has it from post to completion. */
struct operation {
    struct fi_context2 provider_scratch;
    struct operation *next; /* while idle */
    xylem_link *link;
    void *context;
    bool receives;
};

/* A link's address. The secret admits the one connection that the link accepts. */
struct link_address {
    uint8_t secret[SECRET_BYTES];
    uint8_t name[XYLEM_LINK_ADDRESS_BYTES - SECRET_BYTES];
};

enum link_state {
    LINK_OPEN,
    LINK_ESTABLISHED, /* CONNECTED is yet to be reported */
    LINK_CONNECTED,
    LINK_BROKEN, /* FAILED is yet to be reported */
    LINK_FAILED,
    LINK_CLOSING, /* CLOSED is yet to be reported */
};

/* Owned by its endpoint. Completions point into it, so it is freed only once the queue has been drained. */
struct xylem_link {
    xylem_endpoint *endpoint;
    xylem_link *next;
    void *context;
    enum link_state state;
    bool active;
    bool knows_peer;
    bool has_new_socket; /* which is yet to be marked close-on-exec */
    uint8_t secret[SECRET_BYTES];
    char cause[CAUSE_BYTES];
    struct fid_ep *ep;
    fi_addr_t peer;
    uint32_t write_count, receive_count;
    struct operation *idle_writes;
    struct operation operations[]; /* the writes, then the receives */
};

/* One thread at a time uses it. */
struct xylem_endpoint {
    xylem_device *device;
    xylem_link *links;
    struct fid_cq *completions;
    size_t completions_promised;
    struct operation *idle_receives;

    struct fid_eq *connection_events; /* these two where the device connects... */
    struct fid_pep *listener;
    struct fid_av *peers; /* ...and these three where it does not */
    struct fid_ep *shared;
    struct fid_eq *errors;

    struct fid_wait *wait_set;
    int descriptor;      /* an epoll over the provider's descriptors, or -1 */
    unsigned polls;      /* since a link last began to connect */
    unsigned connecting; /* links in LINK_OPEN */
    bool has_news;       /* a link may have something to report */
    bool refused;        /* the provider said "try again", and need not signal when to */
    int error;           /* from `errors`, yet to be reported */
    bool failed;
    bool reserves_always; /* a standard stream was closed, and the provider may make a socket in any call */
};

static inline void endpoint_note_streams(xylem_endpoint *endpoint, const struct reservation *reservation)
{
    endpoint->reserves_always = reservation->any_closed && endpoint->device->over_tcp;
}

/* loader.c */
xylem_status load_libfabric(const xylem_services *services);
/* Threads that a provider starts between these two inherit a full signal mask. */
sigset_t block_signals(void);
void restore_signals(const sigset_t *previous);

/* provider.c */
xylem_status choose_provider(const xylem_device_request *request, struct fi_info **chosen);
bool provider_is(const struct fi_info *info, const char *name);
bool provider_uses_tcp(const struct fi_info *info);
bool provider_has_adapters(const struct fi_info *info);
/* In a list such as "mlx5_0:1,mlx5_1", or -1. One of `suffixes` may start an ending: "efa_0-rdm". */
int position_in_list(const char *devices, const char *name, const char *suffixes);
bool offer_is_usable(const struct fi_info *info, const char *devices);
/* What the same provider offers for endpoints of the same type. `source` may be NULL. */
int list_offers(const struct fi_info *like, const struct sockaddr *source, struct fi_info **offers);
int list_gpu_offers(const struct fi_info *like, uint32_t version, struct fi_info **offers);

/* costs.c */
void estimate_costs(const struct fi_info *info, const struct sockaddr *route, xylem_device_info *costs);

/* domains.c: swaps the provider's first offer for the requested one, and says which device that is. */
xylem_status choose_domain(const xylem_device_request *request, struct fi_info **chosen,
                           xylem_device_info *info);
const struct sockaddr *ip_address_of(const struct fi_info *info); /* null if it has another kind */

/* ports.c: `start` leaves nothing open if it fails. */
int listen_in_range(xylem_endpoint *endpoint, int (*start)(xylem_endpoint *endpoint, struct fi_info *info));
xylem_status fail_to_listen(const xylem_device *device, const char *action, int error);

/* device.c */
xylem_status device_fail(const xylem_device *device, const char *action, int error);

/* memory.c */
xylem_status memory_register(xylem_device *device, void *memory, size_t bytes, bool writable,
                             xylem_region **region, xylem_remote *remote);
void memory_deregister(xylem_device *device, xylem_region *region);
/* Under FI_MR_ENDPOINT an endpoint cannot close while it has regions, so this closes the last owner's. */
void memory_set_owner(xylem_device *device, struct fid_ep *owner);
void *region_descriptor(xylem_region *region);

/* gpu_memory.c: the first two leave the reason for a refusal in the device. */
struct fi_info *gpu_find_offer(xylem_device *device);                 /* for the same adapter, or null */
bool gpu_vet_domain(xylem_device *device, int error);                 /* the error is that of opening it */
int gpu_forbid_copies(const xylem_device *device, struct fid_ep *ep); /* before it is enabled */
xylem_status gpu_check_access(xylem_device *device, xylem_gpu_access access);
xylem_status gpu_register_memory(xylem_device *device, const xylem_gpu_memory *memory, xylem_region **region,
                                 xylem_remote *remote);

/* loopback.c */
int loopback_open(xylem_device *device); /* close it even if this fails */
void loopback_close(xylem_device *device);
xylem_status loopback_flush(xylem_device *device, xylem_region *region, xylem_remote place);
xylem_status loopback_try(xylem_device *device);

/* efa.c: the first two do nothing for other providers. */
void efa_shrink_queues(struct fi_info *info);
void efa_check_rdma(const xylem_endpoint *endpoint);
bool efa_emulates_rdma(struct fid_ep *ep); /* its writes or its reads; it must be enabled */

/* sockets.c */
void sockets_guard_listener(struct fid_pep *listener);
bool sockets_cut_off_callers(struct fid_pep *listener); /* false if there were none */
void sockets_close_on_exec(xylem_endpoint *endpoint);

/* endpoint.c */
xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened);
void endpoint_close(xylem_endpoint *endpoint);
size_t endpoint_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity);
bool endpoint_arm(xylem_endpoint *endpoint, int *descriptor);
xylem_event endpoint_fail(xylem_endpoint *endpoint, const char *action, int error);
int endpoint_enable(xylem_endpoint *endpoint, struct fid_ep *ep, struct fid *companion);

/* connection.c */
xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info);
xylem_status link_connect(xylem_link *link, const uint8_t *address);
void link_break(xylem_link *link, const char *what, int error);
void link_hang_up(xylem_link *link);
void link_close(xylem_link *link);
void link_free(xylem_link *link);
void read_connection_events(xylem_endpoint *endpoint);
void turn_callers_away(xylem_endpoint *endpoint); /* once its links have hung up */

/* transfer.c */
size_t link_write(xylem_link *link, const xylem_write *writes, size_t count);
void link_expect_notifications(xylem_link *link);
void post_receives(xylem_endpoint *endpoint);
/* Sets *drained if the queue was seen empty. */
size_t read_completions(xylem_endpoint *endpoint, xylem_event *events, size_t capacity, bool *drained);

/* A completion queue that an adapter fills cannot grow. This is 1 MiB of entries on most. */
enum {
    ADAPTER_COMPLETIONS = 16383
};

#define CLOSE(object)                                                                                        \
    do {                                                                                                     \
        if (object)                                                                                          \
            (void)fi_close(&(object)->fid);                                                                  \
        (object) = NULL;                                                                                     \
    } while (0)

#endif
