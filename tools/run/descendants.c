/* Finds this process's descendants through /proc, whatever group or session they have moved to. */
#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "run.h"

enum {
    /* A killed rank may take long to give back its memory; one that belongs to another user never dies. */
    KILL_SECONDS = 30,
    KILL_PAUSE_NANOSECONDS = 5 * 1000 * 1000,
};

/* 0 if the process has gone. */
static pid_t parent_of(pid_t process)
{
    char text[256];
    (void)snprintf(text, sizeof text, "/proc/%d/stat", process);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    (void)fclose(file);

    /* The line reads "pid (name) state parent ...", and a name may hold any character. */
    const char *after_name = strrchr(text, ')');
    size_t to_parent = strlen(") S ");
    if (!after_name || strlen(after_name) <= to_parent)
        return 0;
    return (pid_t)strtol(after_name + to_parent, NULL, 10);
}

static bool descends_from(pid_t process, pid_t ancestor)
{
    while (process > 0) {
        process = parent_of(process);
        if (process == ancestor)
            return true;
    }
    return false;
}

void descendants_signal(int number)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    pid_t self = getpid();
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (descends_from(process, self))
            kill(process, number);
    }
    closedir(processes);
}

static bool children_remain(void)
{
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return reaped == 0;
}

static time_t seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

void descendants_kill_and_reap(void)
{
    time_t deadline = seconds_now() + KILL_SECONDS;
    /* One pass is not enough: a process may fork while we read the list. */
    while (children_remain()) {
        if (seconds_now() > deadline) {
            warnx("some of the job's processes cannot be killed");
            return;
        }
        descendants_signal(SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = KILL_PAUSE_NANOSECONDS}, NULL);
    }
}
