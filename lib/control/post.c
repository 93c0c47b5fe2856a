/* Sorts a job's mail to its groups, and answers for those that have failed, have closed or are not built yet.
 */
#include "control/post.h"

#include "control/blame.h"
#include "control/causes.h"
#include "control/census.h"
#include "control/series.h"

#include <stdlib.h>
#include <string.h>

/* What this member can say of a group that it does not have. */
struct prospect {
    bool is_final;       /* it has closed the group, or will never build it */
    xylem_status status; /* OK unless something has failed */
    const char *text;
};

static const struct closed_group *find_closed(const struct job *job, uint64_t id)
{
    for (size_t i = 0; i < job->closed_count && i < REMEMBERED_GROUPS; i++)
        if (job->closed[i].id == id)
            return &job->closed[i];
    return NULL;
}

/* Whether the call that makes the child has been made here. */
static bool has_had_its_turn(const struct group *parent, struct origin origin)
{
    if (origin.birth == BIRTH_SPLIT)
        return origin.occasion <= parent->latest_call;
    return origin.birth >= BIRTH_SUBGROUP && origin.occasion <= series_calls(parent, origin.which);
}

static struct prospect prospect_of(struct job *job, uint64_t id, struct origin origin)
{
    const struct closed_group *closed = find_closed(job, id);
    const struct group *parent = origin.birth == BIRTH_START_UP ? NULL : group_find(job, origin.parent);
    if (!closed && !parent && origin.birth != BIRTH_START_UP)
        closed = find_closed(job, origin.parent);
    if (closed)
        return (struct prospect){true, closed->failure ? closed->failure->status : XYLEM_OK,
                                 closed->failure ? closed->failure->text : NULL};
    if (parent && !parent->building && parent->failure == XYLEM_OK && has_had_its_turn(parent, origin))
        return (struct prospect){true, .status = XYLEM_OK};
    if (!parent || parent->failure == XYLEM_OK)
        return (struct prospect){0};
    if (origin.birth == BIRTH_SPLIT && !parent->building)
        return (struct prospect){true, parent->failure, parent->failure_text};
    /* This member waits in a shrink for the sender, which must not wait for it in a subgroup. */
    if (origin.birth == BIRTH_SUBGROUP && parent->shrinking)
        return (struct prospect){false, parent->failure, parent->failure_text};
    if (origin.birth == BIRTH_SHRINK && !parent->shrinking)
        return (struct prospect){false, parent->shrink_failure.status, parent->shrink_failure.text};
    return (struct prospect){0};
}

/* Mail that only reports gets no reply, so replies cannot go back and forth. */
static bool wants_reply(uint32_t kind)
{
    return kind != MAIL_PARTED && kind != MAIL_LEAVING && kind != MAIL_FAILURE && kind != MAIL_OUTSIDE;
}

static void reply(struct job *job, const struct mail *mail, enum mail_kind kind, const void *body,
                  size_t bytes)
{
    struct frame frame = {(uint32_t)(sizeof mail->origin + bytes), kind, mail->group};
    mesh_send(job->mesh, mail->from, frame, &mail->origin, sizeof mail->origin, body);
}

static void reply_with_failure(struct job *job, const struct mail *mail, xylem_status status,
                               const char *text)
{
    struct failure failure = {.status = status};
    text_copy(failure.text, sizeof failure.text, text);
    reply(job, mail, MAIL_FAILURE, &failure, sizeof failure);
}

/* Returns true if the mail has to wait until its group is built. */
static bool answer_without_group(struct job *job, const struct mail *mail)
{
    struct prospect prospect = prospect_of(job, mail->group, mail->origin);
    if (!wants_reply(mail->kind))
        return !prospect.is_final;
    if (prospect.status != XYLEM_OK)
        reply_with_failure(job, mail, prospect.status, prospect.text);
    if (prospect.is_final)
        reply(job, mail, MAIL_PARTED, NULL, 0);
    else if (mail->kind == MAIL_AGREEMENT)
        reply(job, mail, MAIL_OUTSIDE, NULL, 0);
    else if (mail->kind == MAIL_QUESTION)
        blame_take_question(job, mail);
    else
        return prospect.status == XYLEM_OK && mail->kind != MAIL_CLAIM &&
               mail->kind != MAIL_TAKEN; /* those are repeated */
    return false;
}

/* For when the prospects of groups have changed. */
static void review_early_mail(struct job *job)
{
    list_each_safe(struct keyed, entry, &job->early_mail.entries) {
        struct mail *mail = container_of(entry, struct mail, early);
        if (!answer_without_group(job, mail)) {
            keyed_remove(&job->early_mail, entry);
            free(mail);
        }
    }
}

/* Null stands for mail that memory ran out for. */
static void put_in_mailbox(struct group *group, struct mail *mail)
{
    if (mail) {
        mail->from = group_rank_of(group, mail->from);
        list_append(&group->mailbox, &mail->node);
    } else {
        group->lost_mail = true;
    }
    group->has_mail = true;
    group->alert(group->context);
}

/* Returns true if the group's engine has to see the mail. */
static bool answer_for_group(struct group *group, const struct mail *mail)
{
    if (group_rank_of(group, mail->from) < 0)
        return false;
    if (mail->kind == MAIL_QUESTION) {
        blame_take_question(group->job, mail);
        return false;
    }
    /* The engine answers too, but may be taking its links down, which is slow on some adapters. */
    if (mail->kind == MAIL_AGREEMENT && !group->agreeing)
        reply(group->job, mail, MAIL_OUTSIDE, NULL, 0);
    if (group->failure == XYLEM_OK || !wants_reply(mail->kind) || mail->kind == MAIL_AGREEMENT)
        return mail->kind != MAIL_GREETING;
    reply_with_failure(group->job, mail, group->failure, group->failure_text);
    return false;
}

/* Takes the mail, whose sender is still a member's number. */
static void sort(struct job *job, struct mail *mail)
{
    struct group *group = group_find(job, mail->group);
    if (group && answer_for_group(group, mail))
        put_in_mailbox(group, mail);
    else if (!group && answer_without_group(job, mail))
        keyed_append(&job->early_mail, &mail->early, mail->group);
    else
        free(mail);
}

static struct mail *make_mail(int from, uint32_t kind, const void *body, size_t bytes)
{
    struct mail *mail = malloc(sizeof *mail + bytes);
    if (!mail)
        return NULL;
    *mail = (struct mail){.from = from, .kind = kind, .bytes = (uint32_t)bytes};
    memcpy(mail->body, body, bytes);
    return mail;
}

static void take_group_mail(struct job *job, int member, struct frame frame, const uint8_t *body)
{
    struct mail *mail =
        make_mail(member, frame.kind, body + sizeof mail->origin, frame.bytes - sizeof mail->origin);
    if (mail) {
        mail->group = frame.subject;
        memcpy(&mail->origin, body, sizeof mail->origin);
        sort(job, mail);
        return;
    }
    struct group *group = group_find(job, frame.subject);
    if (group)
        put_in_mailbox(group, NULL);
    else
        job->lost_early_mail = true;
}

static void tell_of_parting(struct group *group, int member)
{
    const uint8_t *parting = &group->job->partings[member];
    if (*parting != PARTING_NONE && *parting != PARTING_ABSENT && group_rank_of(group, member) >= 0)
        put_in_mailbox(group, make_mail(member, MAIL_PARTED, parting, sizeof *parting));
}

void post_to_own_groups(struct job *job, int member, enum mail_kind kind, const void *body, size_t bytes)
{
    list_each(struct group, group, &job->groups)
        if (group->failure == XYLEM_OK)
            put_in_mailbox(group, make_mail(member, kind, body, bytes));
}

/* A death concerns every group, so its news spreads through the whole job, from contact to contact. */
static void take_parting(struct job *job, int member, enum parting parting, int informant)
{
    enum parting known = job->partings[member];
    bool is_death = parting == PARTING_DIED || parting == PARTING_SAID_DEAD;
    if (known == PARTING_GOODBYE || known == PARTING_DIED ||
        (known == PARTING_SAID_DEAD && parting != PARTING_DIED))
        return;
    job->partings[member] = (uint8_t)parting;
    if (is_death && known != PARTING_SAID_DEAD) {
        mesh_give_up(job->mesh, member);
        mesh_spread(job->mesh, informant, (struct frame){.kind = MAIL_DEATH, .subject = (uint64_t)member},
                    NULL);
    }
    list_each(struct group, group, &job->groups)
        tell_of_parting(group, member);
}

void post_parted(void *context, int member, enum parting parting)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    take_parting(job, member, parting, -1);
    pthread_mutex_unlock(&job->lock);
}

void post_receive(void *context, int member, struct frame frame, const uint8_t *body)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    /* The mesh reports that an absent member has turned up only after its first frames. */
    if (job->partings[member] == PARTING_ABSENT)
        job->partings[member] = PARTING_NONE;
    if (frame.kind <= MAIL_QUESTION && frame.bytes >= sizeof(struct origin))
        take_group_mail(job, member, frame, body);
    else if (frame.kind == MAIL_ANSWER)
        blame_take_answer(job, member, frame, body);
    else if (frame.kind == MAIL_DEATH && frame.subject < (uint64_t)job->settings.size &&
             (int)frame.subject != job->settings.rank)
        take_parting(job, (int)frame.subject, PARTING_SAID_DEAD, member);
    else if (frame.kind == MAIL_CAUSE)
        causes_take(job, member, (const char *)body, frame.bytes, frame.subject);
    else if (frame.kind == MAIL_CENSUS || frame.kind == MAIL_CENSUS_REPORT)
        census_take_mail(job, member, frame, body);
    pthread_mutex_unlock(&job->lock);
}

void post_open(struct group *group, void (*alert)(void *context), void *context)
{
    struct job *job = group->job;
    pthread_mutex_lock(&job->lock);
    group->alert = alert;
    group->context = context;
    list_append(&job->groups, &group->node);
    keyed_append(&job->groups_by_id, &group->by_id, group->id);
    if (job->lost_early_mail)
        put_in_mailbox(group, NULL);
    job->lost_early_mail = false;
    for (struct keyed *entry; (entry = keyed_take(&job->early_mail, group->id));)
        sort(job, container_of(entry, struct mail, early));
    for (int rank = 0; rank < group->size; rank++)
        tell_of_parting(group, group->member_of_rank[rank]);
    /* A neighbour that cannot build the group says so in its reply. */
    for (int rank = 0; rank < group->size; rank++)
        if (group_is_neighbour(group, rank) && !group_send(group, rank, MAIL_GREETING, NULL, 0))
            alert(context);
    pthread_mutex_unlock(&job->lock);
}

/* Out of memory, the record has no cause, and the other ranks hear only that this one has left. */
static void remember_closed(struct job *job, uint64_t id, xylem_status status, const char *text)
{
    struct closed_group *closed = &job->closed[job->closed_count++ % REMEMBERED_GROUPS];
    free(closed->failure);
    *closed = (struct closed_group){id, status == XYLEM_OK ? NULL : malloc(sizeof *closed->failure)};
    if (closed->failure) {
        closed->failure->status = status;
        text_copy(closed->failure->text, sizeof closed->failure->text, text);
    }
    review_early_mail(job);
}

void post_close(struct group *group)
{
    struct job *job = group->job;
    pthread_mutex_lock(&job->lock);
    list_remove(&group->node);
    keyed_remove(&job->groups_by_id, &group->by_id);
    /* Unread mail is answered like any other for a group that has closed. */
    list_each_safe(struct mail, mail, &group->mailbox) {
        if (mail->kind == MAIL_LINK_DOWN) {
            free(mail);
            continue;
        }
        mail->from = group->member_of_rank[mail->from];
        mail->group = group->id;
        keyed_append(&job->early_mail, &mail->early, mail->group);
    }
    list_init(&group->mailbox);
    group->has_mail = false;
    remember_closed(job, group->id, group->failure, group->failure_text);
    pthread_mutex_unlock(&job->lock);
}

void post_abandon(struct job *job, uint64_t id, xylem_status status)
{
    pthread_mutex_lock(&job->lock);
    remember_closed(job, id, status, error_latest());
    pthread_mutex_unlock(&job->lock);
}

void post_mark_failed(struct group *group, xylem_status status, const char *text)
{
    pthread_mutex_lock(&group->job->lock);
    group->failure_text = text;
    group->failure = status;
    review_early_mail(group->job);
    pthread_mutex_unlock(&group->job->lock);
}

void post_begin_child(struct group *parent)
{
    pthread_mutex_lock(&parent->job->lock);
    parent->building++;
    pthread_mutex_unlock(&parent->job->lock);
}

void post_end_child(struct group *parent)
{
    pthread_mutex_lock(&parent->job->lock);
    parent->building--;
    if (parent->failure != XYLEM_OK)
        review_early_mail(parent->job);
    pthread_mutex_unlock(&parent->job->lock);
}

void post_begin_shrink(struct group *parent)
{
    pthread_mutex_lock(&parent->job->lock);
    parent->shrinking = parent->has_called_shrink = true;
    review_early_mail(parent->job);
    pthread_mutex_unlock(&parent->job->lock);
}

void post_end_shrink(struct group *parent, xylem_status status)
{
    pthread_mutex_lock(&parent->job->lock);
    parent->shrinking = false;
    parent->shrink_failure.status = status;
    text_copy(parent->shrink_failure.text, sizeof parent->shrink_failure.text, error_latest());
    review_early_mail(parent->job);
    pthread_mutex_unlock(&parent->job->lock);
}

void post_clear(struct job *job)
{
    list_each_safe(struct keyed, entry, &job->early_mail.entries)
        free(container_of(entry, struct mail, early));
    keyed_clear(&job->early_mail);
    blame_clear(job);
    for (size_t i = 0; i < REMEMBERED_GROUPS; i++)
        free(job->closed[i].failure);
    causes_clear(job);
}
