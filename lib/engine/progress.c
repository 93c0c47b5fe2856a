/* The process's progress thread, which drives the engines that have work and no waiter. */
#include "engine/progress.h"

#include "engine/patience.h"
#include "engine/step.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WATCHED = 256 /* descriptors in one sleep; with more, the thread polls */
};

/* For this long after a summons the thread looks round every millisecond, and so needs no waking. */
static const double doze_seconds = 0.05;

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
    bool moved, wants_spin, brief;
    double deadline;
    struct pollfd watched[MAX_WATCHED];
    size_t watched_count;
};

void progress_summon(struct engine *engine, bool urgent)
{
    pthread_mutex_lock(&lock);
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

static void prepare_sleep(struct engine *engine, struct round *round)
{
    struct nap nap;
    round->deadline = fmin(round->deadline, engine_check_deadlines(engine, clock_awake()));
    if (!engine_arm(engine, &nap, &bell)) {
        round->moved = true;
    } else if (nap.brief || round->watched_count + nap.count > MAX_WATCHED) {
        round->brief = true;
    } else {
        memcpy(round->watched + round->watched_count, nap.descriptors, nap.count * sizeof *nap.descriptors);
        round->watched_count += nap.count;
    }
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

/* True if the engine needs the thread no more. */
static bool attend(struct engine *engine, struct round *round, bool tired)
{
    engine_lock(engine);
    if (!engine->driven && engine_has_work(engine)) {
        engine_disarm(engine);
        if (engine_step(engine))
            round->moved = true;
        else if (tired)
            prepare_sleep(engine, round);
        if (round->checks_deadlines)
            engine_check_deadlines(engine, clock_awake());
    }
    bool dismissed = (engine->driven || !engine_has_work(engine)) && dismiss(engine);
    round->wants_spin |= !dismissed;
    if (dismissed && engine->sleeper == &bell)
        engine_disarm(engine);
    engine_unlock(engine);
    return dismissed;
}

static void attend_all(struct round *round, bool tired, bool dozing)
{
    const struct list *previous = &attended;
    for (struct engine *engine; (engine = next_attended(previous));) {
        /* Taking a driven engine's lock would hold up its driver, so that waits until the doze ends. */
        if ((dozing && engine->driven) || !attend(engine, round, tired))
            previous = &engine->node;
        else
            engine_release(engine);
    }
}

static void take_nap(struct round *round, bool dozing)
{
    pthread_mutex_lock(&lock);
    bool brief = dozing || summoned || stopping || round->brief;
    deeply_asleep = !brief;
    pthread_mutex_unlock(&lock);
    poll(round->watched, round->watched_count,
         brief ? BRIEF_NAP_MILLISECONDS : milliseconds_until(round->deadline));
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
        pthread_mutex_lock(&lock);
        bool stop = stopping && list_empty(&attended);
        doze_until = summoned ? now + doze_seconds : doze_until;
        summoned = deeply_asleep = false;
        pthread_mutex_unlock(&lock);
        if (stop)
            return unused;

        struct round round;
        round.moved = round.wants_spin = round.brief = false;
        round.checks_deadlines = now > checked_at + doze_seconds;
        checked_at = round.checks_deadlines ? now : checked_at;
        round.deadline = INFINITY;
        round.watched[0] = (struct pollfd){.fd = bell, .events = POLLIN};
        round.watched_count = 1;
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

xylem_status progress_enrol(struct engine *engine)
{
    pthread_mutex_lock(&life_lock);
    xylem_status status = XYLEM_OK;
    if (enrolled == 0 && (status = bell_open(&bell)) == XYLEM_OK) {
        stopping = false;
        status = thread_start(&thread, "xylem-progress", run, NULL);
        if (status != XYLEM_OK)
            descriptor_close(&bell);
    }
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
    stopping = last;
    if (last || engine->attended)
        bell_ring(bell);
    pthread_mutex_unlock(&lock);
    if (last) {
        pthread_join(thread, NULL);
        descriptor_close(&bell);
    }
    pthread_mutex_unlock(&life_lock);
}

/* A forked child has no threads, and its parent's engines are not its to drive. */
static void reset_in_child(void)
{
    life_lock = lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    enrolled = 0;
    list_init(&attended);
    descriptor_close(&bell);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
