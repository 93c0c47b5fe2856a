/* Sorts a job's mail to its communicators. */
#include "control/group.h"

#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

static struct mail *make_mail(int from, struct frame frame, const void *body)
{
    struct mail *mail = malloc(sizeof *mail + frame.bytes);
    if (!mail)
        return NULL;
    *mail = (struct mail){.group = frame.subject, .from = from, .kind = frame.kind, .bytes = frame.bytes};
    if (frame.bytes)
        memcpy(mail->body, body, frame.bytes);
    return mail;
}

void mail_free_all(struct list *mailbox)
{
    list_each_safe(struct mail, mail, mailbox)
        free(mail);
    list_init(mailbox);
}

/* Takes the mail, whose sender is still a member's number. Null stands for mail that memory ran out for. */
static void deliver(struct group *group, struct mail *mail)
{
    if (mail && (mail->from = group->rank_of_member[mail->from]) < 0) {
        free(mail);
        return;
    }
    if (mail)
        list_append(&group->mailbox, &mail->node);
    else
        group->lost_mail = true;
    group->has_mail = true;
    group->alert(group->context);
}

static void deliver_parting(struct group *group, int member)
{
    deliver(group, make_mail(member, (struct frame){.bytes = 1, .kind = MAIL_PARTED},
                             &group->job->partings[member]));
}

static bool has_closed(const struct job *job, uint64_t id)
{
    for (size_t at = 0; at < job->closed_groups.count; at += sizeof id)
        if (memcmp(job->closed_groups.data + at, &id, sizeof id) == 0)
            return true;
    return false;
}

/* So that its sender does not wait for a group that has gone. */
static void bounce(struct job *job, uint64_t id, int member, uint32_t kind)
{
    if (kind != MAIL_PARTED && kind != MAIL_LEAVING)
        mesh_send(job->mesh, member, (struct frame){.kind = MAIL_PARTED, .subject = id}, NULL);
}

void groups_receive(void *context, int member, struct frame frame, const uint8_t *body)
{
    struct job *job = context;
    if (frame.kind == MAIL_GREETING)
        return;
    struct mail *mail = make_mail(member, frame, body);
    struct group *addressee = NULL;
    pthread_mutex_lock(&job->lock);
    list_each(struct group, group, &job->groups)
        if (group->id == frame.subject)
            addressee = group;
    if (addressee) {
        deliver(addressee, mail);
    } else if (has_closed(job, frame.subject)) {
        bounce(job, frame.subject, member, frame.kind);
        free(mail);
    } else if (mail) {
        list_append(&job->early_mail, &mail->node);
    } else {
        job->lost_early_mail = true;
    }
    pthread_mutex_unlock(&job->lock);
}

void groups_parted(void *context, int member, enum parting parting)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    job->partings[member] = (uint8_t)parting;
    list_each(struct group, group, &job->groups)
        deliver_parting(group, member);
    pthread_mutex_unlock(&job->lock);
}

xylem_status group_open(struct group *group, struct job *job, uint64_t id, const int *members, int size)
{
    int job_size = job->settings.size;
    int *tables = calloc((size_t)size + (size_t)job_size, sizeof *tables);
    if (!tables)
        return fail_no_memory("a communicator");
    *group = (struct group){
        .job = job, .id = id, .size = size, .member_of_rank = tables, .rank_of_member = tables + size};
    for (int member = 0; member < job_size; member++)
        group->rank_of_member[member] = -1;
    for (int rank = 0; rank < size; rank++) {
        group->member_of_rank[rank] = members ? members[rank] : rank;
        group->rank_of_member[group->member_of_rank[rank]] = rank;
    }
    group->rank = group->rank_of_member[job->settings.rank];
    list_init(&group->node);
    list_init(&group->mailbox);
    job_retain(job);
    return XYLEM_OK;
}

uint64_t group_child_id(const struct group *parent, uint64_t occasion, uint64_t which)
{
    return hash_number(hash_number(hash_number(HASH_START, parent->id), occasion), which);
}

void group_listen(struct group *group, void (*alert)(void *context), void *context)
{
    struct job *job = group->job;
    pthread_mutex_lock(&job->lock);
    group->alert = alert;
    group->context = context;
    list_append(&job->groups, &group->node);
    if (job->lost_early_mail)
        deliver(group, NULL);
    job->lost_early_mail = false;
    list_each_safe(struct mail, mail, &job->early_mail)
        if (mail->group == group->id) {
            list_remove(&mail->node);
            deliver(group, mail);
        }
    for (int rank = 0; rank < group->size; rank++)
        if (job->partings[group->member_of_rank[rank]] != PARTING_NONE)
            deliver_parting(group, group->member_of_rank[rank]);
    pthread_mutex_unlock(&job->lock);
    for (int rank = 0; rank < group->size; rank++)
        if (group_is_neighbour(group, rank) && !mesh_is_connected(job->mesh, group->member_of_rank[rank]))
            group_send(group, rank, MAIL_GREETING, NULL, 0);
}

void group_stop_listening(struct group *group)
{
    pthread_mutex_lock(&group->job->lock);
    list_remove(&group->node);
    bytes_append(&group->job->closed_groups, &group->id, sizeof group->id);
    list_each(struct mail, mail, &group->mailbox)
        bounce(group->job, group->id, group->member_of_rank[mail->from], mail->kind);
    mail_free_all(&group->mailbox);
    group->has_mail = false;
    pthread_mutex_unlock(&group->job->lock);
}

void group_close(struct group *group)
{
    if (!group->job)
        return;
    free(group->member_of_rank);
    job_release(group->job);
    group->job = NULL;
}

void group_send(const struct group *group, int rank, enum mail_kind kind, const void *body, size_t bytes)
{
    mesh_send(group->job->mesh, group->member_of_rank[rank], (struct frame){(uint32_t)bytes, kind, group->id},
              body);
}

bool group_is_neighbour(const struct group *group, int rank)
{
    unsigned ahead = (unsigned)(rank - group->rank + group->size) % (unsigned)group->size;
    return ahead &&
           (__builtin_popcount(ahead) == 1 || __builtin_popcount((unsigned)group->size - ahead) == 1);
}

bool group_is_in_touch(const struct group *group, int rank)
{
    return rank != group->rank && (group_is_neighbour(group, rank) ||
                                   mesh_is_connected(group->job->mesh, group->member_of_rank[rank]));
}

bool mail_read(const struct mail *mail, void *body, size_t bytes)
{
    if (mail->bytes == bytes)
        memcpy(body, mail->body, bytes);
    return mail->bytes == bytes;
}

struct mail *group_take_mail(struct group *group)
{
    pthread_mutex_lock(&group->job->lock);
    struct mail *mail = list_empty(&group->mailbox) ? NULL : list_first(&group->mailbox, struct mail);
    if (mail)
        list_remove(&mail->node);
    else
        group->has_mail = false;
    pthread_mutex_unlock(&group->job->lock);
    return mail;
}

struct phrase group_name_rank(const struct group *group, int rank)
{
    const struct member *member = &group->job->members[group->member_of_rank[rank]];
    return phrase("rank %d (%s, pid %d)", rank, member->host, member->pid);
}
