/* Finds this process's descendants through /proc, whatever group or session they have moved to. */
#include <dirent.h>
#include <err.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "run.h"
#include "util/clock.h"
#include "util/process.h"

enum {
    /* A killed rank may take long to give back its memory; one that belongs to another user never dies. */
    KILL_SECONDS = 30,
    KILL_PAUSE_NANOSECONDS = 5 * 1000 * 1000,
};

static bool descends_from(pid_t process, pid_t ancestor)
{
    while (process > 0) {
        process = process_parent(process);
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

void descendants_kill_and_reap(void)
{
    double deadline = clock_now() + KILL_SECONDS;
    /* One pass is not enough: a process may fork while we read the list. */
    while (children_remain()) {
        if (clock_now() > deadline) {
            warnx("some of the job's processes cannot be killed");
            return;
        }
        descendants_signal(SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = KILL_PAUSE_NANOSECONDS}, NULL);
    }
}
