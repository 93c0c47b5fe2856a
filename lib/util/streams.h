/* Keeps new descriptors off the numbers of standard streams that the program has closed.
 *
 * A descriptor on 0, 1 or 2 would take in what the program prints, and be closed when the program reopens the
 * stream. To move it afterwards leaves a gap, and cannot be done for another library. So while any thread
 * holds a reservation, a placeholder lies on each closed stream. Reads and writes fail on it as on a closed
 * one. */
#ifndef XYLEM_STREAMS_H
#define XYLEM_STREAMS_H

#include <stdbool.h>

/* True if a stream is closed. Reservations nest, and neither call changes errno. */
bool streams_reserve(void);
void streams_release(void);

/* A reservation misses a stream that is closed just after it. So a new descriptor that is to last goes
 * through here, and gets another number if it has a stream's. A failure, before or here, gives -1 and errno.
 */
int move_off_streams(int descriptor);

static inline void streams_release_at_end_of_block(const bool *reservation)
{
    (void)reservation;
    streams_release();
}

/* Reserves them until the end of the block. It comes before any call that may make a descriptor. */
#define RESERVE_STANDARD_STREAMS()                                                                           \
    __attribute__((cleanup(streams_release_at_end_of_block), unused)) const bool reservation =               \
        streams_reserve()

#endif
