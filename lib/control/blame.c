/* Asks whom a stalled call waits for, answers for the whole process, and works out the blame. */
#include "control/blame.h"

#include "control/causes.h"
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

/* The frame's subject is the asker's wait. Most of it is usually empty, so it travels without its final
 * zeros. */
struct answer {
    uint32_t kind; /* how the sender stands to the call: UNBUILT, LATE, UNMATCHED or BLOCKED */
    uint16_t is_busy;
    uint16_t is_held_up; /* by a wait of its own, whose blame follows; otherwise that holds only a cause */
    uint64_t latest;
    struct blame blame;
};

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

/* How well a wait explains why this process has not given the asker what it needs. 0 is not at all. */
static int merit(const struct wait *wait, const struct asker *asker, enum blame_kind kind)
{
    bool same_queue = wait->group->id == asker->group && wait->edge.subject == asker->subject &&
                      asker->subject != SUBJECT_P2P && wait->edge.sequence <= asker->sequence;
    /* A call that has been made goes on whatever the caller does, so only its own group can hold it up. */
    if (kind == BLAME_BLOCKED)
        return same_queue;
    return wait->hold == HOLD_BLOCKED ? 3 : same_queue ? 2 : wait->hold == HOLD_POLLED;
}

static const struct wait *find_holder(const struct job *job, const struct asker *asker, enum blame_kind kind)
{
    const struct wait *holder = NULL;
    int best = 0;
    list_each(struct wait, wait, &job->waits)
        if (merit(wait, asker, kind) > best) {
            best = merit(wait, asker, kind);
            holder = wait;
        }
    return holder;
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

/* The plain clock ages them, since nobody may have read the other in the meantime. */
static bool forget_if_old(struct asker *asker)
{
    if (clock_now() <= asker->asked_at + asker_seconds)
        return false;
    list_remove(&asker->node);
    free(asker);
    return true;
}

static void tell_askers(struct job *job)
{
    list_each_safe(struct asker, asker, &job->askers)
        if (!forget_if_old(asker))
            answer(job, asker, false);
}

static struct asker *find_asker(const struct job *job, const struct asker *like)
{
    list_each(struct asker, asker, &job->askers)
        if (asker->member == like->member && asker->group == like->group && asker->subject == like->subject)
            return asker;
    return NULL;
}

/* Out of memory, the asker hears of changes only when it asks again. */
static void remember(struct job *job, struct asker asker)
{
    struct asker *kept = find_asker(job, &asker);
    if (kept)
        list_remove(&kept->node);
    else if (!(kept = malloc(sizeof *kept)))
        return;
    *kept = asker;
    list_append(&job->askers, &kept->node);
    list_each_safe(struct asker, other, &job->askers)
        forget_if_old(other);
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

static bool is_through_network(const struct job *job, const struct edge *edge)
{
    return !job->routes[edge->route].maps;
}

static struct blame extend(const struct wait *wait, struct blame chain)
{
    const struct edge *edge = &wait->edge;
    if (chain.length == 0 || !is_through_network(wait->group->job, &chain.edge))
        chain.edge = *edge;
    if (chain.length < NAMED_MEMBERS)
        chain.members[chain.length] = edge->waiter;
    chain.length++;
    if (edge->kind != BLAME_BLOCKED && chain.late_count++ < NAMED_EDGES)
        chain.late[chain.late_count - 1] = *edge;
    return chain;
}

static struct blame begin_chain(const struct wait *wait)
{
    return extend(wait, (struct blame){.kind = BLAME_OPEN, .leader = wait->id});
}

/* Works out a wait's blame from that of the wait which holds its member up. */
static struct blame follow(const struct wait *wait, struct blame onward)
{
    const struct job *job = wait->group->job;
    bool is_circle = onward.kind == BLAME_DEADLOCK || onward.kind == BLAME_STUCK;
    /* Old news could go round a circle for ever, unless the member that it blames or its age stops it. */
    bool is_stale = ++onward.hops > 2 * SUBJECT_COUNT * (uint32_t)job->settings.size ||
                    (onward.kind < BLAME_BLOCKED && onward.edge.member == job->settings.rank);
    if (is_circle && onward.leader == wait->id)
        return wait->blame.kind == onward.kind && wait->blame.leader == wait->id ? wait->blame
                                                                                 : begin_chain(wait);
    if (is_stale || onward.kind == BLAME_UNKNOWN || (onward.kind == BLAME_OPEN && onward.leader > wait->id))
        return begin_chain(wait);
    if (onward.kind != BLAME_OPEN)
        return onward;
    if (onward.leader != wait->id)
        return extend(wait, onward);
    onward.kind = onward.late_count ? BLAME_DEADLOCK : BLAME_STUCK;
    onward.hops = 0;
    return onward;
}

static bool is_member(const struct job *job, int32_t member)
{
    return member >= 0 && member < job->settings.size;
}

static bool is_sound_edge(const struct job *job, const struct edge *edge)
{
    return edge->kind <= BLAME_BLOCKED && is_member(job, edge->waiter) && is_member(job, edge->member) &&
           edge->route < job->route_count && !edge->group[sizeof edge->group - 1] &&
           !edge->call[sizeof edge->call - 1];
}

static bool is_sound(const struct job *job, const struct answer *answer)
{
    const struct blame *blame = &answer->blame;
    bool sound = answer->kind >= BLAME_UNBUILT && answer->kind <= BLAME_BLOCKED &&
                 blame->kind <= BLAME_STUCK && !blame->cause[sizeof blame->cause - 1] &&
                 is_sound_edge(job, &blame->edge);
    for (size_t i = 0; i < NAMED_EDGES; i++)
        sound &= is_sound_edge(job, &blame->late[i]);
    for (size_t i = 0; i < NAMED_MEMBERS; i++)
        sound &= is_member(job, blame->members[i]);
    return sound;
}

static void set_blame(struct wait *wait, struct blame blame)
{
    int32_t culprit = blame_culprit(&wait->blame);
    if (culprit != blame_culprit(&blame)) {
        double now = clock_awake(), seconds = now - wait->blamed_since;
        if (culprit >= 0 && seconds > wait->earlier.seconds)
            wait->earlier = (struct blamed){culprit, wait->blame.kind == BLAME_SILENT, seconds};
        wait->blamed_since = now;
    }
    wait->blame = blame;
}

static void apply(struct wait *wait, const struct answer *answer)
{
    struct edge *edge = &wait->edge;
    wait->unanswered_since = INFINITY;
    wait->peer_is_busy |= answer->is_busy != 0;
    edge->kind = answer->kind == BLAME_UNMATCHED && edge->link_is_suspect ? BLAME_BLOCKED : answer->kind;
    edge->latest = answer->latest;
    if (answer->is_held_up && !(edge->kind == BLAME_BLOCKED && edge->link_is_suspect)) {
        set_blame(wait, follow(wait, answer->blame));
        return;
    }
    set_blame(wait, (struct blame){.kind = edge->kind, .edge = *edge});
    if (!answer->is_held_up)
        memcpy(wait->blame.cause, answer->blame.cause, sizeof wait->blame.cause);
}

void blame_take_answer(struct job *job, int member, struct frame frame, const uint8_t *body)
{
    struct answer answer = {0};
    if (frame.bytes == 0 || frame.bytes > sizeof answer)
        return;
    memcpy(&answer, body, frame.bytes);
    list_each(struct wait, wait, &job->waits)
        if (wait->id == frame.subject && wait->edge.member == member && is_sound(job, &answer)) {
            apply(wait, &answer);
            tell_askers(job);
            return;
        }
}

static void open_wait(struct wait *wait, struct group *group, const struct stall *stall)
{
    struct job *job = group->job;
    if (wait->group)
        list_remove(&wait->node);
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
    wait->hold = stall->hold;
    wait->edge.link_is_suspect = stall->link_is_suspect;
    news.asked = ask_if_due(wait, period, now);
    if (wait->edge.kind != BLAME_SILENT &&
        now >= wait->unanswered_since + fmin(silence_seconds, stall->timeout / 4)) {
        wait->edge.kind = BLAME_SILENT;
        set_blame(wait, (struct blame){.kind = BLAME_SILENT, .edge = wait->edge});
        changed = true;
    }
    news.peer_is_absent = wait->edge.member >= 0 && job->partings[wait->edge.member] == PARTING_ABSENT;
    news.peer_is_busy = wait->peer_is_busy;
    wait->peer_is_busy = false;
    if (changed)
        tell_askers(job);
    pthread_mutex_unlock(&job->lock);
    return news;
}

void wait_close(struct wait *wait)
{
    if (!wait->group)
        return;
    struct job *job = wait->group->job;
    pthread_mutex_lock(&job->lock);
    list_remove(&wait->node);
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

bool group_is_held_up_elsewhere(struct group *group)
{
    bool is_held_up = false;
    pthread_mutex_lock(&group->job->lock);
    list_each(struct wait, wait, &group->job->waits)
        is_held_up |= wait->group != group && wait->hold >= HOLD_POLLED;
    pthread_mutex_unlock(&group->job->lock);
    return is_held_up;
}
