/* Keeps the descriptors of a transport, and of the libraries that it calls, off closed standard streams. */
#ifndef XYLEM_TRANSPORT_STREAMS_H
#define XYLEM_TRANSPORT_STREAMS_H

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

struct reservation {
    void (*release)(void); /* null if the library is too old to reserve */
    bool any_closed;
};

static inline void reservation_end(const struct reservation *reservation)
{
    if (reservation->release)
        reservation->release();
}

#define CAN_RESERVE_STREAMS(services)                                                                        \
    ((services)->size > offsetof(xylem_services, release_streams) && (services)->reserve_streams)

/* Declares `reservation`, which lasts until the end of the block. */
#define RESERVE_STREAMS_THROUGH(services)                                                                    \
    __attribute__((cleanup(reservation_end), unused)) const struct reservation reservation =                 \
        CAN_RESERVE_STREAMS(services)                                                                        \
            ? (struct reservation){(services)->release_streams, (services)->reserve_streams()}               \
            : (struct reservation)                                                                           \
    {                                                                                                        \
        0                                                                                                    \
    }

/* For a new descriptor that is to last, since a reservation misses a stream that is closed just after it. */
static inline int kept_off_streams(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

#endif
