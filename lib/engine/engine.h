/* Runs one communicator's requests. Whoever waits drives it, or the progress thread if nobody waits. */
#ifndef XYLEM_ENGINE_H
#define XYLEM_ENGINE_H

#include "control/group.h"
#include "engine/patience.h"
#include "engine/request.h"
#include "engine/trace.h"
#include "engine/trouble.h"
#include "tuning/model.h"
#include "util/fork.h"
#include "util/log.h"

/* What the progress thread keeps for an engine that it attends. */
struct attendance {
    _Atomic bool summoned; /* since the thread last looked */

    /* The thread's lock guards these. */
    bool is_parked;
    struct keyed entry;
    double due;

    /* Only the thread touches these. */
    double stirred_at; /* when it was last summoned, or moved */
    uint64_t stay;
    int descriptors[MAX_ENDPOINTS]; /* that parking watches */
    size_t descriptor_count;
    uint64_t endpoints_closed; /* when it began to */
};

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
    const struct route *pinning_route; /* to some peer; null if none pins */
    double timeout;
    bool crowded;
    unsigned fork_depth; /* of the process that owns it */
    size_t streaming_bytes;

    struct channel *channel; /* null once the engine has failed or closed */
    struct channel_failure channel_failure;
    struct channel_stats stats;
    struct channel_demand demand;
    uint64_t sequence; /* of the latest collective */
    const char *latest_algorithm;
    char transports[128];
    int *previous_ranks;             /* null unless it was shrunk or grown */
    struct list collectives;         /* unfinished, in order */
    struct xylem_request *unstarted; /* the first of them with slices to start */
    struct list lanes, spare_lanes, spare_requests;
    unsigned lane_count; /* running slices of collectives */
    struct list p2p;     /* unfinished; those that wait for a transfer are on none of the lists below */
    struct keyed_list own_sends, own_receives, any_receives; /* by tag */
    struct keyed_list announced; /* receives that wait for room to run their body */
    struct keyed_list bodies, gated_sends;
    uint64_t serial; /* of the latest send that was announced */
    struct share *_Atomic spare_table;
    struct stopwatch waiting; /* of whichever caller drives */
    struct tuner tuner;
    struct track *track; /* null unless it is traced */

    struct bouncing *bouncing; /* null until the first collective on a GPU */
    void *_Atomic gpu;         /* what the calling threads keep for such calls */
    unsigned detached;         /* those of them that have no handle, and have not ended */
    bool awaits_gpu;           /* nothing but a flag holds a collective up */
    bool detached_has_failed;

    bool closing; /* it only delivers what was sent */
    xylem_status failure;
    char failure_text[ERROR_TEXT_BYTES];
    _Atomic bool failure_is_known; /* a call has returned it */
    struct trouble trouble;
    struct shrinking shrinking;

    struct list node; /* the progress thread's, under its own lock, as is `attended` */
    bool attended, has_progress_thread;
    struct attendance attendance;
};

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
void engine_return_table(struct engine *engine, struct share *table);

/* The rest is for the engine's own files, with the lock held. */

/* An engine whose channel has failed is not running, even while it still waits for its verdict. */
static inline bool engine_is_running(const struct engine *engine)
{
    return engine->channel && engine->channel_failure.status == XYLEM_OK;
}

static inline uint64_t engine_count_collective(struct engine *engine)
{
    atomic_store_explicit(&engine->group.latest_call, ++engine->sequence, memory_order_relaxed);
    return engine->sequence;
}

/* "allreduce #412 in row", or "send to rank 5 [rank 1 of row], tag 7". It works without the lock, and after
 * engine_close. */
struct phrase engine_name_request(const struct engine *engine, const struct xylem_request *request);

bool engine_has_work(const struct engine *engine);

const struct xylem_request *engine_find_collective(const struct engine *engine, uint64_t sequence);
void engine_end_request(struct engine *engine, struct xylem_request *request, xylem_status status);

/* False if there is work now. */
bool engine_arm(struct engine *engine, struct nap *nap, int *bell);
void engine_disarm(struct engine *engine);

#endif
