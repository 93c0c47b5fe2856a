/* nccl-harness --tap PLUGIN [PATTERN]: runs the cases whose names match, against each version, and prints
 * TAP. */
#include "harness.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    HANG_SECONDS = 180
};

int side;
static int other_side;
static _Atomic int64_t skipped_nanoseconds;

/* The plugin reads this clock, so deadlines are tested with no wait and no short timeout. */
int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-*) */
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC) {
        int64_t nanoseconds = now->tv_nsec + skipped_nanoseconds;
        *now = (struct timespec){now->tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    }
    return result;
}

void skip_ticks(int ticks)
{
    skipped_nanoseconds += INT64_C(1000000000) / TICKS_IN_A_SECOND * ticks;
}

void fail_case(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: on the %s: %s\n    the plugin's last warning: %s\n", file, line,
            side == SENDER ? "sender" : "receiver", condition, last_warning);
    _exit(1);
}

void tell(const void *data, size_t bytes)
{
    CHECK(send(other_side, data, bytes, MSG_NOSIGNAL) == (ssize_t)bytes);
}

void hear(void *data, size_t bytes)
{
    CHECK(recv(other_side, data, bytes, MSG_WAITALL) == (ssize_t)bytes);
}

void meet(void)
{
    char token = 0;
    tell(&token, 1);
    hear(&token, 1);
}

static pid_t start_side(int role, const int sockets[2], const char *plugin, int version, void (*run)(void))
{
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(HANG_SECONDS);
    side = role;
    other_side = sockets[role == SENDER];
    close(sockets[role != SENDER]);
    load(plugin, version);
    run();
    OK(net.finalize(context));
    exit(0);
}

static bool passes(const char *plugin, int version, const struct test_case *test)
{
    int sockets[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    pid_t sender = start_side(SENDER, sockets, plugin, version, test->run);
    pid_t receiver = start_side(RECEIVER, sockets, plugin, version, test->run);
    CHECK(sender > 0 && receiver > 0);
    close(sockets[0]);
    close(sockets[1]);
    bool passed = true;
    for (int running = 2; running > 0; running--) {
        int status;
        int role = wait(&status) == sender ? SENDER : RECEIVER;
        if (role == test->killed ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0)
            continue;
        fprintf(stderr, "side %d ended with wait status %#x\n", role, (unsigned)status);
        passed = false;
        if (running == 2)
            kill(role == SENDER ? receiver : sender, SIGKILL);
    }
    return passed;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4 || strcmp(argv[1], "--tap") != 0) {
        fprintf(stderr, "usage: nccl-harness --tap PLUGIN [PATTERN]\n");
        return 2;
    }
    const struct test_case *const lists[] = {traffic_cases, trouble_cases};
    const int versions[] = {8, 11};
    int count = 0, failures = 0;
    for (size_t v = 0; v < LENGTH_OF(versions); v++)
        for (size_t i = 0; i < LENGTH_OF(lists); i++)
            for (const struct test_case *test = lists[i]; test->name; test++) {
                char name[128];
                snprintf(name, sizeof name, "v%d/%s", versions[v], test->name);
                if (argc == 4 && fnmatch(argv[3], name, FNM_EXTMATCH) != 0)
                    continue;
                bool passed = passes(argv[2], versions[v], test);
                failures += !passed;
                printf("%s %d - %s\n", passed ? "ok" : "not ok", ++count, name);
                fflush(stdout);
            }
    printf("1..%d\n", count);
    return failures > 0 || count == 0;
}
