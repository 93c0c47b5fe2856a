/* The ranks' parent: reports how they end, and ends the rest when the job cannot go on. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

enum {
    REPORT_SECONDS = 5, /* for the other ranks to report their own errors after one has failed */
    SIGNAL_SECONDS = 3, /* for a rank to act on a signal */
};

/* A job only moves down this list. */
enum phase {
    RUNNING,
    REPORTING,
    SIGNALLED,
    OVER
};

struct keeper {
    const struct job *job;
    pid_t *ranks; /* 0 once reaped */
    int running;
    int status;
    enum phase phase;
};

static void enter(struct keeper *keeper, enum phase phase, unsigned seconds)
{
    if (phase <= keeper->phase)
        return;
    keeper->phase = phase;
    alarm(seconds);
}

static void fail(struct keeper *keeper, int status)
{
    if (keeper->status == 0)
        keeper->status = status;
}

static void on_rank_failed(struct keeper *keeper, int rank, int how)
{
    if (WIFSIGNALED(how)) {
        int number = WTERMSIG(how);
        warnx("rank %d (pid %d) was killed by signal %d (%s)", rank, keeper->ranks[rank], number,
              strsignal(number));
        fail(keeper, EXIT_SIGNAL_BASE + number);
    } else {
        warnx("rank %d (pid %d) exited with status %d", rank, keeper->ranks[rank], WEXITSTATUS(how));
        fail(keeper, WEXITSTATUS(how));
    }
    if (!keeper->job->options.keep_going)
        enter(keeper, REPORTING, REPORT_SECONDS);
}

/* Reaps the given child, or any for -1, if it has ended. It may be a rank or an adopted orphan. */
static bool reap(struct keeper *keeper, pid_t which)
{
    int how = 0;
    pid_t child = waitpid(which, &how, WNOHANG);
    if (child <= 0)
        return false;
    for (int rank = 0; rank < keeper->job->options.ranks; rank++) {
        if (keeper->ranks[rank] != child)
            continue;
        if (how != 0 && keeper->phase < SIGNALLED)
            on_rank_failed(keeper, rank, how);
        keeper->ranks[rank] = 0;
        keeper->running--;
    }
    return true;
}

static void on_children_ended(struct keeper *keeper, pid_t first)
{
    /* The signal names the first to end: the likely cause, where the others are its effects. */
    reap(keeper, first);
    while (reap(keeper, -1))
        continue;
}

static void on_time_up(struct keeper *keeper)
{
    if (keeper->phase == REPORTING) {
        warnx("ending %d remaining rank%s", keeper->running, keeper->running == 1 ? "" : "s");
        descendants_signal(SIGTERM);
        enter(keeper, SIGNALLED, SIGNAL_SECONDS);
    } else if (keeper->phase == SIGNALLED) {
        enter(keeper, OVER, 0);
    }
}

static void on_interrupted(struct keeper *keeper, const siginfo_t *info)
{
    bool ranks_have_it = info->si_code == SI_QUEUE && info->si_value.sival_int;
    if (!ranks_have_it)
        descendants_signal(info->si_signo);
    fail(keeper, EXIT_SIGNAL_BASE + info->si_signo);
    enter(keeper, SIGNALLED, SIGNAL_SECONDS);
}

static void start_ranks(struct keeper *keeper)
{
    for (int rank = 0; rank < keeper->job->options.ranks; rank++) {
        keeper->ranks[rank] = rank_start(keeper->job, rank);
        if (keeper->ranks[rank] < 0) {
            warn("cannot start rank %d (see `ulimit -u`)", rank);
            fail(keeper, EXIT_LAUNCHER_FAILED);
            enter(keeper, OVER, 0);
            return;
        }
        keeper->running++;
    }
}

static void watch_ranks(struct keeper *keeper)
{
    sigset_t awaited = keeper->job->awaited;
    sigaddset(&awaited, SIGALRM);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    while (keeper->running > 0 && keeper->phase != OVER && getppid() == keeper->job->front) {
        siginfo_t info;
        int number = sigwaitinfo(&awaited, &info);
        if (number == SIGCHLD)
            on_children_ended(keeper, info.si_pid);
        else if (number == SIGALRM)
            on_time_up(keeper);
        else if (number > 0)
            on_interrupted(keeper, &info);
    }
}

int keeper_run(const struct job *job)
{
    struct keeper keeper = {.job = job, .ranks = calloc((size_t)job->options.ranks, sizeof(pid_t))};
    if (!keeper.ranks)
        err(EXIT_LAUNCHER_FAILED, "cannot keep track of %d ranks", job->options.ranks);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* The front's death only has to wake watch_ranks, which then sees that its parent has changed. */
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    start_ranks(&keeper);
    /* The ranks stay in the caller's process group, where the terminal and job control reach them. We leave
     * it, to survive a SIGKILL of the whole group. */
    setpgid(0, 0);
    watch_ranks(&keeper);
    descendants_kill_and_reap();
    free(keeper.ranks);
    return keeper.status;
}
