/* Messages to standard error or the caller's function, at one level for the whole process. */
#include "util/log.h"

#include "util/system.h"
#include "util/text.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

_Atomic xylem_log_level log_level = XYLEM_LOG_WARN;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*writer)(void *context, xylem_log_level level, const char *text);
static void *writers_context;

/* Another thread may have held the lock at the fork. */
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

static int days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month] + (leap && month == 1);
}

/* This avoids gmtime_r, which takes a lock that a forked child may find held for ever. */
static struct phrase date_in_utc(void)
{
    const int seconds_in_a_day = 24 * 3600;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int year = 1970, month = 0, day = (int)(now.tv_sec / seconds_in_a_day),
        second = (int)(now.tv_sec % seconds_in_a_day);
    while (day >= days_in_month(year, month)) {
        day -= days_in_month(year, month);
        month = (month + 1) % 12;
        year += month == 0;
    }
    return phrase("%d-%02d-%02dT%02d:%02d:%02d.%03dZ", year, month + 1, day + 1, second / 3600,
                  second / 60 % 60, second % 60, (int)(now.tv_nsec / 1000000));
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
        (void)fprintf(stderr, "%s xylem %s:%d %s: %s\n", date_in_utc().text, host_name().text, (int)getpid(),
                      labels[(unsigned)level % 4], text);
    pthread_mutex_unlock(&lock);
}
