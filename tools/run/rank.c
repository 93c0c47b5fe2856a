/* Starts the process of one rank. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "run.h"

static bool detach_input(void)
{
    close(STDIN_FILENO);
    return open("/dev/null", O_RDONLY) == STDIN_FILENO;
}

static bool set_rank_variable(int rank)
{
    char text[16];
    (void)snprintf(text, sizeof text, "%d", rank);
    return setenv("XYLEM_RANK", text, 1) == 0;
}

/* Returns only on failure, with the status to exit with. */
static int become_rank(const struct job *job, int rank, pid_t keeper)
{
    /* The last resort, for when the front and the keeper are killed together. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        return EXIT_LAUNCHER_FAILED;
    if (!set_rank_variable(rank) || (rank > 0 && !detach_input())) {
        warn("cannot prepare rank %d", rank);
        return EXIT_LAUNCHER_FAILED;
    }
    if (!binding_apply(&job->binding, rank))
        warn("rank %d is not bound to cores", rank);
    sigprocmask(SIG_SETMASK, &job->callers_mask, NULL);

    char **command = job->options.command;
    execvp(command[0], command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    warn("cannot run '%s'", command[0]);
    return status;
}

pid_t rank_start(const struct job *job, int rank)
{
    pid_t keeper = getpid();
    pid_t child = fork();
    if (child == 0)
        _exit(become_rank(job, rank, keeper));
    return child;
}
