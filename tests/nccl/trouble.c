/* What the plugin does about dead peers, strangers and bad input. */
#include "harness.h"

#include "adapters/nccl/meeting.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static nccl_result await_failure(void *request)
{
    size_t bytes;
    return await_result(request, &bytes);
}

static nccl_result await_refusal(void *handle)
{
    for (void *connection = NULL;; sched_yield()) {
        nccl_result result = net.connect(context, 0, handle, &connection, NULL);
        CHECK(!connection);
        if (result != NCCL_OK)
            return result;
    }
}

static void outlive(int victim)
{
    start();
    void *connection = open_connection(SENDER, 0);
    pass_message(connection, 100 * KIB);
    pid_t pid = getpid();
    if (side == victim) {
        tell(&pid, sizeof pid);
        meet();
        raise(SIGKILL);
    }
    hear(&pid, sizeof pid);
    uint8_t *data = allocate(MIB);
    void *memory = register_memory(connection, data, MIB), *request = post(connection, data, MIB, memory);
    meet();
    CHECK(await_failure(request) == NCCL_REMOTE_ERROR);
    char name[32];
    snprintf(name, sizeof name, "(pid %d)", (int)pid);
    CHECK(strstr(last_warning, name) &&
          strstr(last_warning, side == SENDER ? "sending to" : "receiving from"));
    OK(net.deregister_memory(connection, memory));
    close_connection(SENDER, connection);
    free(data);
}

static void a_killed_sender_fails_a_receive_and_is_named(void)
{
    outlive(SENDER);
}

static void a_killed_receiver_fails_a_send_and_is_named(void)
{
    outlive(RECEIVER);
}

/* A small message behind the large one shows that the large one's head has been sent. */
static void a_message_that_stops_halfway_times_out(void)
{
    start();
    struct connection *connection = open_connection(SENDER, 0);
    uint8_t *data = allocate(MIB);
    if (side == SENDER) {
        post(connection, data, MIB, NULL);
        await(post(connection, NULL, 0, NULL));
        pthread_mutex_lock(&connection->lock); /* which stops this end, as SIGSTOP would */
        meet();
        meet();
        pthread_mutex_unlock(&connection->lock);
    } else {
        meet();
        void *request = post(connection, data, MIB, NULL);
        nccl_result result;
        for (int done; (result = net.test(request, &done, NULL)) == NCCL_OK; skip_ticks(1))
            CHECK(!done);
        CHECK(result == NCCL_REMOTE_ERROR && strstr(last_warning, "no progress"));
        meet();
    }
    close_connection(SENDER, connection);
    free(data);
}

static int call_as_stranger(const void *handle)
{
    struct handle known;
    memcpy(&known, handle, sizeof known);
    int stranger = socket(known.address.any.sa_family, SOCK_STREAM, 0);
    CHECK(stranger >= 0 && connect(stranger, &known.address.any, sizeof known.address) == 0);
    return stranger;
}

/* Silent ones, ones that say too little or too much, ones that hang up, and one with the wrong secret. */
static void strangers_neither_block_nor_break_a_listener(void)
{
    start();
    char handle[NCCL_HANDLE_BYTES];
    void *connection;
    if (side == RECEIVER) {
        void *listener;
        OK(net.listen(context, 0, handle, &listener));
        tell(handle, sizeof handle);
        connection = finish_accepting(listener);
    } else {
        hear(handle, sizeof handle);
        uint8_t noise[4000];
        fill(noise, sizeof noise, 0);
        for (int i = 0; i < 60; i++) {
            int stranger = call_as_stranger(handle);
            if (i % 4 == 1 || i % 4 == 2)
                send(stranger, noise, i % 4 == 1 ? 5 : sizeof noise, MSG_NOSIGNAL);
            if (i % 4 == 3)
                close(stranger);
        }
        handle[offsetof(struct handle, secret)] ^= 1;
        CHECK(await_refusal(handle) == NCCL_REMOTE_ERROR);
        handle[offsetof(struct handle, secret)] ^= 1;
        connection = finish_connecting(0, handle);
    }
    pass_message(connection, 100 * KIB);
    close_connection(SENDER, connection);
}

static void connecting_fails_with_a_cause(void)
{
    start();
    char handle[NCCL_HANDLE_BYTES] = {0};
    CHECK(await_refusal(handle) == NCCL_INVALID_USAGE && strstr(last_warning, "NCCL_NET=xylem"));
    void *listener, *connection;
    OK(net.listen(context, 0, handle, &listener));
    OK(net.connect(context, 0, handle, &connection, NULL));
    skip_ticks(TICKS_IN_AN_HOUR);
    OK(net.connect(context, 0, handle, &connection, NULL));
    nccl_result result = NCCL_OK;
    for (int i = 0; i < TICKS_IN_AN_HOUR && result == NCCL_OK; i++, skip_ticks(1))
        result = net.connect(context, 0, handle, &connection, NULL);
    CHECK(result == NCCL_REMOTE_ERROR && !connection && strstr(last_warning, "has not accepted"));
    OK(net.close_listener(listener));
    CHECK(await_refusal(handle) == NCCL_REMOTE_ERROR && strstr(last_warning, "cannot connect to"));
}

static void a_host_that_is_not_found_is_called_again(void)
{
    start();
    char handle[NCCL_HANDLE_BYTES];
    void *listener, *sender = NULL, *receiver = NULL;
    OK(net.listen(context, 0, handle, &listener));
    for (calls_that_reach_no_host = 6; calls_that_reach_no_host > 0; skip_ticks(1)) {
        OK(net.connect(context, 0, handle, &sender, NULL));
        OK(net.accept(listener, &receiver, NULL));
    }
    while (!sender || !receiver) {
        if (!sender)
            OK(net.connect(context, 0, handle, &sender, NULL));
        if (!receiver)
            OK(net.accept(listener, &receiver, NULL));
    }
    OK(net.close_receiver(receiver));
    OK(net.close_sender(sender));
    nccl_result result = NCCL_OK;
    calls_that_reach_no_host = TICKS_IN_AN_HOUR;
    for (int i = 0; i < TICKS_IN_AN_HOUR && result == NCCL_OK; i++, skip_ticks(1))
        result = net.connect(context, 0, handle, &sender, NULL);
    CHECK(result == NCCL_REMOTE_ERROR && strstr(last_warning, "cannot connect to"));
    OK(net.close_listener(listener));
}

static void ending_a_context_closes_what_an_abort_has_left(void)
{
    start();
    char handle[NCCL_HANDLE_BYTES];
    void *connection = open_connection(SENDER, 0), *listener;
    if (side == RECEIVER) {
        OK(net.listen(context, 0, handle, &listener));
        meet();
        OK(net.finalize(context));
        start();
        tell(handle, sizeof handle);
    } else {
        uint8_t *data = allocate(MIB);
        void *request = post(connection, data, MIB, NULL);
        meet();
        hear(handle, sizeof handle);
        CHECK(await_failure(request) == NCCL_REMOTE_ERROR);
        CHECK(await_refusal(handle) == NCCL_REMOTE_ERROR && strstr(last_warning, "refused"));
        close_connection(SENDER, connection);
        free(data);
    }
    meet();
}

static void a_silent_line_fails_only_a_connection_with_no_traffic(void)
{
    start();
    void *connection = open_connection(SENDER, 0);
    uint8_t byte = 0;
    tcp_seems_silent = side == RECEIVER;
    for (int half_minutes = 0;; half_minutes++) {
        void *request = side == RECEIVER ? post(connection, &byte, 1, NULL) : NULL;
        nccl_result result = NCCL_OK;
        int ticks = half_minutes < 6 ? 30 * TICKS_IN_A_SECOND : 90 * TICKS_IN_A_SECOND;
        for (int done; request && ticks-- > 0 && result == NCCL_OK; skip_ticks(1))
            result = net.test(request, &done, NULL);
        meet();
        if (half_minutes == 6) {
            CHECK(side == SENDER ||
                  (result == NCCL_REMOTE_ERROR && strstr(last_warning, "has not answered")));
            break;
        }
        CHECK(await(request ? request : post(connection, &byte, 1, NULL)) == 1);
    }
    close_connection(SENDER, connection);
}

static void a_message_too_long_for_its_receive_fails_both_ends(void)
{
    start();
    void *connection = open_connection(SENDER, 0);
    uint8_t *data = allocate(MIB);
    if (side == SENDER) {
        CHECK(await_failure(post(connection, data, MIB, NULL)) == NCCL_REMOTE_ERROR);
    } else {
        CHECK(await_failure(post(connection, data, MIB - 1, NULL)) == NCCL_INVALID_USAGE);
        CHECK(strstr(last_warning, "sent 1048576 bytes to a receive of 1048575"));
    }
    meet();
    close_connection(SENDER, connection);
    free(data);
}

/* As when NCCL aborts: it deregisters and frees its buffers first, and closes later. */
static void nothing_lands_in_memory_that_was_deregistered_under_a_receive(void)
{
    start();
    void *connection = open_connection(SENDER, 0), *request = NULL;
    uint8_t *data = allocate(MIB);
    fill(data, MIB, (unsigned)side);
    if (side == RECEIVER) {
        void *memory = register_memory(connection, data, MIB);
        post(connection, data, MIB, memory);
        OK(net.deregister_memory(connection, memory));
    }
    meet();
    if (side == SENDER) {
        nccl_result result = net.send(connection, data, MIB, 0, NULL, NULL, &request);
        CHECK((result == NCCL_OK ? await_failure(request) : result) == NCCL_REMOTE_ERROR);
    }
    meet();
    CHECK(holds(data, MIB, (unsigned)side));
    close_connection(SENDER, connection);
    free(data);
}

static void check_start_fails(const char *variable, const char *value, const char *cause)
{
    char before[1024];
    snprintf(before, sizeof before, "%s", getenv(variable) ? getenv(variable) : "");
    setenv(variable, value, 1);
    CHECK(try_to_start() != NCCL_OK && strstr(last_warning, cause));
    setenv(variable, before, 1);
}

static void bad_settings_and_arguments_are_named(void)
{
    check_start_fails("XYLEM_TIMEOUT", "soon", "XYLEM_TIMEOUT is \"soon\"");
    check_start_fails("XYLEM_TRANSPORT", "shm", "no transport works; shm");
    check_start_fails("NCCL_SOCKET_IFNAME", "=l", "no such interface");
    check_start_fails("NCCL_SOCKET_IFNAME", "nowhere0,nowhere1", "no such interface");
    start();
    void *connection = open_connection(SENDER, 0), *data = &connection, *request;
    size_t bytes = SIZE_MAX;
    if (side == SENDER) {
        CHECK(net.send(connection, data, bytes, 0, NULL, NULL, &request) == NCCL_INVALID_ARGUMENT);
    } else {
        CHECK(net.receive(connection, 1, &data, &bytes, NULL, NULL, NULL, &request) == NCCL_INVALID_ARGUMENT);
        bytes = 1;
        CHECK(net.receive(connection, 2, &data, &bytes, NULL, NULL, NULL, &request) == NCCL_INVALID_ARGUMENT);
    }
    pass_message(connection, 10);
    close_connection(SENDER, connection);
}

static void ll128_is_kept_off_and_forcing_it_is_refused(void)
{
    const char *const unsafe[] = {"LL128", "simple,ll128", "^LL", "^Simple,LL", "Simple;allreduce:^LL"};
    const char *const undecided[][2] = {
        {"", "^LL128"}, {";allreduce:LL", "^LL128,;allreduce:LL"}, {"LL", "LL"}};
    const char *const safe[] = {"Simple", "LL,Simple", "^LL128", "^ll128,LL;allreduce:LL;"};
    uint8_t handle[NCCL_HANDLE_BYTES];
    void *listener, *connection;
    unsetenv("NCCL_PROTO");
    start();
    CHECK(is_set_to("NCCL_PROTO", "^LL128") && strstr(information, "^LL128"));
    for (size_t i = 0; i < LENGTH_OF(undecided); i++) {
        setenv("NCCL_PROTO", undecided[i][0], 1);
        if (strcmp(undecided[i][0], undecided[i][1]) != 0)
            CHECK(net.listen(context, 0, handle, &listener) == NCCL_INVALID_USAGE);
        OK(net.finalize(context));
        start();
        CHECK(is_set_to("NCCL_PROTO", undecided[i][1]));
    }
    for (size_t i = 0; i < LENGTH_OF(safe); i++) {
        setenv("NCCL_PROTO", safe[i], 1);
        OK(net.listen(context, 0, handle, &listener));
        OK(net.close_listener(listener));
    }
    if (!context) { /* version 8, which NCCL had before it knew of semicolons */
        setenv("NCCL_PROTO", "^LL128;", 1);
        CHECK(net.listen(context, 0, handle, &listener) == NCCL_INVALID_USAGE);
    }
    for (size_t i = 0; i < LENGTH_OF(unsafe); i++) {
        setenv("NCCL_PROTO", unsafe[i], 1);
        CHECK(net.connect(context, 0, handle, &connection, NULL) == NCCL_INVALID_USAGE && !connection);
        CHECK(net.listen(context, 0, handle, &listener) == NCCL_INVALID_USAGE && !listener);
        CHECK(strstr(last_warning, unsafe[i]) && strstr(last_warning, "forces LL128"));
    }
}

const struct test_case trouble_cases[] = {
    {NAMED(a_killed_sender_fails_a_receive_and_is_named), .killed = SENDER},
    {NAMED(a_killed_receiver_fails_a_send_and_is_named), .killed = RECEIVER},
    {NAMED(a_message_that_stops_halfway_times_out)},
    {NAMED(strangers_neither_block_nor_break_a_listener)},
    {NAMED(connecting_fails_with_a_cause)},
    {NAMED(a_host_that_is_not_found_is_called_again)},
    {NAMED(ending_a_context_closes_what_an_abort_has_left), .first_version = 11},
    {NAMED(a_silent_line_fails_only_a_connection_with_no_traffic)},
    {NAMED(a_message_too_long_for_its_receive_fails_both_ends)},
    {NAMED(nothing_lands_in_memory_that_was_deregistered_under_a_receive)},
    {NAMED(bad_settings_and_arguments_are_named)},
    {NAMED(ll128_is_kept_off_and_forcing_it_is_refused)},
    {0},
};
