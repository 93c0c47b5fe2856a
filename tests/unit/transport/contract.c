/* The promises of xylem/transport.h, for any transport that writes. */
#include "pair.h"

#include <criterion/criterion.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIECE = 256,
    LARGE = 1 << 20,
    MANY_WRITES = 512,
    NAP_MILLISECONDS = 1
};
/* 8 MB: more than a TCP connection buffers. */
enum {
    BACKLOG = 1024,
    BACKLOG_PIECE = 8000
};
/* How long a test watches for something that must not happen. */
static const double QUIET_SECONDS = 0.05;

TestSuite(contract, .init = pair_open, .fini = pair_close);

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void assert_untouched(const struct buffer *buffer, size_t from, size_t to)
{
    while (from < to && buffer->bytes[from] == 0)
        from++;
    cr_assert_eq(from, to, "byte %zu was written", from);
}

static void write_and_wait(struct side *from, struct side *to, xylem_write write)
{
    size_t written = from->written + 1;
    size_t notified = to->notified + 1;
    post(from, 0, &write, 1);
    step_both_until(&to->notified, notified);
    step_both_until(&from->written, written);
}

static void write_each_way(void)
{
    write_and_wait(&alice, &bob,
                   registered_write(source_buffer(&alice, PIECE, 1), target_buffer(&bob, PIECE), 0, PIECE));
    write_and_wait(&bob, &alice,
                   registered_write(source_buffer(&bob, PIECE, 2), target_buffer(&alice, PIECE), 0, PIECE));
}

static void connect_in_order(struct side *first, struct side *second)
{
    open_links(0);
    connect_end(first, 0);
    step_for(first, QUIET_SECONDS);
    step_for(second, QUIET_SECONDS);
    connect_end(second, 0);
    step_both_until(&alice.connected, 1);
    step_both_until(&bob.connected, 1);
    write_each_way();
}

Test(contract, a_device_describes_itself_and_reaches_its_like)
{
    cr_assert_str_not_empty(alice.info.name);
    cr_assert_geq(alice.info.max_write, PIECE);
    cr_assert(alice.info.latency > 0 && alice.info.bandwidth > 0);
    cr_assert(transport->reaches(alice.device, bob.info.address));
    cr_assert(transport->reaches(bob.device, alice.info.address));
}

Test(contract, the_active_end_may_connect_first)
{
    connect_in_order(&alice, &bob);
}

Test(contract, the_passive_end_may_connect_first)
{
    connect_in_order(&bob, &alice);
}

Test(contract, an_endpoint_closes_while_its_links_are_connecting)
{
    open_links(0);
    open_links(1);
    connect_end(&alice, 0);
    connect_end(&bob, 1);
    step_for(&alice, QUIET_SECONDS);
    step(&bob);
    close_endpoint(&bob);
    alice.may_fail = true;
    step_for(&alice, QUIET_SECONDS);
    cr_assert_eq(alice.ends[1].connected, 0);
}

Test(contract, a_write_of_any_length_changes_its_target_and_nothing_else)
{
    connect_links(1);
    size_t longest = smaller(alice.info.max_write, LARGE);
    struct buffer *source = source_buffer(&alice, longest + PIECE, 3);
    struct buffer *target = target_buffer(&bob, longest + PIECE);
    for (size_t bytes = 1, offset = 1;; bytes = smaller(3 * bytes + 1, longest), offset += 7) {
        write_and_wait(&alice, &bob, registered_write(source, target, offset, bytes));
        assert_untouched(target, 0, offset);
        assert_untouched(target, offset + bytes, smaller(target->size, offset + 2 * bytes + PIECE));
        memset(target->bytes + offset, 0, bytes);
        if (bytes == longest)
            break;
    }
}

Test(contract, an_inline_write_frees_its_source_and_needs_no_further_call)
{
    connect_links(1);
    size_t longest = alice.ends[0].info.max_inline;
    if (longest == 0)
        cr_skip_test("%s has no inline writes", alice.info.name);
    struct buffer *expected = source_buffer(&alice, longest + DEPTH, 4);
    struct buffer *target = target_buffer(&bob, longest * DEPTH);
    uint8_t *scratch = malloc(longest);
    cr_assert_not_null(scratch);

    /* Enough rounds to fill a send queue whose inline writes are never reaped. */
    while (transfer_count + DEPTH <= MANY_WRITES) {
        memset(target->bytes, 0, target->size);
        for (size_t i = 0; i < DEPTH; i++) {
            xylem_write write = inline_write(expected->bytes + i, target, i * longest, longest - i % longest);
            write.source = memcpy(scratch, write.source, write.bytes);
            post(&alice, 0, &write, 1);
            memset(scratch, 0, longest);
        }
        for (double deadline = now() + PATIENCE_SECONDS; bob.notified < transfer_count && now() < deadline;)
            step(&bob);
        cr_assert_eq(bob.notified, transfer_count);
    }
    step_for(&alice, QUIET_SECONDS);
    cr_assert_eq(alice.written, 0);
    free(scratch);
}

Test(contract, a_source_may_change_once_written)
{
    connect_links(1);
    size_t bytes = smaller(alice.info.max_write, LARGE);
    struct buffer *expected = source_buffer(&alice, bytes, 5);
    struct buffer *source = target_buffer(&alice, bytes);
    memcpy(source->bytes, expected->bytes, bytes);
    xylem_write write = registered_write(source, target_buffer(&bob, bytes), 0, bytes);
    transfers[0].source = expected->bytes;
    post(&alice, 0, &write, 1);
    step_for(&alice, QUIET_SECONDS);
    for (double deadline = now() + PATIENCE_SECONDS; !alice.written && now() < deadline; step(&alice))
        step(&bob);
    cr_assert_eq(alice.written, 1);
    memset(source->bytes, 0, bytes);
    step_both_until(&bob.notified, 1);
}

/* The receiver stays away until the sender can get no more written, so every buffer between them is full. */
Test(contract, a_written_write_needs_no_further_call)
{
    link_depth = BACKLOG;
    connect_links(1);
    size_t bytes = smaller(alice.info.max_write, BACKLOG_PIECE);
    struct buffer *source = source_buffer(&alice, bytes, 13);
    struct buffer *target = target_buffer(&bob, bytes);
    write_and_wait(&alice, &bob, registered_write(source, target, 0, bytes));
    while (transfer_count < BACKLOG && alice.written == transfer_count) {
        xylem_write write = registered_write(source, target, 0, bytes);
        size_t accepted = 0;
        for (double end = now() + QUIET_SECONDS; alice.written < transfer_count && now() < end; step(&alice))
            accepted += accepted ? 0 : transport->write(alice.ends[0].link, &write, 1);
    }
    for (double deadline = now() + PATIENCE_SECONDS; bob.notified < alice.written && now() < deadline;)
        step(&bob);
    cr_assert_geq(bob.notified, alice.written);
}

static void post_depth(struct side *side, size_t link, const struct buffer *from, const struct buffer *to,
                       size_t stride)
{
    xylem_write writes[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        writes[i] = registered_write(from, to, (link * DEPTH + i) * stride, stride - transfer_count % PIECE);
    post(side, link, writes, DEPTH);
}

static void exchange_rounds(size_t links, size_t rounds, size_t stride)
{
    size_t size = links * DEPTH * stride;
    struct buffer *sources[] = {source_buffer(&alice, size, 6), source_buffer(&bob, size, 7)};
    struct buffer *targets[] = {target_buffer(&bob, size), target_buffer(&alice, size)};
    for (size_t round = 1; round <= rounds; round++) {
        memset(targets[0]->bytes, 0, size);
        memset(targets[1]->bytes, 0, size);
        for (size_t link = 0; link < links; link++) {
            post_depth(&alice, link, sources[0], targets[0], stride);
            post_depth(&bob, link, sources[1], targets[1], stride);
        }
        step_both_until(&alice.notified, round * links * DEPTH);
        step_both_until(&bob.notified, round * links * DEPTH);
    }
    step_both_until(&alice.written, rounds * links * DEPTH);
    step_both_until(&bob.written, rounds * links * DEPTH);
    step_for(&alice, QUIET_SECONDS);
    step_for(&bob, QUIET_SECONDS);
}

Test(contract, a_full_depth_of_writes_each_way_completes_exactly_once)
{
    connect_links(1);
    exchange_rounds(1, MANY_WRITES / DEPTH, PIECE);
}

Test(contract, long_writes_cross_without_deadlock)
{
    connect_links(1);
    exchange_rounds(1, 1, smaller(alice.info.max_write, LARGE / DEPTH));
}

Test(contract, several_links_share_an_endpoint)
{
    connect_links(MAX_LINKS);
    exchange_rounds(MAX_LINKS, 2, PIECE);
}

/* Polls `sleeper` only when arm or its descriptor says so, and `other` all the time. */
static void sleep_until(struct side *sleeper, struct side *other, const size_t *counter, size_t value)
{
    double deadline = now() + PATIENCE_SECONDS;
    while (*counter < value && now() < deadline) {
        struct pollfd wait = {.fd = -1, .events = POLLIN};
        if (transport->arm(sleeper->endpoint, &wait.fd) && wait.fd >= 0) {
            while (poll(&wait, 1, NAP_MILLISECONDS) == 0 && now() < deadline)
                step(other);
            cr_assert(wait.revents & POLLIN, "the descriptor never turned readable");
        }
        step(sleeper);
        step(other);
    }
    cr_assert_geq(*counter, value);
}

Test(contract, a_sleeper_wakes_for_every_kind_of_event)
{
    for (size_t i = 0; i < 2; i++) {
        struct side *sleeper = i ? &alice : &bob;
        struct side *other = i ? &bob : &alice;
        open_links(i);
        connect_end(sleeper, i);
        connect_end(other, i);
        sleep_until(sleeper, other, &sleeper->connected, i + 1);
        step_both_until(&other->connected, i + 1);
    }
    size_t bytes = smaller(alice.info.max_write, LARGE);
    struct buffer *source = source_buffer(&alice, bytes, 8);
    struct buffer *target = target_buffer(&bob, bytes);
    for (size_t i = 1; i <= 8; i++) {
        xylem_write write = registered_write(source, target, 0, i <= 4 ? i : bytes);
        post(&alice, 0, &write, 1);
        if (i % 2)
            sleep_until(&bob, &alice, &bob.notified, i);
        else
            sleep_until(&alice, &bob, &alice.written, i);
        step_both_until(&bob.notified, i);
        step_both_until(&alice.written, i);
    }
}

Test(contract, an_idle_endpoint_sleeps_until_a_write_arrives)
{
    connect_links(1);
    write_each_way();
    xylem_write write =
        registered_write(source_buffer(&alice, PIECE, 9), target_buffer(&bob, PIECE), 0, PIECE);
    struct pollfd wait = {.fd = -1, .events = POLLIN};
    bool quiet = false;
    for (double deadline = now() + PATIENCE_SECONDS; !quiet && now() < deadline;) {
        step(&alice);
        step(&bob);
        quiet = transport->arm(bob.endpoint, &wait.fd) && poll(&wait, 1, (int)(QUIET_SECONDS * 1000)) == 0;
    }
    cr_assert(quiet, "an idle endpoint never lets its user sleep");
    if (wait.fd < 0)
        cr_skip_test("%s has no descriptor to sleep on", bob.info.name);

    size_t accepted = 0;
    for (double deadline = now() + PATIENCE_SECONDS; !wait.revents && now() < deadline; step(&alice)) {
        accepted += accepted ? 0 : transport->write(alice.ends[0].link, &write, 1);
        poll(&wait, 1, NAP_MILLISECONDS);
    }
    cr_assert(wait.revents & POLLIN, "the descriptor never turned readable");
    step_both_until(&bob.notified, 2);
}

Test(contract, nothing_lands_once_the_endpoint_is_closed)
{
    connect_links(1);
    size_t size = (size_t)DEPTH * PIECE;
    struct buffer *source = source_buffer(&alice, size, 10);
    struct buffer *target = target_buffer(&bob, size);
    xylem_write writes[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        writes[i] = registered_write(source, target, i * PIECE, PIECE);
    post(&alice, 0, writes, DEPTH / 2);
    close_endpoint(&bob);
    memset(target->bytes, 0, size);

    /* One at a time, so that some meet a connection that is already reset: that must raise no signal. */
    alice.may_fail = true;
    for (size_t i = DEPTH / 2; i < DEPTH && !alice.failed; i++)
        transport->write(alice.ends[0].link, &writes[i], 1);
    step_for(&alice, 4 * QUIET_SECONDS);
    assert_untouched(target, 0, size);
}

static void require_close_link(void)
{
    if (!(bob.info.abilities & XYLEM_DEVICE_CLOSES_LINKS))
        cr_skip_test("%s cannot close one link", bob.info.name);
}

Test(contract, nothing_lands_once_a_link_is_closed_and_its_sibling_goes_on)
{
    require_close_link();
    connect_links(2);
    size_t size = (size_t)DEPTH * PIECE;
    struct buffer *source = source_buffer(&alice, size, 13);
    struct buffer *target = target_buffer(&bob, size);
    xylem_write writes[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        writes[i] = registered_write(source, target, i * PIECE, PIECE);
    post(&alice, 1, writes, DEPTH / 2);
    alice.may_fail = true;
    transport->close_link(bob.ends[1].link);
    for (double deadline = now() + PATIENCE_SECONDS; !bob.closed && now() < deadline;)
        step(&bob);
    cr_assert_eq(bob.closed, 1);
    size_t notified = bob.notified;
    memset(target->bytes, 0, size);

    for (size_t i = DEPTH / 2; i < DEPTH; i++)
        transport->write(alice.ends[1].link, &writes[i], 1);
    step_for(&alice, QUIET_SECONDS);
    transport->close_link(alice.ends[1].link);
    step_both_until(&alice.closed, 1);
    step_for(&bob, QUIET_SECONDS);
    assert_untouched(target, 0, size);
    cr_assert_eq(bob.notified, notified);
    if (bob.info.abilities & XYLEM_DEVICE_WRITTEN_IS_DELIVERED)
        cr_assert_leq(alice.written, notified);
    write_and_wait(&alice, &bob, registered_write(source, target, 0, PIECE));
}

Test(contract, a_link_closes_at_any_stage_of_connecting)
{
    require_close_link();
    alice.may_fail = bob.may_fail = true;
    for (size_t i = 0; i < MAX_LINKS; i++) {
        open_links(i);
        if (i > 0)
            connect_end(&alice, i);
        if (i > 1)
            step_for(&alice, QUIET_SECONDS);
        if (i > 2) {
            connect_end(&bob, i);
            step(&bob);
        }
        transport->close_link(alice.ends[i].link);
        transport->close_link(bob.ends[i].link);
        step_both_until(&alice.closed, i + 1);
        step_both_until(&bob.closed, i + 1);
    }
}

Test(contract, a_closed_peer_fails_the_link_once_and_after_its_notifications)
{
    connect_links(1);
    size_t size = (size_t)DEPTH * PIECE;
    post_depth(&alice, 0, source_buffer(&alice, size, 11), target_buffer(&bob, size), PIECE);
    xylem_write reply = registered_write(source_buffer(&bob, PIECE, 12), target_buffer(&alice, PIECE), 0, 1);
    step_for(&alice, QUIET_SECONDS);
    step_both_until(&alice.written, DEPTH);
    close_endpoint(&alice);

    bob.may_fail = true;
    step_both_until(&bob.notified, DEPTH);
    /* A transport without connections learns of the loss only by writing. */
    size_t accepted = 0;
    for (double deadline = now() + PATIENCE_SECONDS; !bob.failed && now() < deadline;) {
        accepted += accepted ? 0 : transport->write(bob.ends[0].link, &reply, 1);
        step(&bob);
    }
    step_for(&bob, QUIET_SECONDS);
    cr_assert_eq(bob.failed, 1);
}
