/* What the plugin does when a cable fails: one of the hostile transport's, or of the rig's beside link 0. */
#include "harness.h"

#include "../support/hostile/wires.h"
#include "adapters/nccl/connection.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    STEP_BYTES = 256 * KIB,
    STEPS = 8,
    LONGEST_SECONDS = 90
};

/* Null in the rig. */
static struct wire *wire_of(int device)
{
    void *module = dlopen(getenv("XYLEM_TRANSPORT"), RTLD_NOW | RTLD_NOLOAD);
    return module ? (struct wire *)dlsym(module, "hostile_wires") + device : NULL;
}

static void set_cut(int device, bool is_cut)
{
    char command[128];
    snprintf(command, sizeof command,
             "PATH=$PATH:/usr/sbin:/sbin tc qdisc %s dev eth%d root netem loss 100%%",
             is_cut ? "add" : "delete", device + 1);
    if (wire_of(device))
        wire_of(device)->cut = is_cut;
    else
        CHECK(system(command) == 0); /* NOLINT(cert-env33-c): the command is this file's own */
}

/* That the sender has put on it. */
uint64_t bytes_on_cable(int device)
{
    uint64_t bytes = 0;
    char path[64], text[32];
    snprintf(path, sizeof path, "/sys/class/net/eth%d/statistics/tx_bytes", device + 1);
    if (wire_of(device)) {
        bytes = wire_of(device)->bytes;
    } else {
        FILE *file = fopen(path, "r");
        CHECK(file && fgets(text, sizeof text, file) && fclose(file) == 0);
        bytes = strtoull(text, NULL, 10);
    }
    if (side == SENDER)
        tell(&bytes, sizeof bytes);
    else
        hear(&bytes, sizeof bytes);
    return bytes;
}

static unsigned messages;

static void *post_filled(void *connection, struct buffer buffer, size_t offset, size_t bytes, unsigned seed)
{
    if (side == SENDER)
        fill(buffer.view + offset, bytes, seed);
    return post(connection, buffer.address + offset, side == SENDER ? bytes : buffer.bytes - offset,
                buffer.memory);
}

static void await_checked(void *connection, void *request, struct buffer buffer, size_t offset, size_t bytes,
                          unsigned seed)
{
    CHECK(await(request) == bytes);
    void *data = buffer.address + offset, *flushing = NULL;
    if (side == RECEIVER)
        OK(net.flush(connection, 1, &data, &(int){(int)bytes}, &buffer.memory, &flushing));
    if (flushing)
        await(flushing);
    CHECK(holds(buffer.view + offset, bytes, seed));
}

void pass_checked(void *connection, struct buffer buffer, size_t offset, size_t bytes)
{
    unsigned seed = ++messages;
    await_checked(connection, post_filled(connection, buffer, offset, bytes, seed), buffer, offset, bytes,
                  seed);
}

/* As NCCL's steps go. The receiver has advertised them all before `meanwhile` runs. */
static void pass_steps(void *connection, struct buffer buffer, void (*meanwhile)(void))
{
    void *requests[STEPS];
    const size_t lengths[STEPS] = {STEP_BYTES, 8, STEP_BYTES - 1, 0, 5000, STEP_BYTES, 1, STEP_BYTES};
    if (side == SENDER)
        meet();
    for (unsigned i = 0; i < STEPS; i++) {
        if (meanwhile && i == 1 && side == SENDER)
            meanwhile();
        buffer.bytes = (i + 1) * (size_t)STEP_BYTES;
        requests[i] =
            post_filled(connection, buffer, buffer.bytes - STEP_BYTES, lengths[i], messages + 1 + i);
    }
    if (side == RECEIVER)
        meet();
    if (meanwhile && side == RECEIVER)
        meanwhile();
    for (unsigned i = 0; i < STEPS; i++)
        await_checked(connection, requests[i], buffer, i * (size_t)STEP_BYTES, lengths[i], ++messages);
}

static bool steps_take_cable(void *connection, struct buffer buffer, int device, int other)
{
    uint64_t before = bytes_on_cable(device), others = bytes_on_cable(other);
    pass_steps(connection, buffer, NULL);
    uint64_t taken = bytes_on_cable(device) - before;
    return bytes_on_cable(other) - others < STEP_BYTES / 4 && taken >= 4 * (uint64_t)STEP_BYTES;
}

static void cut_first_cable(void)
{
    set_cut(0, true);
}

static void await_cable(void *connection, struct buffer buffer, int device, int other)
{
    for (time_t start = time(NULL); !steps_take_cable(connection, buffer, device, other);)
        CHECK(time(NULL) - start < LONGEST_SECONDS);
}

/* For a connection on device 0. */
void go_through_a_cut_cable(void *connection, struct buffer buffer)
{
    const struct channel_stats *stats = &((struct connection *)connection)->stats;
    await_cable(connection, buffer, 0, 1);
    pass_steps(connection, buffer, cut_first_cable);
    CHECK(steps_take_cable(connection, buffer, 1, 0) && stats->links_down == 1);
    set_cut(0, false);
    await_cable(connection, buffer, 0, 1);
    CHECK(stats->links_down == 0 && stats->link_returns >= 1 && !last_warning[0]);
}

static struct buffer registered_on(void *connection)
{
    struct buffer buffer = {.bytes = (size_t)STEPS * STEP_BYTES};
    buffer.address = buffer.view = allocate(buffer.bytes);
    buffer.memory = register_memory(connection, buffer.address, buffer.bytes);
    return buffer;
}

static void finish(void *connection, struct buffer buffer)
{
    meet();
    OK(net.deregister_memory(connection, buffer.memory));
    close_connection(SENDER, connection);
    free(buffer.address);
}

static void cable_that_nccl_chose_is_the_only_one_used(void)
{
    start();
    struct connection *connection = open_connection(SENDER, 1);
    struct buffer buffer = registered_on(connection);
    CHECK(steps_take_cable(connection, buffer, 1, 0) && connection->stats.links == 1);
    finish(connection, buffer);
}

static void cable_that_is_cut_is_left_and_taken_back(void)
{
    start();
    void *connection = open_connection(SENDER, 0);
    struct buffer buffer = registered_on(connection);
    for (int round = 0; round < 2; round++)
        go_through_a_cut_cable(connection, buffer);
    finish(connection, buffer);
}

static void cable_that_fails_after_another_leaves_a_third(void)
{
    start();
    void *connection = open_connection(SENDER, 0);
    struct buffer buffer = registered_on(connection);
    pass_steps(connection, buffer, cut_first_cable);
    meet();
    set_cut(1, true);
    await_cable(connection, buffer, 2, 1);
    finish(connection, buffer);
}

static void cable_that_is_dead_from_the_start_is_taken_once_mended(void)
{
    start();
    set_cut(0, true);
    set_cut(1, true);
    void *connection = open_connection(SENDER, 0);
    struct buffer buffer = registered_on(connection);
    CHECK(steps_take_cable(connection, buffer, 2, 0));
    set_cut(0, false);
    await_cable(connection, buffer, 0, 2);
    finish(connection, buffer);
}

static void poll_for_a_while(void *request)
{
    for (int done, naps = 0; naps < 500; naps++, usleep(1000)) {
        OK(net.test(request, &done, NULL));
        CHECK(!done);
    }
    meet();
}

/* The first outage has every pair tried in vain. */
static void cable_that_has_failed_a_trial_still_stands_in_later(void)
{
    start();
    struct connection *connection = open_connection(SENDER, 0);
    struct buffer buffer = registered_on(connection);
    meet();
    for (int device = 0; device < 3; device++)
        set_cut(device, true);
    meet();
    void *request = post(connection, buffer.address, buffer.bytes, buffer.memory);
    poll_for_a_while(request);
    set_cut(0, false);
    await(request);
    set_cut(2, false);
    pass_steps(connection, buffer, cut_first_cable);
    CHECK(steps_take_cable(connection, buffer, 2, 0));
    finish(connection, buffer);
}

static void cable_that_is_alone_may_fail_before_its_first_message(void)
{
    setenv("XYLEM_DEVICES", "A", 1);
    start();
    void *connection = open_connection(SENDER, 0);
    struct buffer buffer = registered_on(connection);
    meet();
    set_cut(0, true);
    meet();
    void *request = post(connection, buffer.address, buffer.bytes, buffer.memory);
    poll_for_a_while(request);
    set_cut(0, false);
    CHECK(await(request) == buffer.bytes);
    finish(connection, buffer);
}

static void cable_after_cable_failing_ends_in_an_error(void)
{
    setenv("XYLEM_LINK_TIMEOUT", "1s", 1);
    start();
    void *connection = open_connection(SENDER, 0);
    struct buffer buffer = registered_on(connection);
    pass_steps(connection, buffer, NULL);
    meet();
    for (int device = 0; device < 3; device++)
        set_cut(device, true);
    meet();
    size_t bytes;
    void *request = post(connection, buffer.address, buffer.bytes, buffer.memory);
    CHECK(await_result(request, &bytes) == NCCL_REMOTE_ERROR);
    bool names_cause = strstr(last_warning, "XYLEM_LINK_TIMEOUT"), other_does;
    tell(&names_cause, sizeof names_cause);
    hear(&other_does, sizeof other_does);
    CHECK(names_cause || other_does);
    finish(connection, buffer);
}

const struct test_case cable_cases[] = {
    {NAMED(cable_that_nccl_chose_is_the_only_one_used)},
    {NAMED(cable_that_is_cut_is_left_and_taken_back)},
    {NAMED(cable_that_fails_after_another_leaves_a_third)},
    {NAMED(cable_that_is_dead_from_the_start_is_taken_once_mended)},
    {NAMED(cable_that_has_failed_a_trial_still_stands_in_later)},
    {NAMED(cable_that_is_alone_may_fail_before_its_first_message)},
    {NAMED(cable_after_cable_failing_ends_in_an_error)},
    {0},
};
