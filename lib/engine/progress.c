/* The process's progress thread, which drives the engines that have work and no waiter. */
#include "engine/progress.h"

#include "engine/parking.h"
#include "engine/patience.h"
#include "engine/step.h"

#include <string.h>

enum {
    OWN_DESCRIPTORS = 2, /* the bell, and parking's */
    MAX_WATCHED = 256    /* descriptors in one sleep; with more, the thread polls */
};

/* For this long after a summons the thread looks round every millisecond, and so needs no waking. */
static const double doze_seconds = 0.05;

/* Parking an engine and bringing it back take system calls, which are small against a lull this long. */
static const double parking_seconds = 0.01;

static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* held while the thread starts or stops */
static size_t enrolled;
static pthread_t thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* taken after an engine's, and guards the rest */
static struct list attended = {&attended,
                               &attended}; /* each holds a reference, and only the thread removes */
static bool stopping, summoned, deeply_asleep;
static int bell = -1;

struct round {
    bool checks_deadlines; /* even if the thread is busy, or one engine's work would hide another's stall */
    bool moved, wants_spin, brief, very_brief;
    double now, deadline;
    struct pollfd watched[MAX_WATCHED];
    size_t watched_count;
};

static void recall(struct engine *engine)
{
    atomic_store_explicit(&engine->attendance.summoned, true, memory_order_release);
    if (engine->attendance.is_parked)
        parking_leave(engine, &attended);
}

void progress_summon(struct engine *engine, bool urgent)
{
    pthread_mutex_lock(&lock);
    recall(engine);
    if (!engine->attended && engine->has_progress_thread) {
        engine->attended = true;
        engine->references++;
        list_append(&attended, &engine->node);
    }
    if (engine->has_progress_thread && (urgent || deeply_asleep)) {
        bell_ring(bell);
        deeply_asleep = false;
    }
    summoned = true;
    pthread_mutex_unlock(&lock);
}

static struct engine *next_attended(const struct list *after)
{
    pthread_mutex_lock(&lock);
    struct engine *engine = after->next == &attended ? NULL : list_first(after, struct engine);
    pthread_mutex_unlock(&lock);
    return engine;
}

/* A summons that has come since the thread looked keeps the engine where it is. */
static bool park(struct engine *engine, const struct nap *nap, double due)
{
    if (!parking_watch(engine, nap))
        return false;
    pthread_mutex_lock(&lock);
    bool parks = engine->has_progress_thread && !engine->attendance.summoned;
    if (parks)
        parking_enter(engine, due);
    pthread_mutex_unlock(&lock);
    return parks;
}

/* True if it has parked the engine. */
static bool prepare_sleep(struct engine *engine, struct round *round, bool may_park)
{
    struct nap nap;
    double due = engine_check_deadlines(engine, clock_awake());
    if (!engine_arm(engine, &nap, &bell)) {
        round->moved = true;
        return false;
    }
    if (may_park && !nap.brief && park(engine, &nap, due))
        return true;
    if (may_park)
        engine->attendance.stirred_at = round->now;
    round->deadline = fmin(round->deadline, due);
    round->very_brief |= nap.very_brief;
    if (nap.brief || round->watched_count + nap.count > MAX_WATCHED) {
        round->brief = true;
    } else {
        memcpy(round->watched + round->watched_count, nap.descriptors, nap.count * sizeof *nap.descriptors);
        round->watched_count += nap.count;
    }
    return false;
}

/* Under the engine's lock, so a driver that leaves work behind finds the engine either attended or not. */
static bool dismiss(struct engine *engine)
{
    pthread_mutex_lock(&lock);
    bool dismissed = engine->driven || !engine->group.has_mail;
    if (dismissed) {
        engine->attended = false;
        list_remove(&engine->node);
    }
    pthread_mutex_unlock(&lock);
    return dismissed;
}

/* True if it has parked the engine. */
static bool drive_once(struct engine *engine, struct round *round, bool tired)
{
    bool may_park = round->now > engine->attendance.stirred_at + parking_seconds;
    engine_disarm(engine);
    if (engine_step(engine)) {
        round->moved = true;
        engine->attendance.stirred_at = round->now;
    } else if (tired || may_park) {
        return prepare_sleep(engine, round, may_park);
    }
    if (round->checks_deadlines)
        engine_check_deadlines(engine, clock_awake());
    return false;
}

enum outcome {
    OUTCOME_KEPT,
    OUTCOME_PARKED,
    OUTCOME_DISMISSED /* it needs the thread no more */
};

static enum outcome attend(struct engine *engine, struct round *round, bool tired)
{
    engine_lock(engine);
    parking_unwatch(engine);
    if (atomic_exchange(&engine->attendance.summoned, false))
        engine->attendance.stirred_at = round->now;
    enum outcome outcome = OUTCOME_KEPT;
    if (!engine->driven && engine_has_work(engine) && drive_once(engine, round, tired))
        outcome = OUTCOME_PARKED;
    else if ((engine->driven || !engine_has_work(engine)) && dismiss(engine))
        outcome = OUTCOME_DISMISSED;
    round->wants_spin |= outcome == OUTCOME_KEPT;
    if (outcome == OUTCOME_DISMISSED) {
        parking_unwatch(engine);
        if (engine->sleeper == &bell)
            engine_disarm(engine);
    }
    engine_unlock(engine);
    return outcome;
}

static void attend_all(struct round *round, bool tired, bool dozing)
{
    const struct list *previous = &attended;
    for (struct engine *engine; (engine = next_attended(previous));) {
        /* Taking a driven engine's lock would hold up its driver, so that waits until the doze ends. */
        enum outcome outcome = dozing && engine->driven ? OUTCOME_KEPT : attend(engine, round, tired);
        if (outcome == OUTCOME_KEPT)
            previous = &engine->node;
        else if (outcome == OUTCOME_DISMISSED)
            engine_release(engine);
    }
}

static void take_nap(struct round *round, bool dozing)
{
    pthread_mutex_lock(&lock);
    bool brief = dozing || summoned || stopping || round->brief;
    deeply_asleep = !brief;
    double deadline = fmin(round->deadline, parking_next_due());
    pthread_mutex_unlock(&lock);
    round->watched[1] = (struct pollfd){.fd = parking_descriptor(), .events = POLLIN};
    patience_sleep(round->watched, round->watched_count,
                   brief ? BRIEF_NAP_MILLISECONDS : milliseconds_until(deadline), round->very_brief);
    if (round->watched[0].revents)
        bell_silence(bell);
}

static void *run(void *unused)
{
    struct patience patience = {0};
    struct stopwatch uncounted = {0}; /* no caller waits for this thread's pauses */
    double doze_until = 0, checked_at = 0;
    for (bool tired = false;;) {
        double now = clock_now();
        struct alarms alarms;
        parking_read_alarms(&alarms);
        pthread_mutex_lock(&lock);
        parking_release(&alarms, &attended);
        bool stop = stopping && list_empty(&attended);
        doze_until = summoned ? now + doze_seconds : doze_until;
        summoned = deeply_asleep = false;
        pthread_mutex_unlock(&lock);
        if (stop)
            return unused;

        struct round round;
        round.moved = round.wants_spin = round.brief = round.very_brief = false;
        round.checks_deadlines = now > checked_at + doze_seconds;
        checked_at = round.checks_deadlines ? now : checked_at;
        round.now = now;
        round.deadline = INFINITY;
        round.watched[0] = (struct pollfd){.fd = bell, .events = POLLIN};
        round.watched_count = OWN_DESCRIPTORS;
        attend_all(&round, tired, now < doze_until);
        if (round.moved) {
            patience = (struct patience){0};
            tired = false;
        } else if (tired || !round.wants_spin) {
            take_nap(&round, now < doze_until);
        } else {
            /* This thread shares its processor with the caller's computation, so it always gives way. */
            tired = !patience_pause(&patience, true, &uncounted);
        }
    }
}

static xylem_status start(void)
{
    TRY(bell_open(&bell));
    TRY(parking_open());
    stopping = false;
    return thread_start(&thread, "xylem-progress", run, NULL);
}

static void close_descriptors(void)
{
    descriptor_close(&bell);
    parking_close();
}

xylem_status progress_enrol(struct engine *engine)
{
    pthread_mutex_lock(&life_lock);
    xylem_status status = enrolled == 0 ? start() : XYLEM_OK;
    if (status != XYLEM_OK)
        close_descriptors();
    engine->has_progress_thread = status == XYLEM_OK;
    enrolled += engine->has_progress_thread;
    pthread_mutex_unlock(&life_lock);
    return status;
}

void progress_withdraw(struct engine *engine)
{
    if (!engine->has_progress_thread)
        return;
    pthread_mutex_lock(&life_lock);
    bool last = --enrolled == 0;
    pthread_mutex_lock(&lock);
    engine->has_progress_thread = false;
    recall(engine);
    stopping = last;
    if (last || engine->attended)
        bell_ring(bell);
    pthread_mutex_unlock(&lock);
    if (last) {
        pthread_join(thread, NULL);
        close_descriptors();
    }
    pthread_mutex_unlock(&life_lock);
}

/* A forked child has no threads, and its parent's engines are not its to drive. */
static void reset_in_child(void)
{
    life_lock = lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    enrolled = 0;
    list_init(&attended);
    close_descriptors();
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
