/* Puts placeholders on closed standard streams, and takes them away again. */
#include "util/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum {
    STREAM_COUNT = STDERR_FILENO + 1
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned reservations;
static unsigned placeholders; /* a bit for each stream */

static bool any_stream_is_closed(void)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            return true;
    return false;
}

/* The kernel gives out the lowest free number, so this never displaces what another thread has just opened.
 */
static void add_placeholders(void)
{
    while (any_stream_is_closed()) {
        int placeholder = open("/", O_PATH | O_CLOEXEC);
        if (placeholder >= STREAM_COUNT)
            close(placeholder);
        if (placeholder < 0 || placeholder >= STREAM_COUNT)
            return;
        placeholders |= 1U << placeholder;
    }
}

/* The program may have put a stream of its own there meanwhile. */
static bool still_holds_placeholder(int stream)
{
    int flags = placeholders >> stream & 1 ? fcntl(stream, F_GETFL) : -1;
    return flags >= 0 && flags & O_PATH;
}

static void remove_placeholders(void)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (still_holds_placeholder(stream))
            close(stream);
    placeholders = 0;
}

bool streams_reserve(void)
{
    int cause = errno;
    pthread_mutex_lock(&lock);
    reservations++;
    add_placeholders();
    bool any_closed = placeholders != 0;
    pthread_mutex_unlock(&lock);
    errno = cause;
    return any_closed;
}

void streams_release(void)
{
    int cause = errno;
    pthread_mutex_lock(&lock);
    /* A child that was forked within a reservation starts with none. */
    if (reservations > 0 && --reservations == 0)
        remove_placeholders();
    pthread_mutex_unlock(&lock);
    errno = cause;
}

int move_off_streams(int descriptor)
{
    if (descriptor < 0 || descriptor >= STREAM_COUNT)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STREAM_COUNT);
    close(descriptor);
    return moved;
}

/* The threads that held reservations are gone. */
static void reset_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    reservations = 0;
    remove_placeholders();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
