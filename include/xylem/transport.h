/* What a transport implements: devices, links between two ranks, and either remote writes or mappings.
 *
 * A transport is a module, libxylem-NAME.so, that exports one table under the name `xylem_transport_module`.
 * It knows nothing of ranks or collectives, and needs no symbol from libxylem.
 *
 * Threads: a device's calls may come from any thread at any time, also while its endpoints are in use. An
 * endpoint and its links are used by one thread at a time. No call waits for the peer's program. connect and
 * poll may wait briefly for the kernel to resolve an address, and close_endpoint, for a bounded time, for
 * accepted writes to leave.
 *
 * Growth: a structure that starts with `size` grows at its end, so touch no field beyond the size that the
 * other side has set. A new field never lies in the old padding, so it always changes the size. The other
 * structures change only with XYLEM_TRANSPORT_VERSION, and older versions stay accepted. */
#ifndef XYLEM_TRANSPORT_H
#define XYLEM_TRANSPORT_H

#include <xylem.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XYLEM_TRANSPORT_VERSION 1
#define XYLEM_DEVICE_NAME_BYTES 64
#define XYLEM_DEVICE_ADDRESS_BYTES 64
#define XYLEM_DEVICE_PATH_BYTES 256
#define XYLEM_LINK_ADDRESS_BYTES 192

struct sockaddr;

/* Each transport defines these four for itself. */
typedef struct xylem_device xylem_device;     /* an adapter's port, with its registrations */
typedef struct xylem_region xylem_region;     /* memory registered with a device */
typedef struct xylem_endpoint xylem_endpoint; /* one communicator's links and completions on a device */
typedef struct xylem_link xylem_link;         /* a connection to one peer */

/* The library's services. They outlive every device. */
typedef struct {
    size_t size;
    /* Makes the text this thread's last error, and returns the status. Every failure goes through it. */
    xylem_status (*fail)(xylem_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
    void (*log)(xylem_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
    /* Between these two, no new descriptor gets the number of a standard stream that the program has closed.
     * They nest and keep errno, and the first tells whether a stream is closed. open_device runs between
     * them. */
    bool (*reserve_streams)(void);
    void (*release_streams)(void);
} xylem_services;

/* Valid only during open_device, but for the services. */
typedef struct {
    size_t size;
    const xylem_services *services;
    const struct sockaddr *route; /* this host's address on the route to the rendezvous; IPv4 or IPv6 */
    const char *devices;          /* the settings of these names; "" and -1 stand for unset */
    const char *provider;
    int traffic_class;
    int service_level;
    int pkey;
    uint16_t first_port, last_port; /* the only TCP and UDP ports to listen on; both 0 for any */
    uint32_t index;                 /* which of the host's usable devices, best first; below their `count` */
    /* Unless it is "", open the device that had this name, whatever its index is by now. */
    const char *name;
    const char *gid;      /* three more settings; null or "" if this is unset... */
    int ack_timeout;      /* ...0 if this is... */
    int adaptive_routing; /* ...and here 1 for on, -1 for off and 0 for unset */
    /* The caller will ask about GPU memory. Otherwise do nothing that would load a GPU's driver. */
    bool for_gpu_memory;
} xylem_device_request;

/* What a device lets the library do. */
typedef enum {
    XYLEM_DEVICE_CLOSES_LINKS = 1, /* close_link works, so a link that fails can be replaced */
    /* The peer is notified of every write that was WRITTEN, even if the link then fails or closes. Without
     * this, the library keeps the data until the peer has acknowledged it. */
    XYLEM_DEVICE_WRITTEN_IS_DELIVERED = 2
} xylem_device_ability;

/* The library zeroes this and sets its size; open_device fills in the rest. */
typedef struct {
    size_t size;
    char name[XYLEM_DEVICE_NAME_BYTES];          /* for messages: "mlx5_0:1" */
    uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES]; /* what a peer passes to `reaches` */
    uint64_t max_write;                          /* the longest single write; at least 256 */
    double latency;                              /* seconds, one way, for a small write */
    double bandwidth;                            /* bytes a second, each way */
    double register_seconds;                     /* to register and deregister once... */
    double register_seconds_per_byte;            /* ...plus this for each byte; timed anew if it pins */
    bool pins;                                   /* registration counts against the locked-memory limit */
    /* It serves one endpoint, which opens before any registration and closes before the last is undone. */
    bool exclusive;
    uint32_t count;   /* of usable devices on this host, this one included; 0 stands for 1 */
    uint64_t network; /* equal for devices on one subnet, which are paired first; 0 if unknown */
    char sysfs_path[XYLEM_DEVICE_PATH_BYTES]; /* of its PCI function, which tells its NUMA node; or "" */
    uint64_t abilities;                       /* of xylem_device_ability */
    double retransmit_seconds; /* for which one lost packet may hold a write up; 0 if that is brief */
    uint32_t paths;            /* links to one peer that it takes to fill it, as on a bond; 0 stands for 1 */
    bool guesses_bandwidth;    /* so the library times the network, even for a device that pins */
} xylem_device_info;

/* How a peer names registered memory. */
typedef struct {
    uint64_t address; /* of the first byte; a peer adds offsets to it */
    uint64_t key;
} xylem_remote;

/* How an adapter gets at a GPU's memory. */
typedef enum {
    XYLEM_GPU_BY_ADDRESS, /* the GPU's driver lends it the pages, as nvidia-peermem does */
    XYLEM_GPU_BY_DMA_BUF
} xylem_gpu_access;

/* The CPU faults on it, so a transport never reads it, not even to put a small write inline. */
typedef struct {
    size_t size;
    xylem_gpu_access access;
    int dma_buf;     /* BY_DMA_BUF: its descriptor, which stays the library's... */
    uint64_t offset; /* ...and where in it the page that holds `address` lies */
    void *address;   /* as the GPU knows it, and as a write names its source */
    size_t bytes;
} xylem_gpu_memory;

typedef struct {
    size_t size;
    void *context; /* comes back in this link's CONNECTED, FAILED and CLOSED events */
    /* The peer never has more writes on their way than this, counted until poll reports them. */
    uint32_t depth;
    bool active; /* true on exactly one of the link's two ends */
    /* How many links this one replaces. The library has then told the user, so a setback needs no warning. */
    uint64_t epoch;
} xylem_link_request;

/* The library zeroes this and sets its size; open_link fills in the rest. */
typedef struct {
    size_t size;
    uint8_t address[XYLEM_LINK_ADDRESS_BYTES]; /* reaches the peer in private, so it can hold a secret */
    uint32_t max_inline;                       /* the longest inline write; may be 0 */
} xylem_link_info;

/* A write with a context ends in exactly one WRITTEN event, unless its link fails or closes first. One
 * without is inline: it has no region and no event, its source is free once it is accepted, and it must reach
 * the peer with no further call on this side. */
typedef struct {
    const void *source;
    xylem_region *region; /* holds the source */
    uint64_t bytes;       /* never 0 */
    xylem_remote target;
    uint32_t notification;
    void *context;
} xylem_write;

typedef enum {
    XYLEM_EVENT_WRITTEN,   /* the source of the write with this context is free again */
    XYLEM_EVENT_NOTIFIED,  /* a peer's write has landed, which proves nothing of others; it has no context */
    XYLEM_EVENT_CONNECTED, /* this end of the link can receive, and can send once the other end can receive */
    XYLEM_EVENT_FAILED,    /* the link is dead, or with a null context the endpoint; see `poll` */
    XYLEM_EVENT_CLOSED     /* see `close_link` */
} xylem_event_kind;

typedef struct {
    xylem_event_kind kind;
    uint32_t notification;
    void *context;
} xylem_event;

typedef struct {
    size_t size;
    uint32_t version; /* XYLEM_TRANSPORT_VERSION */
    const char *name;

    /* UNSUPPORTED means that the host has no such hardware, which `auto` passes over in silence. */
    xylem_status (*open_device)(const xylem_device_request *request, xylem_device **device,
                                xylem_device_info *info);
    void (*close_device)(xylem_device *device);
    /* Whether this device might talk to the one with that address. It sorts devices into disjoint groups.
     * Where a host has several, the library tries their links, and leaves out those that fail or stay silent.
     */
    bool (*reaches)(xylem_device *device, const uint8_t *address);

    xylem_status (*open_endpoint)(xylem_device *device, xylem_endpoint **endpoint);
    /* Closes its links too. Once it returns, nothing reads or writes memory on their behalf. */
    void (*close_endpoint)(xylem_endpoint *endpoint);

    /* Both ends open a link, the library swaps their addresses, and both connect, in either order. The
     * library writes only after both ends have reported CONNECTED. */
    xylem_status (*open_link)(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **link,
                              xylem_link_info *info);
    xylem_status (*connect)(xylem_link *link, const uint8_t *address);

    /* Makes progress and returns the number of events. A FAILED event is the last of its batch, follows a
     * call of `fail` with its cause, comes once for a link, and follows every notification that the link
     * brought. It need not end the link's use of memory: only closing does. */
    size_t (*poll)(xylem_endpoint *endpoint, xylem_event *events, size_t capacity);
    /* False if poll has work now. Otherwise *descriptor turns readable when it has; -1 asks for polling. */
    bool (*arm)(xylem_endpoint *endpoint, int *descriptor);

    /* A transport that writes has these three. Only `writable` memory may be a target; other memory may be
     * read-only. `write` accepts a prefix of the writes and returns its length; the rest are offered again
     * after a poll. Its errors come as FAILED events. */
    xylem_status (*register_memory)(xylem_device *device, void *memory, size_t bytes, bool writable,
                                    xylem_region **region, xylem_remote *remote);
    void (*deregister_memory)(xylem_device *device, xylem_region *region);
    size_t (*write)(xylem_link *link, const xylem_write *writes, size_t count);

    /* A transport that maps has these three instead. `share` hands over a sealed memfd; from then on the
     * peer's `map` of that id gives a read-only view, which lasts until its endpoint closes. `wake` makes the
     * peer's armed descriptor readable. */
    xylem_status (*share)(xylem_link *link, uint64_t id, int memfd);
    xylem_status (*map)(xylem_link *link, uint64_t id, const void **memory, size_t *bytes);
    void (*wake)(xylem_link *link);

    /* For a device that CLOSES_LINKS. Closes a link in any state, without waiting for the peer. Poll soon
     * reports CLOSED, after every other event and notification of the link. From then on nothing reads or
     * writes memory on the link's behalf, and the link is gone. */
    void (*close_link)(xylem_link *link);

    /* A transport that writes between GPUs has all three of these. `check_gpu_access` tries what it can with
     * no GPU, a flush included, and fails with the reason and a remedy. The others are called only after it
     * has succeeded for that adapter, though perhaps before the adapter was opened afresh. The region serves
     * as source and target, and `deregister_memory` undoes it. */
    xylem_status (*check_gpu_access)(xylem_device *device, xylem_gpu_access access);
    xylem_status (*register_gpu_memory)(xylem_device *device, const xylem_gpu_memory *memory,
                                        xylem_region **region, xylem_remote *remote);
    /* A notification does not prove that its write has come all the way to the GPU. Once this returns, every
     * write that the device has notified of has. `place` is a byte of the region, as a peer would name it.
     * It waits, for a bounded time, for the adapter alone. */
    xylem_status (*flush)(xylem_device *device, xylem_region *region, xylem_remote place);
} xylem_transport;

extern const xylem_transport xylem_transport_module __attribute__((visibility("default")));

#ifdef __cplusplus
}
#endif

#endif
