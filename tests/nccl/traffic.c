/* What the plugin does for peers that behave. */
#include "harness.h"

#include "adapters/nccl/meeting.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void every_device_is_described_and_carries_data(void)
{
    start();
    int count;
    OK(net.count_devices(&count));
    const char *expected = getenv("HARNESS_DEVICES");
    CHECK(strcmp(net.name, "xylem") == 0 && count == (expected ? strtol(expected, NULL, 10) : 1));
    struct nccl_properties_v11 device, before = {0};
    for (int i = 0; i < count; i++, before = device) {
        OK(net.describe(i, &device));
        CHECK(device.name[0] && device.memory_kinds == NCCL_HOST_MEMORY && device.offload_kind == 0);
        CHECK(device.microseconds == 0 && device.guid > UINT32_MAX);
        CHECK(device.megabits > 0 && device.most_connections > 0 && device.most_grouped_receives == 1);
        CHECK(device.part_count == 1 && device.parts[0] == i && device.longest_message == 1 << 30);
        char resolved[PATH_MAX];
        CHECK(!device.pci_path ||
              (realpath(device.pci_path, resolved) && strcmp(resolved, device.pci_path) == 0));
        CHECK(i == 0 || (device.guid != before.guid && strcmp(device.name, before.name) != 0));
        void *connection = open_connection(SENDER, i);
        pass_message(connection, 100 * KIB);
        close_connection(SENDER, connection);
    }
    CHECK(net.describe(count, &device) == NCCL_INVALID_ARGUMENT);
}

/* Each side makes no call between its own completion and the other's. */
static void pass_into_larger_room(void *connection, uint8_t *data, size_t bytes, void *memory)
{
    const size_t spare = 100;
    unsigned seed = (unsigned)bytes + !memory;
    if (side == SENDER)
        fill(data, bytes, seed);
    fill(data + bytes, spare, (unsigned)side);
    CHECK(await(post(connection, data, side == SENDER ? bytes : bytes + spare, memory)) == bytes);
    CHECK(holds(data, bytes, seed) && holds(data + bytes, spare, (unsigned)side));
    meet();
}

static void messages_of_any_length_arrive_in_larger_receives(void)
{
    const size_t room = 3 * PIECE_BYTES + MIB;
    start();
    void *connection = open_connection(SENDER, 0);
    uint8_t *data = allocate(room);
    void *memory = register_memory(connection, data, room);
    for (size_t power = 1; power <= MIB; power *= power < 4 * KIB ? 64 : 2)
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++)
            pass_into_larger_room(connection, data + bytes % 7, bytes, memory);
    pass_into_larger_room(connection, data, MIB + 5, NULL);
    pass_into_larger_room(connection, data, PIECE_BYTES + 3, memory);
    if (!getenv("RIG_HOST")) /* where this is slow, and the cases on a GPU go further */
        pass_into_larger_room(connection, data, 3 * PIECE_BYTES + 5, NULL);
    CHECK(await(post(connection, NULL, 0, NULL)) == 0);
    OK(net.deregister_memory(connection, memory));
    close_connection(SENDER, connection);
    free(data);
}

static void registered_memory_is_not_copied(void)
{
    start();
    struct connection *connection = open_connection(SENDER, 0);
    uint8_t *data = allocate(MIB + KIB);
    void *memory = register_memory(connection, data, MIB + KIB);
    pass_into_larger_room(connection, data, MIB, memory);
    CHECK(connection->stats.bytes_copied == 0);
    pass_into_larger_room(connection, data, MIB, NULL);
    CHECK(connection->stats.bytes_copied == MIB);
    OK(net.deregister_memory(connection, memory));
    close_connection(SENDER, connection);
    free(data);
}

/* Besides its advert, the receiver writes only an acknowledgement, and only where writes can be lost. */
static void a_receive_is_advertised_when_it_is_posted(void)
{
    start();
    struct connection *connection = open_connection(SENDER, 0);
    uint8_t *data = allocate(MIB);
    void *memory = register_memory(connection, data, MIB);
    if (side == SENDER) {
        meet();
        CHECK(await(post(connection, data, MIB / 2 + 1, memory)) == MIB / 2 + 1);
    } else {
        uint64_t writes = connection->stats.writes;
        void *request = post(connection, data, MIB, memory);
        CHECK(connection->stats.writes == writes + 1);
        meet();
        CHECK(await(request) == MIB / 2 + 1);
        CHECK(connection->stats.writes <= writes + 1 + connection->route.recovers);
    }
    OK(net.deregister_memory(connection, memory));
    close_connection(SENDER, connection);
    free(data);
}

static size_t length_of(unsigned message)
{
    static const size_t lengths[] = {0, 8, 70000, 4096, 4000, 130000, 8192, 1, 30000, 8193, 4096};
    return lengths[message % LENGTH_OF(lengths)];
}

/* The sides take turns to be first, and one waits for its requests backwards. */
static void a_full_window_of_requests_matches_in_order(void)
{
    const size_t room = 128 * KIB;
    start();
    void *connection = open_connection(SENDER, 0), *requests[NCCL_MOST_REQUESTS];
    uint8_t *data = allocate(NCCL_MOST_REQUESTS * room);
    void *memory = register_memory(connection, data, NCCL_MOST_REQUESTS * room);
    for (unsigned round = 0; round < 4; round++) {
        unsigned first = round * NCCL_MOST_REQUESTS;
        bool leads = (side == SENDER) == round % 2;
        if (!leads)
            meet();
        for (unsigned i = 0; i < NCCL_MOST_REQUESTS; i++) {
            if (side == SENDER)
                fill(data + i * room, length_of(first + i), first + i);
            requests[i] =
                post(connection, data + i * room, side == SENDER ? length_of(first + i) : room, memory);
        }
        CHECK(!post(connection, data, 1, memory));
        if (leads)
            meet();
        for (unsigned n = 0; n < NCCL_MOST_REQUESTS; n++) {
            unsigned i = leads ? NCCL_MOST_REQUESTS - 1 - n : n;
            CHECK(await(requests[i]) == length_of(first + i));
            CHECK(holds(data + i * room, length_of(first + i), first + i));
        }
    }
    OK(net.deregister_memory(connection, memory));
    close_connection(SENDER, connection);
    free(data);
}

/* More messages than there are slots, so the sender needs credit from a receiver that makes no call. */
static void small_sends_end_and_outlive_their_sender_while_the_receiver_is_away(void)
{
    start();
    void *connection = open_connection(SENDER, 0);
    if (side == RECEIVER)
        meet();
    for (unsigned i = 0; i < 50; i++) {
        uint8_t data[100] = {0};
        if (side == SENDER)
            fill(data, sizeof data, i);
        CHECK(await(post(connection, data, sizeof data, NULL)) == sizeof data && holds(data, sizeof data, i));
    }
    close_connection(SENDER, connection);
    if (side == SENDER)
        meet();
}

/* One end of a link is up before the other. */
static void a_sender_may_be_done_before_its_connection_is_accepted(void)
{
    start();
    for (int i = 0; i < 20; i++) {
        void *connection = open_connection(SENDER, 0);
        if (i % 2)
            pass_message(connection, 10);
        close_connection(SENDER, connection);
    }
}

/* The receiver starts once the sender is held up, past the budget for unexpected messages. */
static void run_far_ahead(size_t bytes)
{
    const unsigned most = bytes ? 2000 : 8000;
    start();
    void *connection = open_connection(SENDER, 0);
    uint8_t data[4000];
    unsigned count = 0;
    if (side == RECEIVER) {
        hear(&count, sizeof count);
        for (unsigned i = 0; i < count; i++)
            CHECK(await(post(connection, data, sizeof data, NULL)) == bytes && holds(data, bytes, i));
    } else {
        void *request = NULL;
        for (int done = 1; done; count++) {
            CHECK(count < most);
            fill(data, sizeof data, count);
            request = post(connection, data, bytes, NULL);
            done = 0;
            for (int tries = 0; tries < 1000 && !done; tries++, usleep(100))
                OK(net.test(request, &done, NULL));
        }
        tell(&count, sizeof count);
        await(request);
    }
    meet();
    close_connection(SENDER, connection);
}

static void a_sender_far_ahead_is_held_back_and_loses_nothing(void)
{
    run_far_ahead(4000);
}

static void a_sender_of_empty_messages_is_held_back_too(void)
{
    run_far_ahead(0);
}

static void an_idle_receive_and_an_unmatched_send_have_no_deadline(void)
{
    start();
    void *connection = open_connection(SENDER, 0);
    uint8_t *data = allocate(MIB);
    for (int early = SENDER; early <= RECEIVER; early++) {
        void *request = side == early ? post(connection, data, MIB, NULL) : NULL;
        for (int i = 0, done; request && i < TICKS_IN_AN_HOUR; i++) {
            skip_ticks(1);
            OK(net.test(request, &done, NULL));
            CHECK(!done);
        }
        meet();
        CHECK(await(request ? request : post(connection, data, MIB, NULL)) == MIB);
        meet();
    }
    close_connection(SENDER, connection);
    free(data);
}

static int open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Half run each way. They share one registered buffer, and the sides close them in opposite orders. */
static void use_connections(unsigned count)
{
    enum {
        MOST = 24,
        BYTES = 80000
    };
    void *connections[MOST], *memories[MOST], *requests[MOST];
    uint8_t *data = allocate(MOST * BYTES);
    for (unsigned i = 0; i < count; i++) {
        int sender = SENDER + (int)i % 2;
        connections[i] = open_connection(sender, 0);
        memories[i] = register_memory(connections[i], data, MOST * BYTES);
        CHECK(memories[i] == memories[0]);
        if (side == sender)
            fill(data + i * BYTES, BYTES, i);
        requests[i] = post_as(sender, connections[i], data + i * BYTES, BYTES, memories[i]);
    }
    for (unsigned n = 0; n < count; n++) {
        unsigned i = side == SENDER ? n : count - 1 - n;
        CHECK(await(requests[i]) == BYTES && holds(data + i * BYTES, BYTES, i));
        OK(net.deregister_memory(connections[i], memories[i]));
        close_connection(SENDER + (int)i % 2, connections[i]);
    }
    free(data);
}

static void many_connections_share_a_buffer_and_leave_no_descriptor(void)
{
    start();
    use_connections(2);
    int before = open_descriptors();
    use_connections(24);
    CHECK(open_descriptors() == before);
}

/* NCCL does this to probe for GPUDirect, and with several GPUs in one process. */
static void one_thread_connects_to_itself_within_the_ports(void)
{
    setenv("XYLEM_PORTS", "23100-23199", 1);
    start();
    union {
        struct handle known;
        char bytes[NCCL_HANDLE_BYTES];
    } handle;
    void *listener, *sender = NULL, *receiver = NULL, *memory;
    OK(net.listen(context, 0, &handle, &listener));
    CHECK(ntohs(handle.known.address.v4.sin_port) / 100 == 231);
    while (!sender || !receiver) {
        if (!sender)
            OK(net.connect(context, 0, &handle, &sender, NULL));
        if (!receiver)
            OK(net.accept(listener, &receiver, NULL));
    }
    CHECK(net.register_memory(sender, &handle, 8, NCCL_GPU_MEMORY, &memory) != NCCL_OK);
    CHECK(strstr(last_warning, "no GPUDirect"));
    OK(net.close_receiver(receiver));
    OK(net.close_sender(sender));
    OK(net.close_listener(listener));
}

const struct test_case traffic_cases[] = {
    {NAMED(every_device_is_described_and_carries_data)},
    {NAMED(messages_of_any_length_arrive_in_larger_receives)},
    {NAMED(registered_memory_is_not_copied)},
    {NAMED(a_receive_is_advertised_when_it_is_posted)},
    {NAMED(a_full_window_of_requests_matches_in_order)},
    {NAMED(small_sends_end_and_outlive_their_sender_while_the_receiver_is_away)},
    {NAMED(a_sender_may_be_done_before_its_connection_is_accepted)},
    {NAMED(a_sender_far_ahead_is_held_back_and_loses_nothing)},
    {NAMED(a_sender_of_empty_messages_is_held_back_too)},
    {NAMED(an_idle_receive_and_an_unmatched_send_have_no_deadline)},
    {NAMED(many_connections_share_a_buffer_and_leave_no_descriptor)},
    {NAMED(one_thread_connects_to_itself_within_the_ports)},
    {0},
};
