/* What the costless transport exports besides its table. */
#ifndef XYLEM_BENCH_COSTLESS_H
#define XYLEM_BENCH_COSTLESS_H

#include <stdint.h>

typedef void flight_observer(uint64_t bytes);

/* While this is set the wire is endlessly long: writes land only when their sender can do no more and is
 * about to sleep. The observer is then told how many bytes were in flight. */
extern flight_observer *_Atomic costless_observer __attribute__((visibility("default")));

#endif
