/* The hostile transport is hostile, and catches each breach of the contract. */
#include "pair.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <string.h>

enum {
    SIZE = 8192,
    PIECE = 64
};

static struct buffer *source, *target;
static xylem_write piece;

static void open_quietly(void)
{
    cr_redirect_stderr();
    pair_open();
    source = source_buffer(&alice, SIZE, 1);
    target = target_buffer(&bob, SIZE);
    piece = registered_write(source, target, 0, PIECE);
}

TestSuite(hostile, .init = open_quietly, .fini = pair_close);

static void expect_failure(struct side *side, const char *cause)
{
    side->may_fail = true;
    for (double deadline = now() + PATIENCE_SECONDS; !side->failed && now() < deadline;) {
        step(&alice);
        step(side);
    }
    cr_assert_eq(side->failed, 1);
    cr_assert_not_null(strstr(last_error(), cause), "%s", last_error());
}

static void expect_sender_fails(const char *cause)
{
    cr_assert_eq(transport->write(alice.ends[0].link, &piece, 1), 0);
    expect_failure(&alice, cause);
}

static void expect_receiver_fails(const char *cause)
{
    connect_links(1);
    post(&alice, 0, &piece, 1);
    expect_failure(&bob, cause);
}

Test(hostile, a_bad_key_fails)
{
    piece.target.key++;
    expect_receiver_fails("bad key");
}

Test(hostile, a_target_one_byte_too_far_fails)
{
    piece.target.address += SIZE - PIECE + 1;
    expect_receiver_fails("out of bounds");
}

Test(hostile, an_unwritable_target_fails)
{
    piece.target = source->remote;
    expect_receiver_fails("not writable");
}

Test(hostile, a_source_one_byte_outside_its_region_fails)
{
    connect_links(1);
    piece.source = source->bytes + SIZE - PIECE + 1;
    expect_sender_fails("outside its region");
}

Test(hostile, a_source_deregistered_before_written_fails)
{
    connect_links(1);
    xylem_remote unused;
    cr_assert_eq(transport->register_memory(alice.device, source->bytes, SIZE, false, &piece.region, &unused),
                 XYLEM_OK);
    post(&alice, 0, &piece, 1);
    transport->deregister_memory(alice.device, piece.region);
    expect_failure(&alice, "not registered");
}

Test(hostile, an_overlong_write_fails)
{
    connect_links(1);
    piece.bytes = alice.info.max_write + 1;
    expect_sender_fails("a write is too long");
}

Test(hostile, an_overlong_inline_write_fails)
{
    connect_links(1);
    piece = inline_write(source->bytes, target, 0, alice.ends[0].info.max_inline + 1);
    expect_sender_fails("inline write is too long");
}

Test(hostile, a_write_before_this_end_is_connected_fails)
{
    open_links(0);
    connect_end(&alice, 0);
    expect_sender_fails("came before CONNECTED");
}

Test(hostile, a_write_before_the_other_end_is_connected_fails)
{
    open_links(0);
    connect_end(&alice, 0);
    step_both_until(&alice.connected, 1);
    piece = inline_write(source->bytes, target, 0, 1);
    post(&alice, 0, &piece, 1);
    connect_end(&bob, 0);
    expect_failure(&bob, "arrived before CONNECTED");
}

Test(hostile, one_write_more_than_the_depth_fails)
{
    connect_links(1);
    for (size_t i = 0; i <= DEPTH; i++) {
        piece = inline_write(source->bytes, target, i, 1);
        while (transport->write(alice.ends[0].link, &piece, 1) == 0)
            step(&alice);
    }
    expect_failure(&bob, "depth");
}

Test(hostile, writes_are_refused_and_overtake_each_other)
{
    connect_links(1);
    size_t refusals = 0;
    size_t first = transfer_count;
    for (size_t i = 0; i < DEPTH; i++) {
        piece = inline_write(source->bytes + i, target, i, 1);
        for (; transport->write(alice.ends[0].link, &piece, 1) == 0; refusals++)
            step(&alice);
    }
    cr_assert_gt(refusals, 0);

    size_t overtakings = 0;
    for (double deadline = now() + PATIENCE_SECONDS; bob.notified < DEPTH && now() < deadline;) {
        step(&bob);
        for (size_t i = first + 1; i < transfer_count; i++)
            overtakings += transfers[i].notified && !transfers[i - 1].notified;
    }
    cr_assert_gt(overtakings, 0);
}
