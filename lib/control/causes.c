/* Keeps the first failure of each process, since one failure brings on others. */
#include "control/causes.h"

#include "control/group.h"
#include "util/clock.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

/* Long enough for a program to save its state and exit. After that, a failure explains nothing. */
static const double memory_seconds = 60;

static const char introduction[] = "; it had failed before: ";

struct cause {
    struct list node;
    int member;
    double since; /* on the plain clock, which runs also while nobody reads it */
    char text[ERROR_TEXT_BYTES];
};

static struct cause *find(const struct job *job, int member)
{
    list_each(struct cause, cause, &job->causes)
        if (cause->member == member)
            return cause;
    return NULL;
}

const char *cause_of(const struct job *job, int member)
{
    const struct cause *cause = find(job, member);
    return cause && clock_now() < cause->since + memory_seconds ? cause->text : "";
}

void causes_take(struct job *job, int member, const char *text, size_t bytes)
{
    struct cause *cause = find(job, member);
    if (!cause && bytes && (cause = malloc(sizeof *cause)))
        list_append(&job->causes, &cause->node);
    if (!cause)
        return;
    *cause = (struct cause){cause->node, member, clock_now(), ""};
    memcpy(cause->text, text, smaller(bytes, sizeof cause->text - 1));
}

static void set_own(struct job *job, const char *text)
{
    size_t bytes = strlen(text);
    causes_take(job, job->settings.rank, text, bytes);
    if (job->mesh)
        mesh_spread(job->mesh, -1, (struct frame){.bytes = (uint32_t)bytes, .kind = MAIL_CAUSE}, text);
}

void causes_note_own(struct job *job, const char *text)
{
    /* Only the far end of a chain of failures is passed on, or the text would grow at every step. */
    const char *earlier = strstr(text, introduction);
    pthread_mutex_lock(&job->lock);
    if (!cause_of(job, job->settings.rank)[0])
        set_own(job, earlier ? earlier + strlen(introduction) : text);
    pthread_mutex_unlock(&job->lock);
}

void causes_withdraw_own(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    if (cause_of(job, job->settings.rank)[0])
        set_own(job, "");
    pthread_mutex_unlock(&job->lock);
}

void cause_add_to_error(const char *cause)
{
    if (cause[0])
        error_set("%s%s%s", error_latest(), introduction, cause);
}

void causes_add_to_error(struct job *job, int member)
{
    pthread_mutex_lock(&job->lock);
    cause_add_to_error(cause_of(job, member));
    pthread_mutex_unlock(&job->lock);
}

void causes_clear(struct job *job)
{
    list_each_safe(struct cause, cause, &job->causes)
        free(cause);
}
