/* Where the progress thread leaves an engine whose work has long stood still, so that it costs nothing until
 * a descriptor, its deadline or a summons brings it back. */
#ifndef XYLEM_PARKING_H
#define XYLEM_PARKING_H

#include "engine/engine.h"

#include <sys/epoll.h>

enum {
    ALARM_BATCH = 64
};

struct alarms {
    struct epoll_event events[ALARM_BATCH];
    int count;
};

/* While the thread does not run. Opening forgets all engines, as a forked child has to. */
xylem_status parking_open(void);
void parking_close(void);

/* For the thread alone. The first two need the engine's lock. */
bool parking_watch(struct engine *engine, const struct nap *nap); /* false if it cannot */
void parking_unwatch(struct engine *engine);
int parking_descriptor(void); /* turns readable when there are alarms; -1 while nothing is watched */
void parking_read_alarms(struct alarms *alarms);

/* These need the progress thread's lock. An engine enters from the list of the attended, and leaves to it. */
void parking_enter(struct engine *engine, double due);
void parking_leave(struct engine *engine, struct list *attended);
void parking_release(const struct alarms *alarms, struct list *attended); /* and the engines that are due */
double parking_next_due(void);

#endif
