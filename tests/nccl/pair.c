/* Runs a case in two fresh processes, on this host or on two of the rig's. */
#include "harness.h"

#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HANG_SECONDS = 180
};

int side;
static int other_side;

void fail_case(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: on the %s: %s\n    the plugin's last warning: %s\n", file, line,
            side == SENDER ? "sender" : "receiver", condition, last_warning);
    _exit(1);
}

bool is_set_to(const char *variable, const char *value)
{
    const char *text = getenv(variable);
    return text && strcmp(text, value) == 0;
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

bool passes_on_this_host(const char *plugin, int version, const struct test_case *test)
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

/* The sender's host listens at the rig's root. */
static int call_other_host(void)
{
    static int listener = -1;
    char root[256];
    snprintf(root, sizeof root, "%s", getenv("XYLEM_ROOT"));
    char *port = strrchr(root, ':');
    *port++ = '\0';
    struct addrinfo *found;
    CHECK(getaddrinfo(root, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) == 0);
    if (side == SENDER && listener < 0) {
        listener = socket(found->ai_family, SOCK_STREAM, 0);
        CHECK(listener >= 0 && bind(listener, found->ai_addr, found->ai_addrlen) == 0 &&
              listen(listener, 2) == 0);
    }
    int connection = side == SENDER ? accept(listener, NULL, NULL) : -1;
    for (int tries = 0; connection < 0; tries++) {
        CHECK(tries < 10 * HANG_SECONDS && (connection = socket(found->ai_family, SOCK_STREAM, 0)) >= 0);
        if (connect(connection, found->ai_addr, found->ai_addrlen) != 0) {
            close(connection);
            connection = -1;
            usleep(100 * 1000);
        }
    }
    freeaddrinfo(found);
    return connection;
}

bool passes_across_hosts(const char *plugin, int version, const struct test_case *test)
{
    int socket = call_other_host(), own = 0, theirs;
    pid_t child = start_side(side, (int[]){side == SENDER ? -1 : socket, side == SENDER ? socket : -1},
                             plugin, version, test->run);
    close(socket);
    CHECK(child > 0 && waitpid(child, &own, 0) == child);
    if (own)
        fprintf(stderr, "side %d ended with wait status %#x\n", side, (unsigned)own);
    other_side = call_other_host();
    tell(&own, sizeof own);
    hear(&theirs, sizeof theirs);
    close(other_side);
    return own == 0 && theirs == 0;
}
