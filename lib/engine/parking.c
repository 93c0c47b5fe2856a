/* Watches the descriptors and the deadlines of the engines that the progress thread has parked. */
#include "engine/parking.h"

#include "util/streams.h"

static int epoll = -1;
static size_t watched; /* descriptors */
static uint64_t
    last_stay; /* An alarm names a stay, since it may outlast its engine where a child has forked. */

static struct keyed_list parked; /* by stay */
static struct list timed;        /* those of them that have a deadline */
static double next_due;          /* none is due sooner */

xylem_status parking_open(void)
{
    RESERVE_STANDARD_STREAMS();
    keyed_init(&parked);
    list_init(&timed);
    next_due = INFINITY;
    watched = 0;
    epoll = move_off_streams(epoll_create1(EPOLL_CLOEXEC));
    return epoll >= 0 ? XYLEM_OK : fail_errno(XYLEM_ERR_RESOURCE, "cannot create an epoll set");
}

void parking_close(void)
{
    descriptor_close(&epoll);
}

bool parking_watch(struct engine *engine, const struct nap *nap)
{
    struct attendance *attendance = &engine->attendance;
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.u64 = ++last_stay};
    attendance->stay = last_stay;
    attendance->endpoints_closed = engine->stats.endpoints_closed;
    for (size_t i = 0; i < nap->count; i++) {
        if (epoll_ctl(epoll, EPOLL_CTL_ADD, nap->descriptors[i].fd, &event) != 0 &&
            epoll_ctl(epoll, EPOLL_CTL_MOD, nap->descriptors[i].fd, &event) != 0)
            return false;
        attendance->descriptors[attendance->descriptor_count++] = nap->descriptors[i].fd;
        watched++;
    }
    return true;
}

void parking_unwatch(struct engine *engine)
{
    struct attendance *attendance = &engine->attendance;
    /* The number of a descriptor that was closed may be another's by now. One that stays in the set for that
     * reason rings once at most, for a stay that is over. */
    bool are_open = engine->channel && attendance->endpoints_closed == engine->stats.endpoints_closed;
    for (size_t i = 0; are_open && i < attendance->descriptor_count; i++)
        epoll_ctl(epoll, EPOLL_CTL_DEL, attendance->descriptors[i], NULL);
    watched -= attendance->descriptor_count;
    attendance->descriptor_count = 0;
}

int parking_descriptor(void)
{
    return watched ? epoll : -1;
}

void parking_read_alarms(struct alarms *alarms)
{
    alarms->count = watched ? epoll_wait(epoll, alarms->events, ALARM_BATCH, 0) : 0;
}

void parking_enter(struct engine *engine, double due)
{
    struct attendance *attendance = &engine->attendance;
    attendance->is_parked = true;
    attendance->due = due;
    keyed_append(&parked, &attendance->entry, attendance->stay);
    list_remove(&engine->node);
    list_init(&engine->node);
    if (due < INFINITY)
        list_append(&timed, &engine->node);
    next_due = fmin(next_due, due);
}

void parking_leave(struct engine *engine, struct list *attended)
{
    engine->attendance.is_parked = false;
    keyed_remove(&parked, &engine->attendance.entry);
    list_remove(&engine->node);
    list_append(attended, &engine->node);
}

void parking_release(const struct alarms *alarms, struct list *attended)
{
    for (int i = 0; i < alarms->count; i++) {
        struct keyed *entry = keyed_find(&parked, alarms->events[i].data.u64);
        if (entry)
            parking_leave(container_of(entry, struct engine, attendance.entry), attended);
    }
    double now = next_due < INFINITY ? clock_awake() : 0;
    if (now < next_due)
        return;
    next_due = INFINITY;
    for (struct list *node = timed.next; node != &timed;) {
        struct engine *engine = container_of(node, struct engine, node);
        node = node->next;
        if (engine->attendance.due <= now)
            parking_leave(engine, attended);
        else
            next_due = fmin(next_due, engine->attendance.due);
    }
}

double parking_next_due(void)
{
    return next_due;
}
