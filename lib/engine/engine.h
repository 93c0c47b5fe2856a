/* Runs one communicator's requests. Whoever waits drives it, or the progress thread if nobody waits. */
#ifndef XYLEM_ENGINE_H
#define XYLEM_ENGINE_H

#include "control/group.h"
#include "engine/request.h"
#include "engine/shrink.h"
#include "engine/trace.h"
#include "engine/trouble.h"
#include "tuning/model.h"
#include "util/fork.h"
#include "util/log.h"

/* The lock guards everything that is not atomic or constant. The structure outlives engine_close for as long
 * as requests or the progress thread refer to it. */
struct engine {
    pthread_mutex_t lock;
    _Atomic unsigned contenders; /* threads that want the lock, which a spinning driver then gives up */
    _Atomic unsigned references;
    _Atomic bool driven; /* a waiting thread is making progress */
    unsigned followers;  /* other waiting threads, asleep on `turn` */
    pthread_cond_t turn;
    int bell;     /* wakes a sleeping driver */
    int *sleeper; /* the bell of whoever sleeps on the channel, which other users of the channel must ring */

    struct group group;
    struct layout layout;
    uint8_t *route_of_rank;
    double timeout;
    bool crowded;
    unsigned fork_depth; /* of the process that owns it */
    size_t streaming_bytes;

    struct channel *channel; /* null once the engine has failed or closed */
    struct channel_report report;
    uint64_t sequence; /* of the latest collective */
    const char *latest_algorithm;
    struct list collectives;         /* unfinished, in order */
    struct xylem_request *unstarted; /* the first of them with slices to start */
    struct list lanes, spare_lanes, spare_requests;
    unsigned lane_count; /* running slices of collectives */
    struct list messages, kept_messages;
    uint64_t serial; /* of the latest message announced */
    unsigned bodies; /* of messages, being received */
    struct share *_Atomic spare_table;
    struct tuner tuner;
    struct track *track; /* null unless it is traced */

    bool closing; /* it only delivers what was sent */
    xylem_status failure;
    char failure_text[ERROR_TEXT_BYTES];
    bool failure_is_known; /* a call has returned it */
    struct trouble trouble;
    struct shrinking shrinking;

    struct list node; /* the progress thread's, under its own lock, as is `attended` */
    bool attended, has_progress_thread;
};

/* `members` is null for the whole job. */
xylem_status engine_create(struct job *job, uint64_t id, const int *members, int size,
                           struct link_cost network, struct engine **out);

/* Delivers what was sent, aborts pending requests, and drops the caller's reference. Returns a mismatch that
 * no call has returned. */
xylem_status engine_close(struct engine *engine);

/* `wanted` has its starter's fields. With a null `handle` this blocks. Otherwise it starts a
 * copy. */
xylem_status engine_run(struct engine *engine, struct xylem_request *wanted, xylem_request **handle);

/* Fails the engine with the thread's last error, and returns the status. */
xylem_status engine_break(struct engine *engine, xylem_status status);

xylem_status engine_set_timeout(struct engine *engine, double seconds);

/* Room for three shares for each rank. Failing to get it breaks the engine. */
xylem_status engine_take_table(struct engine *engine, struct share **table);
void engine_return_table(struct engine *engine, struct share *table);

/* Both free a request that has ended. */
xylem_status engine_wait(xylem_request *request);
xylem_status engine_test(xylem_request *request, bool *done);

xylem_status engine_notify(xylem_request *request, void (*ended)(void *context), void *context);

static inline bool engine_is_inherited(const struct engine *engine)
{
    return engine->fork_depth != fork_depth;
}

static inline xylem_status engine_check_owner(const struct engine *engine)
{
    return engine_is_inherited(engine)
               ? fail(XYLEM_ERR_ARGUMENT,
                      "this communicator belongs to the process that forked this one; create another")
               : XYLEM_OK;
}

static inline bool engine_times_calls(const struct engine *engine)
{
    return engine->track || log_shows(XYLEM_LOG_DEBUG);
}

void engine_lock(struct engine *engine);

static inline void engine_unlock(struct engine *engine)
{
    pthread_mutex_unlock(&engine->lock);
}

void engine_release(struct engine *engine);

/* The rest is for the engine's own files, with the lock held. */

/* False also while a failed channel waits for its verdict. */
static inline bool engine_is_running(const struct engine *engine)
{
    return engine->channel && engine->report.status == XYLEM_OK;
}

/* True if the blocking call is done. Otherwise engine_start takes it on from where it has got to. */
bool express_run(struct engine *engine, struct xylem_request *request);

void engine_choose_plan(struct engine *engine, struct xylem_request *request);
void engine_start(struct engine *engine, struct xylem_request *request);

void engine_start_slice(struct engine *engine, struct xylem_request *request);

void message_start(struct engine *engine, struct xylem_request *request);
bool messages_advance(struct engine *engine);
void messages_forget_kept(struct engine *engine);

/* One pass over the mail, the channel and the lanes. True if anything happened. */
bool engine_step(struct engine *engine);

bool engine_has_work(const struct engine *engine);

/* Does what time has made due. Returns when to look again. */
double engine_check_deadlines(struct engine *engine, double now);

const struct xylem_request *engine_find_collective(const struct engine *engine, uint64_t sequence);
void engine_end_request(struct engine *engine, struct xylem_request *request, xylem_status status);

/* False if there is work now. */
bool engine_arm(struct engine *engine, struct nap *nap, int *bell);
void engine_disarm(struct engine *engine);

/* Drives the engine until the condition holds or the deadline passes. */
void engine_drive(struct engine *engine, bool (*reached)(const void *subject), const void *subject,
                  double deadline);

#endif
