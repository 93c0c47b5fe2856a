/* Keeps the first failure of each process, since one failure brings on others. */
#include "control/causes.h"

#include "control/group.h"
#include "util/clock.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

/* Long enough for a program to save its state and exit. After that, a failure explains nothing. */
static const double memory_seconds = 60;

/* A program that destroys a failed communicator either exits now, or goes on without it. */
static const double afterglow_seconds = 1.5;

static const char introduction[] = "; it had failed before: ";

struct cause {
    struct list node;
    int member;
    double until; /* on the plain clock, which runs also while nobody reads it */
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
    return cause && clock_now() < cause->until ? cause->text : "";
}

void causes_take(struct job *job, int member, const char *text, size_t bytes, uint64_t milliseconds)
{
    struct cause *cause = find(job, member);
    if (!cause && bytes && (cause = malloc(sizeof *cause)))
        list_append(&job->causes, &cause->node);
    if (!cause)
        return;
    *cause = (struct cause){cause->node, member, clock_now() + (double)milliseconds / 1e3, ""};
    memcpy(cause->text, text, smaller(bytes, sizeof cause->text - 1));
}

static void set_own(struct job *job, const char *text, double seconds)
{
    struct frame frame = {(uint32_t)strlen(text), MAIL_CAUSE, (uint64_t)(seconds * 1e3)};
    causes_take(job, job->settings.rank, text, frame.bytes, frame.subject);
    if (job->mesh)
        mesh_spread(job->mesh, -1, frame, text);
}

static void note(struct job *job, const char *text, double seconds)
{
    /* Only the far end of a chain of failures is passed on, or the text would grow at every step. */
    const char *earlier = strstr(text, introduction);
    pthread_mutex_lock(&job->lock);
    if (!cause_of(job, job->settings.rank)[0])
        set_own(job, earlier ? earlier + strlen(introduction) : text, seconds);
    pthread_mutex_unlock(&job->lock);
}

void causes_note_own(struct job *job, const char *text)
{
    note(job, text, memory_seconds);
}

void causes_note_delay(struct job *job, const char *text)
{
    note(job, text, afterglow_seconds);
}

void causes_withdraw_own(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    if (cause_of(job, job->settings.rank)[0])
        set_own(job, "", 0);
    pthread_mutex_unlock(&job->lock);
}

void causes_let_own_fade(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    const struct cause *own = find(job, job->settings.rank);
    if (own && own->until > clock_now() + afterglow_seconds) {
        struct cause copy = *own;
        set_own(job, copy.text, afterglow_seconds);
    }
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
