/* Thin wrappers over the operating system. */
#include "util/system.h"

#include "util/clock.h"
#include "util/numbers.h"
#include "util/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

struct phrase host_name(void)
{
    struct utsname names;
    return phrase("%s", uname(&names) == 0 ? names.nodename : "unknown");
}

bool read_first_line(const char *path, char *line, size_t capacity)
{
    RESERVE_STANDARD_STREAMS();
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file >= 0 ? read(file, line, capacity - 1) : -1;
    descriptor_close(&file);
    if (length < 0)
        return false;
    line[length] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return true;
}

uint64_t machine_id(void)
{
    struct phrase id;
    if (!read_first_line("/proc/sys/kernel/random/boot_id", id.text, sizeof id.text) || !id.text[0])
        id = host_name();
    return hash_bytes(HASH_START, id.text, strlen(id.text));
}

xylem_status random_bytes(void *out, size_t bytes)
{
    ssize_t got;
    do
        got = getrandom(out, bytes, 0);
    while (got < 0 && errno == EINTR);
    return got == (ssize_t)bytes ? XYLEM_OK : fail_errno(XYLEM_ERR_RESOURCE, "cannot get random bytes");
}

bool secrets_equal(const void *a, const void *b, size_t bytes)
{
    volatile unsigned difference = 0;
    for (size_t i = 0; i < bytes; i++)
        difference |= ((const uint8_t *)a)[i] ^ ((const uint8_t *)b)[i];
    return difference == 0;
}

xylem_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    RESERVE_STANDARD_STREAMS(); /* naming a thread opens a file */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        errno = error;
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return XYLEM_OK;
}

xylem_status bell_open(int *bell)
{
    RESERVE_STANDARD_STREAMS();
    *bell = move_off_streams(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return *bell >= 0 ? XYLEM_OK : fail_errno(XYLEM_ERR_RESOURCE, "cannot create an eventfd");
}

void bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void bell_silence(int bell)
{
    eventfd_t rings;
    eventfd_read(bell, &rings);
}

bool descriptor_await(int descriptor, short events, double deadline)
{
    struct pollfd wanted = {.fd = descriptor, .events = events};
    do
        if (poll(&wanted, 1, milliseconds_until(deadline)) > 0)
            return true;
    while (clock_awake() < deadline);
    return false;
}

void descriptor_close(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}
