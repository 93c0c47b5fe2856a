/* A communicator's map from ranks to members, and its end of the mail. */
#include "control/group.h"

#include "util/numbers.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int by_member(const void *a, const void *b, void *context)
{
    const int *member_of_rank = context;
    return member_of_rank[*(const int *)a] - member_of_rank[*(const int *)b];
}

int group_rank_of(const struct group *group, int member)
{
    int low = 0, high = group->size - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (group->member_of_rank[group->ranks_by_member[middle]] < member)
            low = middle + 1;
        else
            high = middle;
    }
    int rank = group->ranks_by_member[low];
    return group->member_of_rank[rank] == member ? rank : -1;
}

xylem_status group_open(struct group *group, struct job *job, const struct charter *charter)
{
    int size = charter->size;
    int *tables = calloc(2 * (size_t)size, sizeof *tables);
    if (!tables)
        return fail_no_memory("a communicator");
    *group = (struct group){.job = job,
                            .id = charter->id,
                            .origin = charter->origin,
                            .size = size,
                            .member_of_rank = tables,
                            .ranks_by_member = tables + size};
    memcpy(group->name, charter->name, sizeof group->name);
    for (int rank = 0; rank < size; rank++) {
        group->member_of_rank[rank] = charter->members ? charter->members[rank] : rank;
        group->ranks_by_member[rank] = rank;
    }
    if (charter->members)
        qsort_r(group->ranks_by_member, (size_t)size, sizeof *tables, by_member, group->member_of_rank);
    group->rank = group_rank_of(group, job->settings.rank);
    list_init(&group->node);
    list_init(&group->mailbox);
    job_retain(job);
    return XYLEM_OK;
}

void group_close(struct group *group)
{
    if (!group->job)
        return;
    job_release(group->job);
    group->job = NULL;
}

void group_free(struct group *group)
{
    tdestroy(group->series, free);
    free(group->member_of_rank);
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

uint64_t origin_id(struct origin origin)
{
    origin.birth = origin.birth == BIRTH_LATE_SUBGROUP ? BIRTH_SUBGROUP : origin.birth;
    return hash_bytes(HASH_START, &origin, sizeof origin);
}

bool group_send(struct group *group, int rank, enum mail_kind kind, const void *body, size_t bytes)
{
    struct frame frame = {(uint32_t)(sizeof group->origin + bytes), kind, group->id};
    bool sent = mesh_send(group->job->mesh, group->member_of_rank[rank], frame, &group->origin,
                          sizeof group->origin, body);
    if (!sent)
        group->lost_mail = group->has_mail = true;
    return sent;
}

static bool is_neighbours_distance(unsigned distance)
{
    const unsigned powers_of_four = 0x55555555;
    return distance == 2 || (__builtin_popcount(distance) == 1 && distance & powers_of_four);
}

bool are_neighbours(int rank, int other, int size)
{
    unsigned ahead = (unsigned)(other - rank + size) % (unsigned)size;
    return ahead && (is_neighbours_distance(ahead) || is_neighbours_distance((unsigned)size - ahead));
}

bool group_is_in_touch(const struct group *group, int rank)
{
    return rank != group->rank && (group_is_neighbour(group, rank) ||
                                   mesh_is_contact(group->job->mesh, group->member_of_rank[rank]));
}

struct group *group_find(struct job *job, uint64_t id)
{
    return keyed_item(keyed_find(&job->groups_by_id, id), struct group, by_id);
}

static struct phrase place_in(const char *group_name, int rank)
{
    return group_name[0] ? phrase(" [rank %d of %s]", rank, group_name) : (struct phrase){""};
}

struct rank_name member_name(const struct job *job, int member, const char *group_name, int rank)
{
    struct rank_name name = {""};
    text_append(name.text, sizeof name.text, "rank %d (%s, pid %d)%s", member,
                job->members[member].host->name, job->members[member].pid, place_in(group_name, rank).text);
    return name;
}

struct rank_name group_name_rank(const struct group *group, int rank)
{
    return member_name(group->job, group->member_of_rank[rank], group->name, rank);
}

struct phrase member_number(int member, const char *group_name, int rank)
{
    return phrase("rank %d%s", member, place_in(group_name, rank).text);
}

struct phrase group_number_rank(const struct group *group, int rank)
{
    return member_number(group->member_of_rank[rank], group->name, rank);
}
