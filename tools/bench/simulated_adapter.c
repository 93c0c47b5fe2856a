/* A transport that joins the threads of one process by simulated adapters, on a virtual clock.
 *
 * Each endpoint is a port. A write takes its turn on the sender's port and on the receiver's, lands a latency
 * later, and is reported to its sender after another. The processor takes no time: the clock moves on to the
 * next event once every rank has polled in vain. */
#include "simulated_adapter.h"

#include "pretend_device.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_INLINE = 256,
    MAX_WRITE = 1 << 30,
    IDLE_PASSES = 4 /* over all of a rank's adapters */
};

struct happening {
    struct happening *next;
    double time;
    xylem_endpoint *endpoint;
    xylem_event event;
    xylem_write write; /* that lands then, or of no bytes */
    uint8_t inlined[MAX_INLINE];
};

struct xylem_link {
    xylem_link *next, *peer;
    xylem_endpoint *endpoint;
    void *context;
};

/* Never freed, since its peers' links may outlast it. */
struct xylem_endpoint {
    xylem_link *links;
    double sends_until, receives_until;
    bool is_closed;
};

struct simulated_network simulated_network;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct happening *future; /* in the order of time */
static double virtual_now;
static bool has_entered[MOST_SIMULATED_RANKS];
static unsigned vain_polls[MOST_SIMULATED_RANKS]; /* since anything happened */
static _Thread_local int own_rank = -1;

static void *zeros(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

static struct happening *plan(double time, xylem_endpoint *endpoint, xylem_event event)
{
    struct happening **place = &future, *happening = zeros(sizeof *happening);
    while (*place && (*place)->time <= time)
        place = &(*place)->next;
    *happening = (struct happening){*place, time, endpoint, .event = event};
    memset(vain_polls, 0, sizeof vain_polls);
    return *place = happening;
}

static double set_entered(int rank, bool entered)
{
    pthread_mutex_lock(&lock);
    has_entered[rank] = entered;
    vain_polls[rank] = 0;
    double now = virtual_now;
    pthread_mutex_unlock(&lock);
    own_rank = entered ? rank : -1;
    return now;
}

double simulation_enter(int rank)
{
    return set_entered(rank, true);
}

double simulation_leave(int rank)
{
    return set_entered(rank, false);
}

static xylem_status open_device(const xylem_device_request *request, xylem_device **device,
                                xylem_device_info *info)
{
    *device = zeros(1);
    *info = (xylem_device_info){.size = info->size,
                                .max_write = MAX_WRITE,
                                .latency = simulated_network.latency,
                                .bandwidth = simulated_network.bandwidth,
                                .pins = true,
                                .count = simulated_network.adapters,
                                .network = 1 + request->index};
    snprintf(info->name, sizeof info->name, "simulated%u", request->index);
    return XYLEM_OK;
}

static void close_device(xylem_device *device)
{
    free(device);
}

static xylem_status open_endpoint(xylem_device *device, xylem_endpoint **endpoint)
{
    (void)device;
    *endpoint = zeros(sizeof **endpoint);
    return XYLEM_OK;
}

static void forget_closed(void)
{
    for (struct happening **place = &future, *happening; (happening = *place);)
        if (happening->endpoint->is_closed) {
            *place = happening->next;
            free(happening);
        } else {
            place = &happening->next;
        }
}

static void close_endpoint(xylem_endpoint *endpoint)
{
    pthread_mutex_lock(&lock);
    endpoint->is_closed = true;
    forget_closed();
    pthread_mutex_unlock(&lock);
}

static xylem_status open_link(xylem_endpoint *endpoint, const xylem_link_request *request,
                              xylem_link **opened, xylem_link_info *info)
{
    xylem_link *link = zeros(sizeof *link);
    *link = (xylem_link){endpoint->links, .endpoint = endpoint, .context = request->context};
    *opened = endpoint->links = link;
    memcpy(info->address, (const void *)&link, sizeof(xylem_link *));
    info->max_inline = MAX_INLINE;
    return XYLEM_OK;
}

static xylem_status connect_link(xylem_link *link, const uint8_t *address)
{
    memcpy((void *)&link->peer, address, sizeof(xylem_link *));
    pthread_mutex_lock(&lock);
    plan(virtual_now, link->endpoint, (xylem_event){XYLEM_EVENT_CONNECTED, .context = link->context});
    pthread_mutex_unlock(&lock);
    return XYLEM_OK;
}

static void post(xylem_link *link, const xylem_write *write)
{
    xylem_endpoint *from = link->endpoint, *to = link->peer->endpoint;
    double on_the_wire = (double)write->bytes / simulated_network.bandwidth;
    double start = fmax(virtual_now, from->sends_until);
    from->sends_until = start + on_the_wire;
    double lands = to->receives_until =
        fmax(start + simulated_network.latency, to->receives_until) + on_the_wire;
    if (write->context)
        plan(lands + simulated_network.latency, from,
             (xylem_event){XYLEM_EVENT_WRITTEN, .context = write->context});
    if (to->is_closed)
        return;
    struct happening *landing =
        plan(lands, to, (xylem_event){XYLEM_EVENT_NOTIFIED, .notification = write->notification});
    landing->write = *write;
    if (write->bytes <= MAX_INLINE)
        landing->write.source = memcpy(landing->inlined, write->source, write->bytes);
}

static size_t write_all(xylem_link *link, const xylem_write *writes, size_t count)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++)
        post(link, &writes[i]);
    pthread_mutex_unlock(&lock);
    return count;
}

static void advance_if_all_wait(void)
{
    if (own_rank >= 0)
        vain_polls[own_rank]++;
    for (int rank = 0; rank < MOST_SIMULATED_RANKS; rank++)
        if (has_entered[rank] && vain_polls[rank] < IDLE_PASSES * simulated_network.adapters)
            return;
    const struct happening *next = future;
    while (next && next->time <= virtual_now)
        next = next->next;
    if (next)
        virtual_now = next->time;
    memset(vain_polls, 0, sizeof vain_polls);
}

static size_t poll_endpoint(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    size_t count = 0;
    pthread_mutex_lock(&lock);
    for (struct happening **place = &future, *due;
         count < capacity && (due = *place) && due->time <= virtual_now;) {
        if (due->endpoint != endpoint) {
            place = &due->next;
            continue;
        }
        if (due->write.bytes) /* NOLINTNEXTLINE(performance-no-int-to-ptr): a target is an address in this
                                 process */
            memcpy((void *)(uintptr_t)due->write.target.address, due->write.source, due->write.bytes);
        events[count++] = due->event;
        *place = due->next;
        free(due);
    }
    if (count)
        memset(vain_polls, 0, sizeof vain_polls);
    else
        advance_if_all_wait();
    bool is_idle = own_rank < 0 || vain_polls[own_rank] >= IDLE_PASSES * simulated_network.adapters;
    pthread_mutex_unlock(&lock);
    if (is_idle)
        sched_yield();
    return count;
}

/* A rank that slept would hold the clock up. */
static bool arm(xylem_endpoint *endpoint, int *descriptor)
{
    (void)endpoint;
    *descriptor = -1;
    return own_rank < 0;
}

const xylem_transport xylem_transport_module = {
    .size = sizeof(xylem_transport),
    .version = XYLEM_TRANSPORT_VERSION,
    .name = "simulated",
    .open_device = open_device,
    .close_device = close_device,
    .reaches = reaches,
    .open_endpoint = open_endpoint,
    .close_endpoint = close_endpoint,
    .open_link = open_link,
    .connect = connect_link,
    .poll = poll_endpoint,
    .arm = arm,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .write = write_all,
};
