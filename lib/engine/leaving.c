/* Waits, when an engine closes, for its peers to take what was sent; but only once for a peer that is
 * stopped. */
#include "engine/leaving.h"

#include "control/account.h"
#include "control/causes.h"
#include "engine/bounce.h"
#include "engine/inquiry.h"
#include "engine/mail.h"
#include "engine/waiting.h"
#include "util/clock.h"

/* How long leaving waits for peers to take what was sent. Only a stopped peer uses it up. */
static const double delivery_seconds = 2;

/* How soon a wait ends after the last peer that is worth waiting for has finished. */
static const double recheck_seconds = 0.005;

/* Halfway through the latest wait that ran out, in any communicator. What a peer acknowledged just before it
 * stopped may be read only after the wait has begun. */
static _Atomic double futile_since = -INFINITY;

/* Its process has acknowledged nothing since then. One that runs again does so at once, and so is waited for
 * again. */
static bool was_waited_out(void *context, int rank)
{
    const struct group *group = context;
    return mesh_unanswered_since(group->job->mesh, group->member_of_rank[rank]) <= futile_since;
}

static bool spares_nobody(void *context, int rank)
{
    (void)context;
    (void)rank;
    return false;
}

static bool output_is_out(const void *subject)
{
    const struct engine *engine = subject;
    return !engine_is_running(engine) || !channel_has_output(engine->channel);
}

static bool goodbye_is_heard(const void *subject)
{
    const struct engine *engine = subject;
    return !engine_is_running(engine) || channel_goodbye_is_heard(engine->channel);
}

/* Others may still blame this rank for the time that it has just lost, so the cause outlasts the wait. */
static void note_delay(struct job *job, const struct wait *wait, double seconds)
{
    pthread_mutex_lock(&job->lock);
    wait_describe(wait, seconds);
    pthread_mutex_unlock(&job->lock);
    causes_note_delay(job, error_latest());
}

/* The wait is published, or the ranks that wait for this one in other groups would blame it for the delay. */
static double publish(struct engine *engine, struct wait *wait, int peer, double since, double now)
{
    struct stall stall = {.subject = SUBJECT_P2P,
                          .call = "comm_destroy",
                          .rank = peer,
                          .route = peer < 0 ? 0 : engine->route_of_rank[peer],
                          .link_is_suspect = true,
                          .hold = HOLD_BLOCKED,
                          .since = since,
                          .timeout = engine->timeout};
    return wait_review(wait, &engine->group, &stall, now).look_again;
}

/* A peer's call may be waiting for what an outage has lost, so leaving outlasts one as a call would. */
static double outage_deadline(const struct engine *engine)
{
    double since = channel_latest_hindrance(engine->channel);
    return since > -INFINITY ? since + fmin(engine->timeout, engine->group.job->settings.link_timeout)
                             : since;
}

static void await_peers(struct engine *engine, bool (*reached)(const void *), double since, double *deadline)
{
    struct wait wait = {0};
    double look_again = since + inquiry_delay(engine);
    while (!reached(engine)) {
        double now = clock_awake();
        int peer = channel_peer_that_delays_leaving(engine->channel, was_waited_out, &engine->group);
        /* Once the outage is over, the peer gets the usual time. */
        *deadline = fmax(*deadline, fmin(outage_deadline(engine), now + delivery_seconds));
        if (now >= *deadline) {
            futile_since = since + delivery_seconds / 2;
            if (wait.group)
                note_delay(engine->group.job, &wait, now - since);
            break;
        }
        if (peer < 0 && channel_peer_that_delays_leaving(engine->channel, spares_nobody, NULL) >= 0)
            break;
        if (now >= look_again)
            look_again = publish(engine, &wait, peer, since, now);
        double recheck = now + (futile_since > -INFINITY ? recheck_seconds : delivery_seconds / 8);
        engine_drive(engine, reached, engine, fmin(fmin(look_again, *deadline), recheck));
    }
    wait_close(&wait);
}

void engine_deliver_what_was_sent(struct engine *engine)
{
    engine->closing = true;
    channel_stop_matching(engine->channel);
    engine_announce_leaving(engine);
    double since = clock_awake(); /* by now each peer owes the mesh an acknowledgement */
    double deadline = since + delivery_seconds;
    await_peers(engine, output_is_out, since, &deadline);
    if (engine_is_running(engine))
        channel_say_goodbye(engine->channel);
    await_peers(engine, goodbye_is_heard, since, &deadline);
}

struct mark {
    const struct engine *engine;
    unsigned detached;
    uint64_t work; /* changes whenever a portion or a message's slice moves */
};

static struct mark mark_of(const struct engine *engine)
{
    struct mark mark = {engine, engine->detached, engine->bouncing ? engine->bouncing->done : 0};
    list_each(struct keyed, entry, &engine->bodies.entries)
        mark.work += container_of(entry, struct xylem_request, entry)->next_slice;
    return mark;
}

static bool has_moved_since(const void *subject)
{
    const struct mark *then = subject;
    struct mark now = mark_of(then->engine);
    return now.detached != then->detached || now.work != then->work;
}

void engine_finish_detached(struct engine *engine)
{
    while (engine->detached) {
        struct mark mark = mark_of(engine);
        engine_drive(engine, has_moved_since, &mark, clock_awake() + delivery_seconds);
        if (!has_moved_since(&mark))
            return;
    }
}
