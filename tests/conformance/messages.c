/* Sends meet receives by peer and tag, in order, and unmatched ones hold nothing up. */
#include "trial.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DEFAULT_ROUNDS = 3000,
    UNMATCHED_COUNT = 128 /* 1 KiB: a few hundred of them use up a peer's budget */
};

/* Its content follows from its sender and a serial number. */
struct message {
    struct buffer buffer;
    size_t count, serial;
    int sender;
    xylem_request *request;
};

static int next_rank(xylem_comm *comm)
{
    return (xylem_comm_rank(comm) + 1) % xylem_comm_size(comm);
}

static int previous_rank(xylem_comm *comm)
{
    return (xylem_comm_rank(comm) + xylem_comm_size(comm) - 1) % xylem_comm_size(comm);
}

static struct message blank(int sender, size_t serial, size_t count)
{
    /* Each allocation takes a descriptor, so only the first few messages use the other kinds. */
    enum memory_kind kind =
        serial < 32 ? (enum memory_kind)((serial + (size_t)sender) % MEMORY_KINDS) : MEMORY_MALLOC;
    return (struct message){buffer_create(kind, count * sizeof(uint64_t), serial % 5), count, serial, sender,
                            NULL};
}

static struct message start_send(xylem_comm *comm, int peer, int tag, size_t serial, size_t count)
{
    struct message message = blank(xylem_comm_rank(comm), serial, count);
    for (size_t i = 0; i < count; i++)
        reference_store(XYLEM_UINT64, message.buffer.data, i, reference_random(serial, message.sender, i));
    assert_ok(xylem_send(comm, message.buffer.data, count, XYLEM_UINT64, peer, tag, &message.request));
    return message;
}

static struct message start_receive(xylem_comm *comm, int peer, int tag, size_t serial, size_t count)
{
    struct message message = blank(peer, serial, count);
    assert_ok(xylem_recv(comm, message.buffer.data, count, XYLEM_UINT64, peer, tag, &message.request));
    return message;
}

static void verify(struct message message)
{
    size_t i = 0;
    while (i < message.count && reference_load(XYLEM_UINT64, message.buffer.data, i) ==
                                    reference_random(message.serial, message.sender, i))
        i++;
    cr_assert_eq(i, message.count, "element %zu of message %zu from rank %d is wrong", i, message.serial,
                 message.sender);
    cr_assert(buffer_guards_intact(&message.buffer), "message %zu wrote beside its buffer", message.serial);
    buffer_destroy(&message.buffer);
}

static void finish(struct message message)
{
    assert_ok(xylem_wait(message.request));
    verify(message);
}

/* Empty, small, just either side of each transport's slot, and large, mixed so that small ones could
 * overtake. */
static size_t mixed_count(size_t serial)
{
    const size_t counts[] = {largest_bytes() / 8 + 1, 1, 0, 129, 128, 1025, 3, 1024, 8193, 0, 8192};
    return counts[serial % LENGTH_OF(counts)];
}

enum {
    MIXED = 22
};

Case(messages, tags_may_be_received_in_any_order, ON_AUTO)
{
    struct message sent[MIXED];
    for (size_t i = 0; i < MIXED; i++)
        sent[i] = start_send(comm, next_rank(comm), i ? (int)i : INT32_MAX, i, mixed_count(i));
    for (size_t i = MIXED; i-- > 0;)
        finish(start_receive(comm, previous_rank(comm), i ? (int)i : INT32_MAX, i, mixed_count(i)));
    for (size_t i = 0; i < MIXED; i++)
        finish(sent[i]);
}

static void check_order(xylem_comm *comm, int to, int from, bool receives_first)
{
    struct message sent[MIXED], received[MIXED];
    for (size_t i = 0; receives_first && i < MIXED; i++)
        received[i] = start_receive(comm, from, (int)i % 2, i, mixed_count(i));
    meet(comm);
    for (size_t i = 0; i < MIXED; i++)
        sent[i] = start_send(comm, to, (int)i % 2, i, mixed_count(i));
    meet(comm);
    for (size_t i = 0; !receives_first && i < MIXED; i++)
        received[i] = start_receive(comm, from, (int)i % 2, i, mixed_count(i));
    for (size_t i = MIXED; i-- > 0;) {
        finish(received[i]);
        finish(sent[i]);
    }
}

Case(messages, with_one_tag_keep_their_order_whichever_side_starts_first, ON_AUTO)
{
    check_order(comm, next_rank(comm), previous_rank(comm), true);
    check_order(comm, next_rank(comm), previous_rank(comm), false);
}

Case(messages, to_oneself_keep_their_order_and_never_wait, ON_AUTO)
{
    int self = xylem_comm_rank(comm);
    check_order(comm, self, self, true);
    for (size_t i = 0; i < MIXED; i++)
        finish(start_send(comm, self, (int)i % 2, i, mixed_count(i)));
    for (size_t tag = 2; tag-- > 0;)
        for (size_t i = tag; i < MIXED; i += 2)
            finish(start_receive(comm, self, (int)tag, i, mixed_count(i)));
}

Case(messages, with_one_tag_are_told_apart_by_peer_and_communicator, ON_AUTO)
{
    xylem_comm *comms[] = {comm, case_side()};
    size_t total = 2 * (size_t)xylem_comm_size(comm);
    struct message sent[2 * MOST_RANKS];
    for (size_t i = 0; i < total; i++)
        sent[i] = start_send(comms[i % 2], (int)(i / 2), 7, i, mixed_count(i));
    for (size_t i = total; i-- > 0;) {
        size_t serial = 2 * (size_t)xylem_comm_rank(comm) + i % 2;
        finish(start_receive(comms[i % 2], (int)(i / 2), 7, serial, mixed_count(serial)));
    }
    for (size_t i = 0; i < total; i++)
        finish(sent[i]);
}

/* Every rank, rank 0 too, sends it the same mixture, and each size has a tag of its own. */
static void check_any_source(xylem_comm *comm, bool receives_first)
{
    int size = xylem_comm_rank(comm) == 0 ? xylem_comm_size(comm) : 0;
    struct message sent[MIXED], received[MOST_RANKS];
    for (size_t i = 0; i < MIXED; i++) {
        if (!receives_first)
            sent[i] = start_send(comm, 0, (int)i, i, mixed_count(i));
        for (int r = 0; r < size; r++) {
            struct message *message = &received[r];
            *message = blank(0, i, mixed_count(i));
            assert_ok(xylem_recv_any(comm, message->buffer.data, message->count, XYLEM_UINT64,
                                     &message->sender, (int)i, &message->request));
        }
        meet(comm);
        if (receives_first)
            sent[i] = start_send(comm, 0, (int)i, i, mixed_count(i));
        bool heard[MOST_RANKS] = {false};
        for (int r = 0; r < size; r++) {
            assert_ok(xylem_wait(received[r].request));
            cr_assert(!heard[received[r].sender], "rank %d was named twice", received[r].sender);
            heard[received[r].sender] = true;
            verify(received[r]);
        }
        finish(sent[i]);
    }
}

Case(messages, from_any_rank_name_their_sender, ON_AUTO)
{
    check_any_source(comm, true);
    check_any_source(comm, false);
}

Case(messages, from_any_rank_leave_other_tags_alone, ON_AUTO)
{
    struct message other = start_send(comm, next_rank(comm), 1, 1, 3);
    struct message wanted = start_send(comm, next_rank(comm), 2, 2, 3);
    struct message received = blank(0, 2, 3);
    assert_ok(xylem_recv_any(comm, received.buffer.data, 3, XYLEM_UINT64, &received.sender, 2, NULL));
    cr_assert_eq(received.sender, previous_rank(comm));
    verify(received);
    finish(start_receive(comm, previous_rank(comm), 1, 1, 3));
    finish(other);
    finish(wanted);
}

Case(messages, that_are_empty_need_no_buffer, ON_AUTO)
{
    xylem_request *request = NULL;
    assert_ok(xylem_send(comm, NULL, 0, XYLEM_FLOAT32, next_rank(comm), 0, &request));
    assert_ok(xylem_recv(comm, NULL, 0, XYLEM_FLOAT32, previous_rank(comm), 0, NULL));
    assert_ok(xylem_wait(request));
}

Case(messages, left_unmatched_past_the_budget_do_not_stop_collectives, ON_AUTO)
{
    size_t total = number_from("SPMD_ROUNDS", DEFAULT_ROUNDS);
    struct message *sent = calloc(total, sizeof *sent);
    cr_assert_not_null(sent);
    for (size_t i = 0; i < total; i++)
        sent[i] = start_send(comm, next_rank(comm), (int)i % 3, i, UNMATCHED_COUNT);
    check_collective(comm, plain_shape(5));
    check_collective(comm, plain_shape(largest_bytes() / 16));
    for (size_t tag = 3; tag-- > 0;)
        for (size_t i = tag; i < total; i += 3)
            finish(start_receive(comm, previous_rank(comm), (int)tag, i, UNMATCHED_COUNT));
    for (size_t i = 0; i < total; i++)
        finish(sent[i]);
    free(sent);
}

/* Every rank sends before it receives, so this stalls if a budget that was used is ever not given back. */
Case(messages, that_are_small_go_round_a_ring_of_blocking_sends_without_stalling, ON_AUTO)
{
    size_t rounds = number_from("SPMD_ROUNDS", DEFAULT_ROUNDS);
    for (size_t round = 0; round < rounds; round++) {
        uint64_t out[UNMATCHED_COUNT] = {0}, in[UNMATCHED_COUNT] = {0};
        size_t count = round % 4 ? UNMATCHED_COUNT : 1;
        out[count - 1] = reference_random(round, xylem_comm_rank(comm), 0);
        assert_ok(xylem_send(comm, out, count, XYLEM_UINT64, next_rank(comm), 0, NULL));
        assert_ok(xylem_recv(comm, in, count, XYLEM_UINT64, previous_rank(comm), 0, NULL));
        cr_assert_eq(in[count - 1], reference_random(round, previous_rank(comm), 0), "round %zu is wrong",
                     round);
    }
}

static void *send_to_own_rank_later(void *comm)
{
    usleep(50000);
    return xylem_send(comm, &(int){42}, 1, XYLEM_INT32, xylem_comm_rank(comm), 3, NULL) == XYLEM_OK ? comm
                                                                                                    : NULL;
}

Case(messages, a_send_to_oneself_wakes_the_thread_that_waits_for_it, ON_AUTO)
{
    pthread_t sender;
    void *sent;
    int value = 0;
    cr_assert_eq(pthread_create(&sender, NULL, send_to_own_rank_later, comm), 0);
    assert_ok(xylem_recv(comm, &value, 1, XYLEM_INT32, xylem_comm_rank(comm), 3, NULL));
    pthread_join(sender, &sent);
    cr_assert_not_null(sent);
    cr_assert_eq(value, 42);
}

Case(messages, a_posted_receive_does_not_let_a_root_run_ahead_without_bound, ON_AUTO)
{
    char data[1024] = {0};
    int rank = xylem_comm_rank(comm), size = xylem_comm_size(comm);
    struct message posted = start_receive(comm, 0, 9, 1, 1);
    uint64_t copied = stats_of(comm).bytes_copied;
    usleep(rank ? 200000 : 0);
    cr_assert_lt(stats_of(comm).bytes_copied - copied, 512 * sizeof data,
                 "it took in all that the root sent");
    for (int i = 0; i < 1000; i++)
        assert_ok(xylem_broadcast(comm, data, sizeof data, XYLEM_INT8, 0, NULL));
    for (int peer = 0; rank == 0 && peer < size; peer++)
        finish(start_send(comm, peer, 9, 1, 1));
    finish(posted);
}
