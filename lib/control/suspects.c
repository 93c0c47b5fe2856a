/* Remembers members to which this one's data link keeps failing, although their control connection works. */
#include "control/suspects.h"

#include <stdlib.h>

enum {
    FAILURES_FOR_A_CUT = 3,
    /* The two ends take turns at being the first to see a failure, and only the first counts it. */
    REMEMBERED_SHRINKS = 8
};

struct suspect {
    struct list node;
    int member;
    unsigned failures;
    uint64_t shrinks, call; /* at the latest of them */
};

static struct suspect *find(const struct job *job, int member)
{
    list_each(struct suspect, suspect, &job->suspects)
        if (suspect->member == member)
            return suspect;
    return NULL;
}

void suspects_add(struct job *job, int member, uint64_t call, bool link_had_worked)
{
    pthread_mutex_lock(&job->lock);
    struct suspect *suspect = find(job, member);
    if (!suspect && (suspect = calloc(1, sizeof *suspect)))
        list_append(&job->suspects, &suspect->node);
    /* One outage may break many groups, and counts once. */
    if (suspect && (!suspect->failures || suspect->shrinks != job->shrinks)) {
        /* A job redoes the step that failed, so a lasting fault stops it at the same call. */
        bool repeats = (!link_had_worked || call == suspect->call) &&
                       job->shrinks <= suspect->shrinks + REMEMBERED_SHRINKS;
        *suspect =
            (struct suspect){suspect->node, member, repeats ? suspect->failures + 1 : 1, job->shrinks, call};
    }
    pthread_mutex_unlock(&job->lock);
}

bool suspects_is_cut_off(struct job *job, int member)
{
    pthread_mutex_lock(&job->lock);
    const struct suspect *suspect = find(job, member);
    bool is_cut_off = suspect && suspect->failures >= FAILURES_FOR_A_CUT && suspect->shrinks == job->shrinks;
    pthread_mutex_unlock(&job->lock);
    return is_cut_off;
}

void suspects_count_shrink(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    job->shrinks++;
    pthread_mutex_unlock(&job->lock);
}

void suspects_clear(struct job *job)
{
    list_each_safe(struct suspect, suspect, &job->suspects)
        free(suspect);
}
