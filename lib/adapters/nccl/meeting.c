/* Listens and dials. The caller greets with the handle's secret, and the listener answers in kind. */
#include "meeting.h"

#include "util/clock.h"
#include "util/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Changes with anything that the two ends exchange. It also tells byte orders apart. */
#define PROTOCOL (UINT64_C(0x78796c656d030000) | sizeof(struct link_note))

enum {
    MOST_CALLERS = 16, /* that have yet to show the secret */
    MOST_REDIALS = 8
};

static const double seconds_between_calls = 0.25;

_Static_assert(sizeof(struct handle) <= NCCL_HANDLE_BYTES, "the handle must fit NCCL's buffer");

struct greeting {
    uint8_t secret[SECRET_BYTES];
    struct terms terms;
};

/* One thread at a time uses it. */
struct listener {
    struct list node;
    struct origin origin;
    struct handle handle;
    int socket;
    struct line callers[MOST_CALLERS]; /* oldest first */
    size_t caller_count;
    struct connection *connection; /* whose link is coming up */
};

/* In the list between calls, and the calling thread's during one. */
struct attempt {
    struct list node;
    struct origin origin;
    struct handle handle;
    struct line line;
    bool greeted;
    unsigned redials;
    int setback; /* the errno of the latest call that reached no host, or 0 */
    double next_call, deadline;
    struct connection *connection; /* whose link is coming up */
};

static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list attempts = {&attempts, &attempts}, listeners = {&listeners, &listeners};

static void greet(struct line *line, const struct handle *handle, struct origin origin)
{
    struct greeting greeting = {.terms = terms_of(origin)};
    memcpy(greeting.secret, handle->secret, SECRET_BYTES);
    line_send(line, &greeting, sizeof greeting);
}

static bool hear_greeting(struct line *line, const struct handle *handle, struct terms *terms)
{
    struct greeting greeting;
    if (!line_receive(line, &greeting, sizeof greeting))
        return false;
    if (!secrets_equal(greeting.secret, handle->secret, SECRET_BYTES)) {
        line->error = EPROTO;
        return false;
    }
    *terms = greeting.terms;
    return true;
}

/* Moves the connection out once its link is up. */
static xylem_status hand_over(struct connection **pending, struct connection **out)
{
    bool open;
    TRY(connection_check_open(*pending, &open));
    if (open) {
        *out = *pending;
        *pending = NULL;
    }
    return XYLEM_OK;
}

static xylem_status start_listening(struct listener *listener)
{
    const struct host *host = listener->origin.host;
    TRY(random_bytes(listener->handle.secret, SECRET_BYTES));
    TRY(net_listen_within(host->address, host->settings.ports, host->settings.root.port, &listener->socket));
    listener->handle.address = net_local_address(listener->socket);
    return XYLEM_OK;
}

xylem_status listener_open(struct origin origin, void *handle, struct listener **out)
{
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener)
        return fail_no_memory("a listener");
    listener->origin = origin;
    listener->handle.protocol = PROTOCOL;
    xylem_status status = start_listening(listener);
    if (status != XYLEM_OK) {
        free(listener);
        return status;
    }
    memset(handle, 0, NCCL_HANDLE_BYTES);
    memcpy(handle, &listener->handle, sizeof listener->handle);
    pthread_mutex_lock(&lists_lock);
    list_append(&listeners, &listener->node);
    pthread_mutex_unlock(&lists_lock);
    *out = listener;
    return XYLEM_OK;
}

static struct line take_caller(struct listener *listener, size_t index)
{
    struct line line = listener->callers[index];
    memmove(&listener->callers[index], &listener->callers[index + 1],
            (--listener->caller_count - index) * sizeof line);
    return line;
}

static void drop_caller(struct listener *listener, size_t index)
{
    struct line line = take_caller(listener, index);
    line_close(&line);
}

/* One for each call, so that every caller is heard many times before newer ones push it out. */
static xylem_status admit_caller(struct listener *listener)
{
    int socket = net_accept(listener->socket);
    bool starved = socket < 0 && (errno == EMFILE || errno == ENFILE);
    if (starved && !listener->caller_count)
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot accept a connection");
    if (starved || (socket >= 0 && listener->caller_count == MOST_CALLERS))
        drop_caller(listener, 0);
    if (socket >= 0)
        listener->callers[listener->caller_count++] = line_on(socket);
    return XYLEM_OK;
}

static xylem_status hear_callers(struct listener *listener)
{
    for (size_t i = listener->caller_count; i-- > 0;) {
        struct terms terms;
        if (hear_greeting(&listener->callers[i], &listener->handle, &terms)) {
            struct line line = take_caller(listener, i);
            greet(&line, &listener->handle, listener->origin);
            return connection_create(line, listener->origin, terms, false, &listener->connection);
        }
        if (listener->callers[i].error)
            drop_caller(listener, i);
    }
    return XYLEM_OK;
}

xylem_status listener_accept(struct listener *listener, struct connection **connection)
{
    *connection = NULL;
    if (listener->connection)
        return hand_over(&listener->connection, connection);
    TRY(hear_callers(listener));
    return listener->connection ? XYLEM_OK : admit_caller(listener);
}

static void end_listener(struct listener *listener)
{
    while (listener->caller_count)
        drop_caller(listener, 0);
    if (listener->connection)
        connection_close(listener->connection);
    net_hang_up(&listener->socket);
    free(listener);
}

void listener_close(struct listener *listener)
{
    pthread_mutex_lock(&lists_lock);
    list_remove(&listener->node);
    pthread_mutex_unlock(&lists_lock);
    end_listener(listener);
}

static xylem_status fail_to_connect(const struct attempt *attempt, int error)
{
    bool starved = error == EMFILE || error == ENFILE;
    errno = error;
    error_set_errno("cannot connect to %s", address_text(&attempt->handle.address).text);
    if (starved)
        return XYLEM_ERR_RESOURCE;
    return fail(
        XYLEM_ERR_PEER_LOST,
        "%s; if that process is alive, check the firewall, and name an interface that all hosts share "
        "in NCCL_SOCKET_IFNAME",
        error_latest());
}

/* A lookup of the host can fail in the burst of connections at start-up. A refusal is final, since a listener
 * exists before its handle does. */
static xylem_status call_again_or_fail(struct attempt *attempt, int error)
{
    if (error != EHOSTUNREACH && error != ETIMEDOUT)
        return fail_to_connect(attempt, error);
    line_close(&attempt->line);
    attempt->greeted = false;
    attempt->setback = error;
    attempt->next_call = clock_awake() + seconds_between_calls;
    return XYLEM_OK;
}

static xylem_status call_and_greet(struct attempt *attempt)
{
    if (attempt->line.socket < 0) {
        if (clock_awake() < attempt->next_call)
            return XYLEM_OK;
        int socket = net_connect(&attempt->handle.address);
        if (socket < 0)
            return call_again_or_fail(attempt, errno);
        attempt->line = line_on(socket);
    }
    if (poll(&(struct pollfd){.fd = attempt->line.socket, .events = POLLOUT}, 1, 0) <= 0)
        return XYLEM_OK;
    int error = net_connect_error(attempt->line.socket);
    if (error && error != ECONNRESET && error != EPIPE)
        return call_again_or_fail(attempt, error);
    greet(&attempt->line, &attempt->handle, attempt->origin);
    attempt->setback = 0;
    attempt->greeted = true;
    return XYLEM_OK;
}

static xylem_status await_answer(struct attempt *attempt)
{
    struct terms terms;
    line_flush(&attempt->line);
    if (hear_greeting(&attempt->line, &attempt->handle, &terms)) {
        struct line line = attempt->line;
        attempt->line = (struct line){.socket = -1};
        return connection_create(line, attempt->origin, terms, true, &attempt->connection);
    }
    if (!attempt->line.error)
        return XYLEM_OK;
    /* A listener that is crowded by strangers may have dropped this caller before it spoke. */
    if (attempt->redials++ == MOST_REDIALS)
        return fail_to_connect(attempt, attempt->line.error == EPIPE ? ECONNRESET : attempt->line.error);
    line_close(&attempt->line);
    attempt->greeted = false;
    return XYLEM_OK;
}

static xylem_status advance(struct attempt *attempt, struct connection **connection)
{
    if (attempt->connection)
        return hand_over(&attempt->connection, connection);
    TRY(attempt->greeted ? await_answer(attempt) : call_and_greet(attempt));
    if (attempt->connection || clock_awake() <= attempt->deadline)
        return XYLEM_OK;
    if (attempt->setback)
        return fail_to_connect(attempt, attempt->setback);
    return fail(XYLEM_ERR_TIMEOUT, "%s has not accepted a connection after %s (XYLEM_TIMEOUT)",
                address_text(&attempt->handle.address).text,
                phrase_seconds(attempt->origin.host->settings.timeout).text);
}

static struct attempt *resume_attempt(const struct handle *handle)
{
    struct attempt *found = NULL;
    pthread_mutex_lock(&lists_lock);
    list_each(struct attempt, attempt, &attempts)
        if (memcmp(attempt->handle.secret, handle->secret, SECRET_BYTES) == 0)
            found = attempt;
    if (found)
        list_remove(&found->node);
    pthread_mutex_unlock(&lists_lock);
    return found;
}

static void end_attempt(struct attempt *attempt)
{
    if (attempt->connection)
        connection_close(attempt->connection);
    line_close(&attempt->line);
    free(attempt);
}

xylem_status dial(struct origin origin, const void *handle, struct connection **connection)
{
    *connection = NULL;
    struct handle wanted;
    memcpy(&wanted, handle, sizeof wanted);
    if (wanted.protocol != PROTOCOL)
        return fail(XYLEM_ERR_MISMATCH, "a peer does not use this version of the plugin; install the same "
                                        "xylem on every host, and set NCCL_NET=xylem");
    struct attempt *attempt = resume_attempt(&wanted);
    if (!attempt) {
        if (!(attempt = malloc(sizeof *attempt)))
            return fail_no_memory("a connection");
        *attempt = (struct attempt){.origin = origin,
                                    .handle = wanted,
                                    .line.socket = -1,
                                    .deadline = clock_awake() + origin.host->settings.timeout};
    }
    xylem_status status = advance(attempt, connection);
    if (status != XYLEM_OK || *connection) {
        end_attempt(attempt);
        return status;
    }
    pthread_mutex_lock(&lists_lock);
    list_append(&attempts, &attempt->node);
    pthread_mutex_unlock(&lists_lock);
    return XYLEM_OK;
}

void meetings_abandon(const void *owner)
{
    pthread_mutex_lock(&lists_lock);
    list_each_safe(struct attempt, attempt, &attempts)
        if (attempt->origin.owner == owner) {
            list_remove(&attempt->node);
            end_attempt(attempt);
        }
    list_each_safe(struct listener, listener, &listeners)
        if (listener->origin.owner == owner) {
            list_remove(&listener->node);
            end_listener(listener);
        }
    pthread_mutex_unlock(&lists_lock);
}
