/* Asks whom a stalled call waits for, and answers such questions for the whole process. */
#include "control/blame.h"

#include "control/causes.h"
#include "control/chain.h"
#include "util/bytes.h"
#include "util/clock.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

/* The first two are cut to a share of a short timeout. */
static const double question_seconds = 1, silence_seconds = 2, asker_seconds = 3;

struct question {
    uint64_t wait, subject, sequence;
};

void blame_init(struct job *job)
{
    list_init(&job->waits);
    list_init(&job->blocked_waits);
    list_init(&job->polled_waits);
    keyed_init(&job->waits_by_id);
    keyed_init(&job->waits_by_queue);
    keyed_init(&job->askers);
    keyed_init(&job->askers_by_queue);
}

static uint64_t queue_key(uint64_t group, enum subject subject)
{
    return hash_number(hash_number(HASH_START, group), subject);
}

static struct queued *queue_first(struct keyed_list *queues, uint64_t key)
{
    return keyed_item(keyed_find(queues, key), struct queued, entry);
}

static struct queued *queue_next(const struct queued *first, const struct queued *place)
{
    return place->ring.next == &first->ring ? NULL : container_of(place->ring.next, struct queued, ring);
}

static void queue_join(struct keyed_list *queues, struct queued *place, uint64_t key)
{
    struct queued *first = queue_first(queues, key);
    list_init(&place->ring);
    if (first)
        list_append(&first->ring, &place->ring);
    keyed_append(queues, &place->entry, key);
}

static void queue_leave(struct keyed_list *queues, struct queued *place)
{
    list_remove(&place->ring);
    keyed_remove(queues, &place->entry);
}

static enum blame_kind standing(const struct group *group, const struct asker *asker)
{
    if (!group)
        return BLAME_UNBUILT;
    if (asker->subject == SUBJECT_P2P)
        return BLAME_UNMATCHED;
    bool made =
        asker->subject == SUBJECT_SHRINK ? group->has_called_shrink : group->latest_call >= asker->sequence;
    return made ? BLAME_BLOCKED : BLAME_LATE;
}

static const struct wait *process_holder(const struct job *job)
{
    const struct list *waits = list_empty(&job->blocked_waits) ? &job->polled_waits : &job->blocked_waits;
    return list_empty(waits) ? NULL : container_of(waits->next, struct wait, by_hold);
}

/* The wait that best explains why this process has not given the asker what it needs, or null. */
static const struct wait *find_holder(struct job *job, const struct asker *asker, enum blame_kind kind)
{
    /* A call that has been made goes on whatever the caller does, so only its own group can hold it up. */
    const struct wait *elsewhere = kind == BLAME_BLOCKED ? NULL : process_holder(job);
    if (asker->subject == SUBJECT_P2P || (elsewhere && elsewhere->hold == HOLD_BLOCKED))
        return elsewhere;
    struct queued *first = queue_first(&job->waits_by_queue, queue_key(asker->group, asker->subject));
    for (struct queued *place = first; place; place = queue_next(first, place))
        if (container_of(place, struct wait, queued)->edge.sequence <= asker->sequence)
            return container_of(place, struct wait, queued);
    return elsewhere;
}

static void answer(struct job *job, struct asker *asker, bool even_if_unchanged)
{
    const struct group *group = group_find(job, asker->group);
    struct answer answer;
    memset(&answer, 0, sizeof answer); /* it is trimmed and hashed as bytes */
    answer.kind = standing(group, asker);
    answer.is_busy = group && group->bodies > 0;
    answer.latest = group ? group->latest_call : 0;
    const struct wait *holder = find_holder(job, asker, answer.kind);
    answer.is_held_up = holder != NULL;
    if (holder)
        answer.blame = holder->blame;
    else
        text_copy(answer.blame.cause, sizeof answer.blame.cause, cause_of(job, job->settings.rank));
    uint32_t bytes = (uint32_t)length_before_final_zeros(&answer, sizeof answer);
    uint64_t digest = hash_bytes(HASH_START, &answer, bytes);
    if (even_if_unchanged || digest != asker->digest)
        mesh_send(job->mesh, asker->member, (struct frame){bytes, MAIL_ANSWER, asker->wait}, NULL, 0,
                  &answer);
    asker->digest = digest;
}

static void unlist_asker(struct job *job, struct asker *asker)
{
    keyed_remove(&job->askers, &asker->entry);
    queue_leave(&job->askers_by_queue, &asker->queued);
}

static void forget(struct job *job, struct asker *asker)
{
    unlist_asker(job, asker);
    free(asker);
}

/* Askers age by the plain clock, since the awake clock stands still while nobody reads it. */
static bool is_old(const struct asker *asker, double now)
{
    return now > asker->asked_at + asker_seconds;
}

static void forget_old_askers(struct job *job, double now)
{
    list_each_safe(struct keyed, entry, &job->askers.entries) {
        struct asker *asker = container_of(entry, struct asker, entry);
        if (!is_old(asker, now))
            return;
        forget(job, asker);
    }
}

void blame_clear(struct job *job)
{
    forget_old_askers(job, INFINITY);
}

static void tell(struct job *job, struct asker *asker, double now)
{
    if (is_old(asker, now))
        forget(job, asker);
    else
        answer(job, asker, false);
}

/* Tells those whose answer the wait may have changed. */
static void tell_askers(struct job *job, const struct wait *wait)
{
    const struct wait *holder = process_holder(job);
    uint64_t told_before = job->told_holder;
    job->told_holder = holder ? holder->id : 0;
    double now = clock_now();
    if (wait == holder || job->told_holder != told_before) {
        list_each_safe(struct keyed, entry, &job->askers.entries)
            tell(job, container_of(entry, struct asker, entry), now);
        return;
    }
    forget_old_askers(job, now);
    struct queued *first = queue_first(&job->askers_by_queue, wait->queued.entry.key);
    for (struct queued *place = first; place; place = queue_next(first, place))
        answer(job, container_of(place, struct asker, queued), false);
}

/* Out of memory, the asker hears of changes only when it asks again. */
static void remember(struct job *job, struct asker asker)
{
    uint64_t queue = queue_key(asker.group, asker.subject), key = hash_number(queue, (uint64_t)asker.member);
    struct asker *kept = keyed_item(keyed_find(&job->askers, key), struct asker, entry);
    if (kept)
        unlist_asker(job, kept);
    else if (!(kept = malloc(sizeof *kept)))
        return;
    *kept = asker;
    keyed_append(&job->askers, &kept->entry, key);
    queue_join(&job->askers_by_queue, &kept->queued, queue);
    forget_old_askers(job, asker.asked_at);
}

void blame_take_question(struct job *job, const struct mail *mail)
{
    struct question question;
    if (!mail_read(mail, &question, sizeof question) || question.subject >= SUBJECT_COUNT)
        return;
    struct asker asker = {.member = mail->from,
                          .group = mail->group,
                          .wait = question.wait,
                          .sequence = question.sequence,
                          .subject = (enum subject)question.subject,
                          .asked_at = clock_now()};
    answer(job, &asker, true);
    remember(job, asker);
}

void blame_take_answer(struct job *job, int member, struct frame frame, const uint8_t *body)
{
    struct answer answer = {0};
    if (frame.bytes == 0 || frame.bytes > sizeof answer)
        return;
    memcpy(&answer, body, frame.bytes);
    struct wait *wait = keyed_item(keyed_find(&job->waits_by_id, frame.subject), struct wait, by_id);
    if (wait && wait->edge.member == member && chain_is_sound(job, &answer)) {
        chain_apply(wait, &answer);
        tell_askers(job, wait);
    }
}

static void unlist_wait(struct job *job, struct wait *wait)
{
    list_remove(&wait->node);
    list_remove(&wait->by_hold);
    keyed_remove(&job->waits_by_id, &wait->by_id);
    queue_leave(&job->waits_by_queue, &wait->queued);
}

static void set_hold(struct job *job, struct wait *wait, enum hold hold)
{
    wait->hold = hold;
    list_remove(&wait->by_hold);
    list_init(&wait->by_hold);
    if (hold >= HOLD_POLLED)
        list_append(hold == HOLD_BLOCKED ? &job->blocked_waits : &job->polled_waits, &wait->by_hold);
}

static void open_wait(struct wait *wait, struct group *group, const struct stall *stall)
{
    struct job *job = group->job;
    if (wait->group)
        unlist_wait(job, wait);
    *wait = (struct wait){
        .group = group,
        /* Ids in no order keep the election to a few messages for each wait. */
        .id = hash_number(hash_number(HASH_START, ++job->waits_opened), (uint64_t)job->settings.rank),
        .since = stall->since,
        .asked_at = -INFINITY,
        .unanswered_since = INFINITY,
        .edge = {.subject = stall->subject,
                 .route = stall->route,
                 .waiter = job->settings.rank,
                 .waiters_rank = group->rank,
                 .member = stall->rank < 0 ? -1 : group->member_of_rank[stall->rank],
                 .rank = stall->rank,
                 .sequence = stall->sequence}};
    memcpy(wait->edge.group, group->name, sizeof wait->edge.group);
    text_copy(wait->edge.call, sizeof wait->edge.call, stall->call);
    list_append(&job->waits, &wait->node);
    list_init(&wait->by_hold);
    keyed_append(&job->waits_by_id, &wait->by_id, wait->id);
    queue_join(&job->waits_by_queue, &wait->queued, queue_key(group->id, stall->subject));
}

/* No second question piles up behind one that is unanswered. */
static bool ask_if_due(struct wait *wait, double period, double now)
{
    const struct edge *edge = &wait->edge;
    struct question question = {wait->id, edge->subject, edge->sequence};
    if (edge->member < 0 || edge->member == edge->waiter || now < wait->asked_at + period)
        return false;
    /* Once the member's mesh has taken the question, a missing answer was lost for want of memory. */
    if (wait->unanswered_since < INFINITY &&
        mesh_unanswered_since(wait->group->job->mesh, edge->member) < INFINITY)
        return false;
    if (!group_send(wait->group, edge->rank, MAIL_QUESTION, &question, sizeof question))
        return false;
    wait->asked_at = now;
    wait->unanswered_since = fmin(wait->unanswered_since, now);
    return true;
}

struct wait_news wait_review(struct wait *wait, struct group *group, const struct stall *stall, double now)
{
    struct job *job = group->job;
    double period = fmin(question_seconds, stall->timeout / 8);
    pthread_mutex_lock(&job->lock);
    struct wait_news news = {.is_new = !wait->group || wait->since != stall->since ||
                                       wait->edge.rank != stall->rank,
                             .look_again = now + period / 4};
    if (news.is_new)
        open_wait(wait, group, stall);
    bool changed = news.is_new || wait->hold != stall->hold;
    if (changed)
        set_hold(job, wait, stall->hold);
    wait->edge.link_is_suspect = stall->link_is_suspect;
    news.asked = ask_if_due(wait, period, now);
    if (wait->edge.kind != BLAME_SILENT &&
        now >= wait->unanswered_since + fmin(silence_seconds, stall->timeout / 4)) {
        wait->edge.kind = BLAME_SILENT;
        chain_set_blame(wait, (struct blame){.kind = BLAME_SILENT, .edge = wait->edge});
        changed = true;
    }
    news.peer_is_absent = wait->edge.member >= 0 && job->partings[wait->edge.member] == PARTING_ABSENT;
    news.peer_is_busy = wait->peer_is_busy;
    wait->peer_is_busy = false;
    if (changed)
        tell_askers(job, wait);
    pthread_mutex_unlock(&job->lock);
    return news;
}

void wait_close(struct wait *wait)
{
    if (!wait->group)
        return;
    struct job *job = wait->group->job;
    pthread_mutex_lock(&job->lock);
    unlist_wait(job, wait);
    wait->group = NULL;
    pthread_mutex_unlock(&job->lock);
}

bool wait_blames_own_link(const struct wait *wait)
{
    if (!wait->group)
        return false;
    struct job *job = wait->group->job;
    pthread_mutex_lock(&job->lock);
    const struct blame *blame = &wait->blame;
    bool own = (blame->kind == BLAME_BLOCKED && blame->edge.waiter == job->settings.rank) ||
               (blame->kind == BLAME_STUCK && blame->length == 2 && blame->leader == wait->id);
    pthread_mutex_unlock(&job->lock);
    return own;
}

static bool has_wait_outside(const struct list *waits, const struct group *group)
{
    for (struct list *node = waits->next; node != waits; node = node->next)
        if (container_of(node, struct wait, by_hold)->group != group)
            return true;
    return false;
}

bool group_is_held_up_elsewhere(struct group *group)
{
    pthread_mutex_lock(&group->job->lock);
    bool is_held_up = has_wait_outside(&group->job->blocked_waits, group) ||
                      has_wait_outside(&group->job->polled_waits, group);
    pthread_mutex_unlock(&group->job->lock);
    return is_held_up;
}
