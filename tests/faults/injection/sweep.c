/* Runs a job once for each call for a resource that one rank makes, with that call failing. Prints TAP.
 *
 * usage: sweep TRANSPORT RANKS JOBS_AT_ONCE [adapter] */
#include "job.h"

#include "memory/device.h"
#include "util/numbers.h"
#include "util/text.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    VICTIMS = 2, /* rank 0, which accepts the others, and one that it accepts */
    MOST_CALLS = 1000,
    HANG_SECONDS = 90
};

/* A rank that fails before it has reached the others can tell them nothing, and a launcher ends such a job.
 * Those that it has reached get this long to fail by themselves. */
static const useconds_t launcher_patience_microseconds = 1000000, look_microseconds = 5000;

struct trial {
    struct injection injection;
    int victim;
    struct outcome outcomes[MOST_RANKS];
    int exits[MOST_RANKS];
    bool stopped[MOST_RANKS]; /* by the launcher, while it waited for the victim to join */
    _Atomic bool finished[MOST_RANKS];
    bool ran;
};

static int ranks, jobs_at_once;
static bool adapter_only;

static _Noreturn void bail_out(const char *what)
{
    printf("Bail out! cannot %s: %m\n", what);
    exit(EXIT_FAILURE);
}

static pid_t fork_or_bail_out(void)
{
    (void)fflush(stdout);
    pid_t child = fork();
    if (child < 0)
        bail_out("fork");
    return child;
}

/* While the socket stays bound, the kernel gives its port to no other job. */
static int reserve_root(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(holder, (struct sockaddr *)&address, length) != 0 ||
        getsockname(holder, (struct sockaddr *)&address, &length) != 0)
        bail_out("reserve a port");
    setenv("XYLEM_ROOT", phrase("127.0.0.1:%d", ntohs(address.sin_port)).text, 1);
    setenv("XYLEM_TOKEN", phrase("sweep-%d", (int)getpid()).text, 1);
    return holder;
}

/* It outlives the job, so that no rank learns of a failure merely from a process's exit. */
static _Noreturn void be_rank(struct trial *trial, int rank, const int release[2])
{
    close(release[1]);
    alarm(HANG_SECONDS);
    setenv("XYLEM_RANK", phrase("%d", rank).text, 1);
    job_run(rank == trial->victim ? &trial->injection : NULL, &trial->outcomes[rank]);
    trial->finished[rank] = true;
    char byte;
    _exit(read(release[0], &byte, 1) != 0);
}

static bool has_ended(const struct trial *trial, int rank, pid_t process)
{
    siginfo_t child = {0};
    return trial->finished[rank] || waitid(P_PID, (id_t)process, &child, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           child.si_pid != 0;
}

static void await_ranks(struct trial *trial, const pid_t *processes)
{
    useconds_t waited = 0;
    for (int rank = 0; rank < ranks; rank++)
        while (!has_ended(trial, rank, processes[rank]) && !trial->stopped[rank]) {
            usleep(look_microseconds);
            if (trial->finished[trial->victim] && !trial->outcomes[trial->victim].created)
                waited += look_microseconds;
            if (waited >= launcher_patience_microseconds && !trial->outcomes[rank].created)
                trial->stopped[rank] = kill(processes[rank], SIGKILL) == 0;
        }
}

static void launch(struct trial *trial)
{
    int holder = reserve_root(), release[2];
    pid_t processes[MOST_RANKS] = {0};
    if (pipe(release) != 0)
        bail_out("make a pipe");
    for (int rank = 0; rank < ranks; rank++)
        if ((processes[rank] = fork_or_bail_out()) == 0)
            be_rank(trial, rank, release);
    await_ranks(trial, processes);
    close(release[1]);
    for (int rank = 0; rank < ranks; rank++)
        waitpid(processes[rank], &trial->exits[rank], 0);
    close(holder);
    trial->ran = true;
}

static void run_trials(struct trial *trials, unsigned first, unsigned last, int victim)
{
    int running = 0;
    for (unsigned doomed = first; doomed <= last; doomed++, running++) {
        if (running == jobs_at_once && wait(NULL) > 0)
            running--;
        trials[doomed] =
            (struct trial){.injection = {.doomed = doomed, .adapter_only = adapter_only}, .victim = victim};
        if (fork_or_bail_out() == 0) {
            launch(&trials[doomed]);
            _exit(EXIT_SUCCESS);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

/* Null if the rank did as it should. */
static const char *fault_of(const struct trial *trial, int rank)
{
    const struct outcome *outcome = &trial->outcomes[rank];
    /* libfabric's tcp provider keeps the socket of a caller that is only half accepted when its listener
     * closes. */
    bool half_accepted = outcome->status != XYLEM_OK && outcome->gained.providers_sockets == 1;
    struct holdings allowed = {.providers_sockets = half_accepted};
    if (!trial->ran)
        return "never ran";
    if (trial->stopped[rank])
        return NULL;
    if (trial->exits[rank] != 0)
        return WIFSIGNALED(trial->exits[rank]) && WTERMSIG(trial->exits[rank]) == SIGALRM ? "hung"
                                                                                          : "crashed";
    if (outcome->wrong)
        return "had a wrong result";
    if (memcmp(&outcome->gained, &allowed, sizeof allowed) != 0)
        return "leaked";
    if (outcome->status == XYLEM_OK)
        return NULL;
    if (!trial->injection.failed[0])
        return "failed for no reason";
    if (outcome->status == XYLEM_ERR_TIMEOUT)
        return "was left waiting";
    if (!outcome->error[0] || outcome->status == XYLEM_ERR_ARGUMENT || outcome->status == XYLEM_ERR_MISMATCH)
        return "gave a misleading error";
    return NULL;
}

static void explain(const struct trial *trial, int rank, const char *fault)
{
    const struct outcome *outcome = &trial->outcomes[rank];
    struct holdings gained = outcome->gained;
    printf("# call %u (%s) of rank %d: rank %d %s; %s gave %s: %s\n", trial->injection.doomed,
           trial->injection.failed, trial->victim, rank, fault, outcome->step ? outcome->step : "nothing",
           xylem_status_name(outcome->status), outcome->error);
    if (strcmp(fault, "leaked") == 0)
        printf("#   %d allocations, %d mappings, %d adapter objects, %d descriptors, %d threads\n",
               gained.allocations, gained.mappings, gained.adapter_objects,
               gained.descriptors + gained.providers_sockets, gained.threads);
}

static bool is_clean(const struct trial *trial)
{
    bool clean = true;
    for (int rank = 0; rank < ranks; rank++)
        clean &= !fault_of(trial, rank);
    for (int rank = 0; rank < ranks && clean; rank++)
        if (trial->outcomes[rank].gained.providers_sockets)
            explain(trial, rank, "is left with a socket of libfabric's");
    for (int rank = 0; rank < ranks && (!clean || getenv("SWEEP_SHOW_ALL")); rank++) {
        const char *fault = fault_of(trial, rank);
        explain(trial, rank, fault ? fault : trial->stopped[rank] ? "was stopped" : "did well");
    }
    return clean;
}

static bool sweep(struct trial *trials, int victim)
{
    run_trials(trials, 0, 0, victim);
    unsigned calls = trials[0].injection.calls, struck = 0, errors = 0, stopped = 0;
    if (!is_clean(&trials[0]) || calls > MOST_CALLS)
        return false;
    run_trials(trials, 1, calls, victim);
    bool clean = true;
    for (const struct trial *trial = &trials[1]; trial <= &trials[calls]; trial++) {
        clean &= is_clean(trial);
        struck += trial->injection.failed[0] != '\0';
        errors += trial->outcomes[victim].status != XYLEM_OK;
        stopped += memchr(trial->stopped, true, sizeof trial->stopped) != NULL;
    }
    printf("# of %u calls, %u were reached and failed, %u ended in an error, and %u needed the launcher\n",
           calls, struck, errors, stopped);
    /* How many calls a job makes depends a little on the order in which messages arrive. */
    return clean && errors > 0 && struck > calls / 2;
}

/* libfabric takes a fifth of a second to load, which the ranks are spared if they inherit it. */
static void load_transport(const char *name)
{
    static struct device_choice choice = {.traffic_class = UNSET, .service_level = UNSET, .pkey = UNSET};
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    memcpy(&choice.route, &loopback, sizeof loopback);
    text_copy(choice.provider, sizeof choice.provider, "tcp");
    struct device *device;
    if (transport_load(name, &choice.transport) == XYLEM_OK && device_acquire(&choice, &device) == XYLEM_OK)
        device_release(device);
}

int main(int argc, char **argv)
{
    ranks = argc > 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    jobs_at_once = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    if (ranks < VICTIMS || ranks > MOST_RANKS || jobs_at_once < 1) {
        (void)fputs("usage: sweep TRANSPORT RANKS JOBS_AT_ONCE [adapter]\n", stderr);
        return EXIT_FAILURE;
    }
    adapter_only = argc > 4 && strcmp(argv[4], "adapter") == 0;
    setenv("XYLEM_TRANSPORT", argv[1], 1);
    setenv("XYLEM_PROVIDER", "tcp", 1);
    setenv("XYLEM_SIZE", argv[2], 1);
    setenv("XYLEM_TIMEOUT", "20s", 0);
    setenv("XYLEM_LOG", "error", 0);
    load_transport(argv[1]);

    struct trial *trials = mmap(NULL, (MOST_CALLS + 1) * sizeof *trials, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trials == MAP_FAILED)
        bail_out("map the results");
    printf("1..%d\n", VICTIMS);
    bool passed = true;
    for (int victim = 0; victim < VICTIMS; victim++) {
        bool clean = sweep(trials, victim);
        printf("%s %d - each resource that rank %d is refused ends in a right result or a clean error\n",
               clean ? "ok" : "not ok", victim + 1, victim);
        passed &= clean;
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
