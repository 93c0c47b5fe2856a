/* Remembers which pairs of devices have worked and which are down, and tells the user and the other groups.
 */
#include "control/outages.h"

#include "control/post.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

/* A cable that was never seen to work may yet be mended, so new communicators try it again after this. */
static const double dead_end_seconds = 300;

/* An entry of the job's `dead_ends`. */
struct dead_end {
    struct keyed entry;
    double since;
};

static uint64_t key_of(const struct group *group, struct device_pair pair)
{
    return ((uint64_t)group->member_of_rank[pair.peer] * MAX_RAILS + pair.own_rail) * MAX_RAILS +
           pair.their_rail;
}

static struct pair_record *find(struct group *group, struct device_pair pair)
{
    return keyed_item(keyed_find(&group->job->device_pairs, key_of(group, pair)), struct pair_record, entry);
}

/* Out of memory there is no record, and the channel manages alone. */
static struct pair_record *add(struct group *group, const struct link_news *news)
{
    struct pair_record *record = calloc(1, sizeof *record);
    if (!record)
        return NULL;
    record->member = group->member_of_rank[news->pair.peer];
    keyed_append(&group->job->device_pairs, &record->entry, key_of(group, news->pair));
    return record;
}

static struct error_text name_link(const struct job *job, const struct pair_record *record)
{
    struct error_text name = {""};
    text_append(name.text, sizeof name.text, "the link from %s of %s to %s%s%s", record->own_device,
                member_name(job, job->settings.rank, "", 0).text, record->their_device,
                record->their_device[0] ? " of " : "", member_name(job, record->member, "", 0).text);
    return name;
}

/* Both ends hear of it, so the lower one speaks for both if it can. */
static void note_down(struct job *job, struct pair_record *record, const struct link_news *news,
                      struct error_text *line)
{
    record->is_down = true;
    record->since = clock_now();
    record->failures++;
    free(record->cause);
    record->cause = strdup(news->cause);
    record->was_warned_of = job->settings.rank < record->member || !news->peer_knows;
    if (record->was_warned_of)
        text_append(line->text, sizeof line->text, "%s is down: %s; %s", name_link(job, record).text,
                    news->cause,
                    news->has_sibling && news->peer_knows ? "going on over the others"
                                                          : "waiting for it to come back");
    struct device_pair pair = news->pair;
    if (news->peer_knows)
        post_to_own_groups(job, record->member, MAIL_LINK_DOWN, &pair, sizeof pair);
}

static void note_back(const struct job *job, struct pair_record *record, struct error_text *line)
{
    if (record->was_warned_of)
        text_append(line->text, sizeof line->text, "%s is back after %s", name_link(job, record).text,
                    phrase_seconds(clock_now() - record->since).text);
    record->is_down = false;
    record->since = clock_now();
}

/* The ranks of a host may number its devices differently, so the peer's goes by its name. */
static uint64_t dead_end_key(const struct group *group, struct device_pair pair, const char *their_device)
{
    const struct job *job = group->job;
    uint64_t host = (uint64_t)(job->members[group->member_of_rank[pair.peer]].host - job->hosts);
    return hash_bytes(hash_number(HASH_START, host * MAX_RAILS + pair.own_rail), their_device,
                      strlen(their_device));
}

static void note_dead_end(struct job *job, uint64_t key, bool leads_nowhere)
{
    free(keyed_item(keyed_take(&job->dead_ends, key), struct dead_end, entry));
    struct dead_end *dead_end = leads_nowhere ? malloc(sizeof *dead_end) : NULL;
    if (!dead_end)
        return;
    dead_end->since = clock_now();
    keyed_append(&job->dead_ends, &dead_end->entry, key);
}

bool outages_leads_nowhere(struct group *group, struct device_pair pair, const char *their_device)
{
    pthread_mutex_lock(&group->job->lock);
    const struct dead_end *dead_end = keyed_item(
        keyed_find(&group->job->dead_ends, dead_end_key(group, pair, their_device)), struct dead_end, entry);
    bool is_recent = dead_end && clock_now() - dead_end->since < dead_end_seconds;
    pthread_mutex_unlock(&group->job->lock);
    return is_recent && !outages_has_worked(group, pair);
}

void outages_take_news(struct group *group, const struct link_news *news)
{
    struct job *job = group->job;
    struct error_text line = {""};
    pthread_mutex_lock(&job->lock);
    note_dead_end(job, dead_end_key(group, news->pair, news->their_device), news->kind == NEWS_LEADS_NOWHERE);
    struct pair_record *record = news->kind == NEWS_LEADS_NOWHERE ? NULL : find(group, news->pair);
    if (!record && (news->kind == NEWS_WORKS || news->kind == NEWS_DOWN))
        record = add(group, news);
    if (record) {
        text_copy(record->own_device, sizeof record->own_device, news->own_device);
        if (news->their_device[0])
            text_copy_printable(record->their_device, sizeof record->their_device, news->their_device);
        record->is_given_up = news->kind == NEWS_GIVEN_UP;
        if (news->kind == NEWS_DOWN && !record->is_down)
            note_down(job, record, news, &line);
        else if (news->kind == NEWS_WORKS && record->is_down)
            note_back(job, record, &line);
    }
    pthread_mutex_unlock(&job->lock);
    if (line.text[0])
        log_at(XYLEM_LOG_WARN, "%s", line.text);
}

bool outages_has_worked(struct group *group, struct device_pair pair)
{
    pthread_mutex_lock(&group->job->lock);
    const struct pair_record *record = find(group, pair);
    bool has_worked = record && !record->is_given_up;
    pthread_mutex_unlock(&group->job->lock);
    return has_worked;
}

void outages_clear(struct job *job)
{
    list_each_safe(struct keyed, entry, &job->device_pairs.entries) {
        struct pair_record *record = container_of(entry, struct pair_record, entry);
        free(record->cause);
        free(record);
    }
    keyed_clear(&job->device_pairs);
    list_each_safe(struct keyed, entry, &job->dead_ends.entries)
        free(container_of(entry, struct dead_end, entry));
    keyed_clear(&job->dead_ends);
}
