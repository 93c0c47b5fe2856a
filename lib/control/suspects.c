/* Remembers members to which this one's data link keeps failing, although their control connection works. */
#include "control/suspects.h"

#include "util/clock.h"

#include <stdlib.h>

enum {
    FAILURES_FOR_A_CUT = 3
};

/* A failure is remembered for this long, and for a few timeouts: the two ends take turns at being the first
 * to see one, and the other may not count it. */
static const double memory_seconds = 60, memory_timeouts = 4;

struct suspect {
    struct list node;
    int member;
    unsigned failures;
    bool was_retried;                   /* since the latest */
    uint64_t call;                      /* of the latest */
    double first, latest, forgotten_at; /* on the plain clock, which runs also while nobody reads it */
};

static struct suspect *find(const struct job *job, int member)
{
    list_each(struct suspect, suspect, &job->suspects)
        if (suspect->member == member)
            return suspect;
    return NULL;
}

static void count_failure(struct suspect *suspect, uint64_t call, bool link_had_worked, double timeout)
{
    double now = clock_now();
    /* One outage may break many groups, and counts once. */
    if (now < suspect->forgotten_at && !suspect->was_retried)
        return;
    /* A job redoes the step that failed, so a lasting fault stops it at the same call. */
    if (now >= suspect->forgotten_at || (link_had_worked && call != suspect->call)) {
        suspect->failures = 0;
        suspect->first = now;
    }
    suspect->failures++;
    suspect->was_retried = false;
    suspect->call = call;
    suspect->latest = now;
    suspect->forgotten_at = now + memory_seconds + (isfinite(timeout) ? memory_timeouts * timeout : 0);
}

void suspects_add(struct job *job, int member, uint64_t call, bool link_had_worked, double timeout)
{
    pthread_mutex_lock(&job->lock);
    struct suspect *suspect = find(job, member);
    if (!suspect && (suspect = calloc(1, sizeof *suspect))) {
        suspect->member = member;
        list_append(&job->suspects, &suspect->node);
    }
    if (suspect)
        count_failure(suspect, call, link_had_worked, timeout);
    pthread_mutex_unlock(&job->lock);
}

void suspects_confirm(struct job *job, int member, double timeout)
{
    pthread_mutex_lock(&job->lock);
    struct suspect *suspect = find(job, member);
    if (suspect && clock_now() < suspect->forgotten_at)
        count_failure(suspect, suspect->call, false, timeout);
    pthread_mutex_unlock(&job->lock);
}

bool suspects_is_cut_off(struct job *job, int member, double seconds)
{
    pthread_mutex_lock(&job->lock);
    const struct suspect *suspect = find(job, member);
    bool is_cut_off = suspect && suspect->failures >= FAILURES_FOR_A_CUT &&
                      suspect->latest >= suspect->first + seconds && clock_now() < suspect->forgotten_at;
    pthread_mutex_unlock(&job->lock);
    return is_cut_off;
}

void suspects_note_shrink(const struct group *group)
{
    pthread_mutex_lock(&group->job->lock);
    list_each(struct suspect, suspect, &group->job->suspects)
        suspect->was_retried |= group_rank_of(group, suspect->member) >= 0;
    pthread_mutex_unlock(&group->job->lock);
}

void suspects_clear(struct job *job)
{
    list_each_safe(struct suspect, suspect, &job->suspects)
        free(suspect);
}
