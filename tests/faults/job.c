/* Forks a job's ranks on this machine, so that a test can kill, stop and watch them. */
#include "job.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const double glance_seconds = 0.005;

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void sleep_for(double seconds)
{
    struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void *shared_zeros(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return memory;
}

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vdprintf(STDERR_FILENO, format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void must(xylem_status status)
{
    if (status != XYLEM_OK)
        give_up("%s: %s", xylem_status_name(status), xylem_last_error());
}

void await_count(const atomic_int *counter, int least)
{
    for (double deadline = seconds_now() + 2 * hang_seconds; *counter < least; sleep_for(glance_seconds))
        if (seconds_now() > deadline)
            give_up("its cue never came");
}

void meet_at_stage(struct rank *self, int stage)
{
    self->stage = stage;
    for (int id = 0; id < self->job->plan.ranks; id++)
        await_count(&self->job->ranks[id].stage, stage);
}

void outcome_end(struct outcome *outcome, xylem_status status)
{
    outcome->ended = seconds_now();
    outcome->status = status;
    snprintf(outcome->text, sizeof outcome->text, "%s", status == XYLEM_OK ? "" : xylem_last_error());
}

void rank_destroy(struct rank *self)
{
    if (self->comm)
        RECORD(&self->destroy, xylem_comm_destroy(self->comm));
    self->comm = NULL;
}

static void set_number(xylem_config *config, const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    must(xylem_config_set(config, name, text));
}

static void join(struct rank *self)
{
    const struct plan *plan = &self->job->plan;
    xylem_config *config;
    must(xylem_config_create(&config));
    if (!self->is_newcomer) {
        set_number(config, "rank", self->id);
        set_number(config, "size", plan->ranks);
        must(xylem_config_set(config, "algorithm", plan->algorithm ? plan->algorithm : "auto"));
    }
    set_number(config, "token", getppid());
    must(xylem_config_set(config, "root", self->job->root));
    must(xylem_config_set(config, "timeout", "30s"));
    must((self->is_newcomer ? xylem_comm_join : xylem_comm_create)(config, &self->comm));
    xylem_config_destroy(config);
    /* Only now, since an emulated guest can take longer to start than a case gives its calls. */
    if (plan->timeout)
        must(xylem_comm_set_timeout(self->comm, strtod(plan->timeout, NULL)));
    self->members = (1U << plan->ranks) - 1;
}

static _Noreturn void live(struct rank *self, pid_t parent)
{
    const struct plan *plan = &self->job->plan;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent || dup2(self->log, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    if (plan->before_create)
        plan->before_create(self);
    join(self);
    self->stage = 1;
    await_count(&self->job->cue, 1);
    plan->act(self);
    rank_destroy(self);
    if (plan->after_destroy)
        plan->after_destroy(self);
    _exit(EXIT_SUCCESS);
}

/* While the socket is held, the kernel gives its port to nobody else, and rank 0 can still bind it. */
static void reserve_root(struct job *job)
{
    const char *host = getenv("FAULTS_ADDRESS");
    host = host && *host ? host : "127.0.0.1";
    struct sockaddr_in address = {.sin_family = AF_INET};
    if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
        errx(EXIT_FAILURE, "FAULTS_ADDRESS is \"%s\"; it must be an IPv4 address of this machine", host);
    socklen_t length = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    if (holder < 0 || bind(holder, (struct sockaddr *)&address, length) != 0 ||
        setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        getsockname(holder, (struct sockaddr *)&address, &length) != 0)
        err(EXIT_FAILURE, "cannot reserve a port on %s", host);
    snprintf(job->root, sizeof job->root, "%s:%u", host, ntohs(address.sin_port));
    job->port_holder = holder;
}

/* libfabric takes a tenth of a second of CPU to start, which is more than most ranks use in their lives. */
static void start_libfabric_once(void)
{
    static void *library;
    const char *transport = getenv("XYLEM_TRANSPORT");
    if (library || !transport || !strstr(transport, "libfabric"))
        return;
    /* As the transport would, had it been first. */
    setenv("FI_TCP_STAGING_SBUF_SIZE", "0", false);
    setenv("FI_NET_STAGING_SBUF_SIZE", "0", false);
    setenv("FI_MR_CACHE_MAX_COUNT", "0", false);
    setenv("IPATH_NO_BACKTRACE", "1", false);
    if (!(library = dlopen("libfabric.so.1", RTLD_NOW)))
        return;
    int (*list_settings)(void **, int *) = dlsym(library, "fi_getparams");
    void (*free_settings)(void *) = dlsym(library, "fi_freeparams");
    void *settings;
    int count;
    if (list_settings && free_settings && list_settings(&settings, &count) == 0)
        free_settings(settings);
}

static void fork_rank(struct job *job, int id, bool is_newcomer)
{
    struct rank *rank = &job->ranks[id];
    *rank = (struct rank){
        .job = job, .id = id, .is_newcomer = is_newcomer, .log = memfd_create("log", MFD_CLOEXEC)};
    pid_t parent = getpid(), pid = rank->log < 0 ? -1 : fork();
    if (pid < 0)
        err(EXIT_FAILURE, "cannot start rank %d", id);
    if (pid == 0)
        live(rank, parent);
    rank->pid = pid;
}

int job_add_newcomer(struct job *job)
{
    int id = job->plan.ranks++;
    fork_rank(job, id, true);
    return id;
}

struct job *job_fork(struct plan plan)
{
    start_libfabric_once();
    struct job *job = shared_zeros(sizeof *job);
    job->plan = plan;
    job->port_holder = -1;
    if (plan.root)
        snprintf(job->root, sizeof job->root, "%s", plan.root);
    else
        reserve_root(job);
    for (int id = 0; id < plan.ranks; id++)
        fork_rank(job, id, false);
    return job;
}

const char *job_log(const struct job *job, int rank)
{
    static char text[4 * TEXT_BYTES];
    ssize_t length = pread(job->ranks[rank].log, text, sizeof text - 1, 0);
    text[length < 0 ? 0 : length] = '\0';
    return text;
}

bool job_fail(struct job *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->trouble, sizeof job->trouble, format, arguments);
    va_end(arguments);
    return false;
}

static bool take_end(struct rank *rank, int status)
{
    rank->ended = true;
    if (WIFSIGNALED(status) && !(rank->killed && WTERMSIG(status) == SIGKILL))
        return job_fail(rank->job, "rank %d crashed with signal %d: %s", rank->id, WTERMSIG(status),
                        job_log(rank->job, rank->id));
    if (WIFEXITED(status) && WEXITSTATUS(status) != EXIT_SUCCESS)
        return job_fail(rank->job, "rank %d gave up: %s", rank->id, job_log(rank->job, rank->id));
    return true;
}

bool job_reap(struct job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->plan.ranks; rank++) {
        int status;
        if (!rank->ended && waitpid(rank->pid, &status, WNOHANG) == rank->pid && !take_end(rank, status))
            return false;
    }
    return true;
}

bool job_await_stage(struct job *job, int rank, int stage)
{
    const struct rank *awaited = &job->ranks[rank];
    for (double deadline = seconds_now() + hang_seconds; job_reap(job); sleep_for(glance_seconds)) {
        if (awaited->ended || awaited->stage >= stage)
            return true;
        if (seconds_now() > deadline)
            return job_fail(job, "rank %d hangs at stage %d: %s", rank, awaited->stage, job_log(job, rank));
    }
    return false;
}

bool job_await_end(struct job *job, int rank)
{
    return job_await_stage(job, rank, INT32_MAX);
}

bool job_start(struct job *job)
{
    for (int rank = 0; rank < job->plan.ranks; rank++)
        if (!job_await_stage(job, rank, 1))
            return false;
    job->cue = 1;
    return true;
}

/* The pid of a rank that has been reaped may be another process's by now. */
static void send_signal(const struct rank *rank, int number)
{
    if (!rank->ended)
        kill(rank->pid, number);
}

void job_kill(struct job *job, int rank)
{
    job->ranks[rank].killed = true;
    job->fault_time = seconds_now();
    send_signal(&job->ranks[rank], SIGKILL);
}

static bool await_stop(struct rank *rank)
{
    int status;
    return rank->ended || waitpid(rank->pid, &status, WUNTRACED) != rank->pid || WIFSTOPPED(status) ||
           take_end(rank, status);
}

bool job_stop(struct job *job, int rank)
{
    job->fault_time = seconds_now();
    send_signal(&job->ranks[rank], SIGSTOP);
    return await_stop(&job->ranks[rank]);
}

bool job_stop_all(struct job *job)
{
    job->fault_time = seconds_now();
    for (int rank = 0; rank < job->plan.ranks; rank++)
        send_signal(&job->ranks[rank], SIGSTOP);
    for (int rank = 0; rank < job->plan.ranks; rank++)
        if (!await_stop(&job->ranks[rank]))
            return false;
    return true;
}

void job_resume(struct job *job, int rank)
{
    send_signal(&job->ranks[rank], SIGCONT);
}

void job_free(struct job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->plan.ranks; rank++) {
        send_signal(rank, SIGKILL);
        if (!rank->ended)
            waitpid(rank->pid, NULL, 0);
        close(rank->log);
    }
    if (job->port_holder >= 0)
        close(job->port_holder);
    munmap(job, sizeof *job);
}
