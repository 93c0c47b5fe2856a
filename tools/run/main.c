/* xylem-run: starts the ranks of a job on this machine.
 *
 *     front ── keeper ─┬─ rank 0
 *                      └─ rank 1 ── its children
 *
 * No process can clean up after its own SIGKILL, so there are two, and each cleans up if the other dies.
 * This file is the front: the process that the caller knows, signals and waits for. */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

static void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        err(EXIT_LAUNCHER_FAILED, "cannot set %s", name);
}

/* The socket stays bound, but not listening, until we exit. The kernel then gives its port to nobody else,
 * while rank 0 can bind it with SO_REUSEADDR as often as it likes. */
static unsigned reserve_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int on = 1;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (holder < 0 || bind(holder, (struct sockaddr *)&address, length) != 0 ||
        setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        getsockname(holder, (struct sockaddr *)&address, &length) != 0)
        err(EXIT_LAUNCHER_FAILED, "cannot reserve a port on 127.0.0.1");
    return ntohs(address.sin_port);
}

static void export_job_variables(int ranks)
{
    char text[64];
    (void)snprintf(text, sizeof text, "%d", ranks);
    set_variable("XYLEM_SIZE", text);

    (void)snprintf(text, sizeof text, "127.0.0.1:%u", reserve_port());
    set_variable("XYLEM_ROOT", text);

    unsigned long long secret[2];
    if (getrandom(secret, sizeof secret, 0) != (ssize_t)sizeof secret)
        err(EXIT_LAUNCHER_FAILED, "cannot make a random token");
    (void)snprintf(text, sizeof text, "%016llx%016llx", secret[0], secret[1]);
    set_variable("XYLEM_TOKEN", text);
}

static void await_signals(struct job *job)
{
    static const int numbers[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigemptyset(&job->awaited);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        /* Under nohup, a hang-up stays ignored. */
        if (signal(numbers[i], SIG_DFL) == SIG_IGN && numbers[i] == SIGHUP)
            (void)signal(SIGHUP, SIG_IGN);
        else
            sigaddset(&job->awaited, numbers[i]);
    }
    /* Writing to a closed pipe, or to a terminal from the background, must not halt the clean-up. */
    sigset_t blocked = job->awaited;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, &job->callers_mask);
}

/* The value tells the keeper whether the terminal has already sent this signal to the ranks. */
static void forward(pid_t keeper, const siginfo_t *info)
{
    bool from_keyboard = info->si_code == SI_KERNEL && info->si_signo != SIGHUP;
    sigqueue(keeper, info->si_signo, (union sigval){.sival_int = from_keyboard});
}

static int wait_for_keeper(const struct job *job, pid_t keeper)
{
    int status = 0;
    while (waitpid(keeper, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(&job->awaited, &info) > 0 && info.si_signo != SIGCHLD)
            forward(keeper, &info);
    }
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    descendants_kill_and_reap();
    warnx("the process that watches the ranks was killed by signal %d", WTERMSIG(status));
    return EXIT_SIGNAL_BASE + WTERMSIG(status);
}

int main(int argc, char **argv)
{
    static struct job job;
    /* One write for each message, so that the ranks' output does not cut into it. */
    (void)setvbuf(stderr, NULL, _IOLBF, 0);
    job.options = options_parse(argc, argv);
    job.front = getpid();
    if (job.options.bind) {
        binding_read_cpus(&job.binding);
        binding_share_out(&job.binding, job.options.ranks);
    }
    export_job_variables(job.options.ranks);
    await_signals(&job);

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t keeper = fork();
    if (keeper < 0)
        err(EXIT_LAUNCHER_FAILED, "cannot start a process");
    return keeper == 0 ? keeper_run(&job) : wait_for_keeper(&job, keeper);
}
