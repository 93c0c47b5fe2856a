/* Loads the transport under test, and checks every event that its two endpoints report. */
#include "pair.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <netdb.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* Fewer than a test has pending, so that a transport has to keep the rest. */
enum {
    POLL_CAPACITY = 5
};
/* Notifications use all four bytes, each differently, so that truncation or a wrong byte order shows. */
static const uint32_t NOTIFICATION_BASE = 0xfedc0000;

const xylem_transport *transport;
struct side alice, bob;
struct transfer transfers[MAX_WRITES];
size_t transfer_count;
uint32_t link_depth = DEPTH;
uint16_t first_port, last_port;

static _Thread_local char error_text[512];

__attribute__((format(printf, 2, 3))) static xylem_status record(xylem_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error_text, sizeof error_text, format, arguments);
    va_end(arguments);
    return status;
}

__attribute__((format(printf, 2, 3))) static void print(xylem_log_level level, const char *format, ...)
{
    if (level > XYLEM_LOG_WARN)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    (void)fputc('\n', stderr);
}

static const xylem_services services = {.size = sizeof services, .fail = record, .log = print};

const char *last_error(void)
{
    return error_text;
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

uint8_t pattern(unsigned seed, size_t index)
{
    return (uint8_t)(1 + ((index + 1) * 2654435761U + (index >> 8) + (size_t)seed * 97) % 255);
}

static const char *variable(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static struct addrinfo *resolve_route(void)
{
    char root[NI_MAXHOST];
    (void)snprintf(root, sizeof root, "%s", variable("XYLEM_ROOT", "127.0.0.1:0"));
    char *port = strrchr(root, ':');
    if (port)
        *port = '\0';
    root[strcspn(root, "]")] = '\0';

    const char *host = variable("TRANSPORT_ROUTE", root + (root[0] == '['));
    struct addrinfo *route;
    int error = getaddrinfo(host, NULL, NULL, &route);
    cr_assert_eq(error, 0, "cannot resolve %s: %s", host, gai_strerror(error));
    return route;
}

xylem_status open_device(struct side *side)
{
    struct addrinfo *route = resolve_route();
    xylem_device_request request = {
        .size = sizeof request,
        .services = &services,
        .route = route->ai_addr,
        .devices = variable("TRANSPORT_DEVICES", ""),
        .provider = variable("TRANSPORT_PROVIDER", ""),
        .traffic_class = -1,
        .service_level = -1,
        .pkey = -1,
        .first_port = first_port,
        .last_port = last_port,
    };
    side->info.size = sizeof side->info;
    xylem_status status = transport->open_device(&request, &side->device, &side->info);
    freeaddrinfo(route);
    return status;
}

void load_module(void)
{
    const char *path = getenv("TRANSPORT_MODULE");
    cr_assert_not_null(path, "set TRANSPORT_MODULE to the path of a libxylem-NAME.so");
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    transport = module ? dlsym(module, "xylem_transport_module") : NULL;
    const char *cause = dlerror(); /* Criterion evaluates a message twice, and this answers only once */
    cr_assert_not_null(transport, "%s", cause);
    cr_assert_eq(transport->version, XYLEM_TRANSPORT_VERSION);
    cr_assert(transport->write != NULL, "%s does not write", path);
}

void pair_open(void)
{
    load_module();
    cr_assert_eq(open_device(&alice), XYLEM_OK, "%s", error_text);
    if (alice.info.exclusive)
        cr_assert_eq(open_device(&bob), XYLEM_OK, "%s", error_text);
    else
        bob = alice;
    cr_assert_eq(transport->open_endpoint(alice.device, &alice.endpoint), XYLEM_OK, "%s", error_text);
    cr_assert_eq(transport->open_endpoint(bob.device, &bob.endpoint), XYLEM_OK, "%s", error_text);
}

void close_endpoint(struct side *side)
{
    if (side->endpoint)
        transport->close_endpoint(side->endpoint);
    side->endpoint = NULL;
}

static void release_buffers(struct side *side)
{
    for (size_t i = 0; i < side->buffer_count; i++) {
        transport->deregister_memory(side->device, side->buffers[i].region);
        munmap(side->buffers[i].bytes, side->buffers[i].size);
    }
}

void pair_close(void)
{
    close_endpoint(&alice);
    close_endpoint(&bob);
    release_buffers(&alice);
    release_buffers(&bob);
    if (bob.device && bob.device != alice.device)
        transport->close_device(bob.device);
    if (alice.device)
        transport->close_device(alice.device);
}

static void open_end(struct side *side, size_t index)
{
    struct end *end = &side->ends[index];
    xylem_link_request request = {
        .size = sizeof request, .context = end, .depth = link_depth, .active = side == &alice};
    end->info.size = sizeof end->info;
    cr_assert_eq(transport->open_link(side->endpoint, &request, &end->link, &end->info), XYLEM_OK, "%s",
                 error_text);
}

void open_links(size_t index)
{
    open_end(&alice, index);
    open_end(&bob, index);
}

void connect_end(struct side *side, size_t index)
{
    const struct side *other = side == &alice ? &bob : &alice;
    cr_assert_eq(transport->connect(side->ends[index].link, other->ends[index].info.address), XYLEM_OK, "%s",
                 error_text);
}

void connect_links(size_t count)
{
    for (size_t i = 0; i < count; i++)
        open_links(i);
    for (size_t i = 0; i < count; i++) {
        connect_end(&alice, i);
        connect_end(&bob, count - 1 - i);
    }
    step_both_until(&alice.connected, count);
    step_both_until(&bob.connected, count);
}

static struct buffer *map_buffer(struct side *side, size_t size)
{
    cr_assert_lt(side->buffer_count, MAX_BUFFERS);
    struct buffer *buffer = &side->buffers[side->buffer_count];
    buffer->size = size;
    buffer->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(buffer->bytes, MAP_FAILED);
    return buffer;
}

static struct buffer *register_buffer(struct side *side, struct buffer *buffer, bool writable)
{
    cr_assert_eq(transport->register_memory(side->device, buffer->bytes, buffer->size, writable,
                                            &buffer->region, &buffer->remote),
                 XYLEM_OK, "%s", error_text);
    side->buffer_count++;
    return buffer;
}

struct buffer *source_buffer(struct side *side, size_t size, unsigned seed)
{
    struct buffer *buffer = map_buffer(side, size);
    for (size_t i = 0; i < size; i++)
        buffer->bytes[i] = pattern(seed, i);
    cr_assert_eq(mprotect(buffer->bytes, size, PROT_READ), 0);
    return register_buffer(side, buffer, false);
}

struct buffer *target_buffer(struct side *side, size_t size)
{
    return register_buffer(side, map_buffer(side, size), true);
}

xylem_write inline_write(const uint8_t *from, const struct buffer *to, size_t offset, size_t bytes)
{
    cr_assert(transfer_count < MAX_WRITES && offset + bytes <= to->size);
    transfers[transfer_count] =
        (struct transfer){.source = from, .target = to->bytes + offset, .bytes = bytes};
    return (xylem_write){
        .source = from,
        .bytes = bytes,
        .target = {to->remote.address + offset, to->remote.key},
        .notification = NOTIFICATION_BASE + (uint32_t)transfer_count++,
    };
}

xylem_write registered_write(const struct buffer *from, const struct buffer *to, size_t offset, size_t bytes)
{
    xylem_write write = inline_write(from->bytes + offset, to, offset, bytes);
    write.region = from->region;
    write.context = &transfers[transfer_count - 1];
    return write;
}

static void on_written(struct side *side, struct transfer *transfer)
{
    cr_assert(transfer >= transfers && transfer < transfers + transfer_count,
              "WRITTEN has a foreign context");
    cr_assert_eq(++transfer->written, 1, "write %td was reported WRITTEN twice", transfer - transfers);
    side->written++;
}

static void on_notified(struct side *side, uint32_t notification)
{
    size_t number = notification - NOTIFICATION_BASE;
    cr_assert_lt(number, transfer_count, "nobody sent notification %#x", notification);
    struct transfer *transfer = &transfers[number];
    cr_assert_eq(++transfer->notified, 1, "write %zu was notified twice", number);
    cr_assert_eq(memcmp(transfer->source, transfer->target, transfer->bytes), 0,
                 "write %zu was notified before its %zu bytes had landed", number, transfer->bytes);
    cr_assert_eq(side->failed, 0, "a notification followed FAILED");
    side->notified++;
}

static struct end *end_of(struct side *side, void *context)
{
    struct end *end = context;
    cr_assert(end >= side->ends && end < side->ends + MAX_LINKS, "the event names no link (%s)", error_text);
    cr_assert_eq(end->closed, 0, "an event followed CLOSED");
    return end;
}

static void on_event(struct side *side, const xylem_event *event, bool last)
{
    switch (event->kind) {
    case XYLEM_EVENT_WRITTEN:
        on_written(side, event->context);
        break;
    case XYLEM_EVENT_NOTIFIED:
        on_notified(side, event->notification);
        break;
    case XYLEM_EVENT_CONNECTED:
        cr_assert_eq(++end_of(side, event->context)->connected, 1, "CONNECTED came twice");
        side->connected++;
        break;
    case XYLEM_EVENT_FAILED:
        cr_assert(side->may_fail, "FAILED: %s", error_text);
        cr_assert(last, "FAILED is not the last of its batch");
        cr_assert_str_not_empty(error_text, "FAILED has no cause");
        cr_assert_eq(++end_of(side, event->context)->failed, 1, "FAILED came twice");
        side->failed++;
        break;
    case XYLEM_EVENT_CLOSED:
        cr_assert_eq(++end_of(side, event->context)->closed, 1, "CLOSED came twice");
        side->closed++;
        break;
    }
}

void step(struct side *side)
{
    if (!side->endpoint)
        return;
    xylem_event events[POLL_CAPACITY];
    size_t count = transport->poll(side->endpoint, events, POLL_CAPACITY);
    if (count > POLL_CAPACITY)
        cr_assert_fail("poll returned %zu events", count);
    for (size_t i = 0; i < count; i++)
        on_event(side, &events[i], i + 1 == count);
    if (count == 0)
        sched_yield();
}

void step_for(struct side *side, double seconds)
{
    for (double end = now() + seconds; now() < end;)
        step(side);
}

void step_both_until(const size_t *counter, size_t value)
{
    for (double deadline = now() + PATIENCE_SECONDS; *counter < value && now() < deadline;) {
        step(&alice);
        step(&bob);
    }
    cr_assert_geq(*counter, value, "only %zu of %zu events came", *counter, value);
}

void post(struct side *side, size_t link, const xylem_write *writes, size_t count)
{
    size_t accepted = transport->write(side->ends[link].link, writes, count);
    for (double deadline = now() + PATIENCE_SECONDS; accepted < count && now() < deadline;) {
        step(&alice);
        step(&bob);
        accepted += transport->write(side->ends[link].link, writes + accepted, count - accepted);
    }
    cr_assert_eq(accepted, count, "%zu of %zu writes were accepted", accepted, count);
}
