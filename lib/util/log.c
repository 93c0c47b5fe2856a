/* Messages to standard error or the caller's function, at one level for the whole process. */
#include "util/log.h"

#include "util/system.h"
#include "util/text.h"

#include <stdio.h>
#include <unistd.h>

_Atomic xylem_log_level log_level = XYLEM_LOG_WARN;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*writer)(void *context, xylem_log_level level, const char *text);
static void *writers_context;

/* Another thread may have held it at the fork. */
static void renew_lock(void)
{
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

void xylem_log_to(void (*write)(void *context, xylem_log_level level, const char *text), void *context)
{
    pthread_mutex_lock(&lock);
    writer = write;
    writers_context = context;
    pthread_mutex_unlock(&lock);
}

void log_at(xylem_log_level level, const char *format, ...)
{
    static const char *const labels[] = {"error", "warning", "info", "debug"};
    if (!log_shows(level))
        return;
    char text[2 * ERROR_TEXT_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    if (writer)
        writer(writers_context, level, text);
    else
        (void)fprintf(stderr, "xylem %s:%d %s: %s\n", host_name().text, (int)getpid(),
                      labels[(unsigned)level % 4], text);
    pthread_mutex_unlock(&lock);
}
