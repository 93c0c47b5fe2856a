/* The shared-memory transport among strangers, with files that it must not map, and out of descriptors. */
#include "../../../transports/shm/unix_socket.h"
#include "../core/status.h"
#include "memory/device.h"
#include "memory/segment.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_POLLS = 100,
    STRANGERS = 20, /* more than a link keeps waiting */
    FEW_DESCRIPTORS = 64,
    ID = 7
};

struct end {
    xylem_endpoint *endpoint;
    xylem_link *link;
    xylem_link_info info;
};

static const xylem_transport *shm;
static struct device *device;
static struct end caller, listener;
static struct rlimit usual_limit;

static void open_end(struct end *end)
{
    xylem_link_request request = {.size = sizeof request, .context = end, .active = end == &caller};
    assert_ok(shm->open_endpoint(device->handle, &end->endpoint));
    assert_ok(shm->open_link(end->endpoint, &request, &end->link, &end->info));
}

static void open_ends(void)
{
    static struct device_choice choice;
    assert_ok(transport_load("shm", &shm));
    choice.transport = shm;
    assert_ok(device_acquire(&choice, &device));
    open_end(&caller);
    open_end(&listener);
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &usual_limit), 0);
}

static void close_ends(void)
{
    shm->close_endpoint(caller.endpoint);
    if (listener.endpoint)
        shm->close_endpoint(listener.endpoint);
    device_release(device);
}

TestSuite(shm, .init = open_ends, .fini = close_ends);

/* -1 if there is none. */
static int next_event(const struct end *end)
{
    xylem_event event;
    for (int i = 0; i < MOST_POLLS; i++)
        if (shm->poll(end->endpoint, &event, 1) == 1)
            return (int)event.kind;
    return -1;
}

static void connect_ends(void)
{
    assert_ok(shm->connect(caller.link, listener.info.address));
    cr_assert(next_event(&caller) == XYLEM_EVENT_CONNECTED && next_event(&listener) == XYLEM_EVENT_CONNECTED);
}

static xylem_status map(void)
{
    const void *memory;
    size_t bytes;
    return shm->map(listener.link, ID, &memory, &bytes);
}

static void share_a_segment(void)
{
    struct segment segment;
    assert_ok(segment_create(&segment, 1));
    assert_ok(shm->share(caller.link, ID, segment.memfd));
    segment_destroy(&segment);
}

static void allow_descriptors(bool allowed)
{
    struct rlimit limit = {allowed ? usual_limit.rlim_cur : 0, usual_limit.rlim_max};
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

Test(shm, callers_that_are_silent_or_guess_wrong_do_not_keep_the_peer_out)
{
    uint64_t name_and_secret[2];
    memcpy(name_and_secret, listener.info.address, sizeof name_and_secret);
    int strangers[STRANGERS];
    for (int i = 0; i < STRANGERS; i++) {
        strangers[i] = unix_connect(SOCK_SEQPACKET, name_and_secret[0]);
        uint64_t guess = name_and_secret[1] + 1;
        cr_assert(strangers[i] >= 0 && (i % 2 || unix_send(strangers[i], &guess, sizeof guess, -1)));
    }
    cr_assert_eq(next_event(&listener), -1);
    connect_ends();
    share_a_segment();
    assert_ok(map());
    for (int i = 0; i < STRANGERS; i++) {
        char byte;
        cr_assert_eq(read(strangers[i], &byte, 1), 0, "stranger %d is still connected", i);
        close(strangers[i]);
    }
}

Test(shm, a_file_that_could_shrink_is_not_mapped)
{
    connect_ends();
    int memfd = memfd_create("unsealed", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(memfd, 1), 0);
    assert_ok(shm->share(caller.link, ID, memfd));
    close(memfd);
    assert_refused(reported(map()), XYLEM_ERR_TRANSPORT, "cannot map the peer's memory");
}

Test(shm, a_peer_that_is_gone_can_be_neither_called_nor_given_memory)
{
    shm->close_endpoint(listener.endpoint);
    listener.endpoint = NULL;
    assert_refused(reported(shm->connect(caller.link, listener.info.address)), XYLEM_ERR_TRANSPORT,
                   "cannot connect");
    assert_refused(reported(shm->share(caller.link, ID, STDIN_FILENO)), XYLEM_ERR_TRANSPORT, strerror(EPIPE));
}

Test(shm, accepting_with_no_descriptor_fails_the_link_with_the_remedy)
{
    assert_ok(shm->connect(caller.link, listener.info.address));
    allow_descriptors(false);
    int kind = next_event(&listener);
    allow_descriptors(true);
    cr_assert(kind == XYLEM_EVENT_FAILED && strstr(error_latest(), "ulimit -n"));
    cr_assert_eq(next_event(&listener), -1);
}

Test(shm, receiving_memory_with_no_descriptor_fails_with_the_remedy)
{
    connect_ends();
    share_a_segment();
    allow_descriptors(false);
    xylem_status status = map();
    allow_descriptors(true);
    assert_refused(reported(status), XYLEM_ERR_RESOURCE, "ulimit -n");
}

Test(shm, unread_memory_may_exceed_the_soft_limit_on_descriptors_and_the_hard_one_gives_the_remedy)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit limit = {FEW_DESCRIPTORS, usual_limit.rlim_max};
    connect_ends();
    cr_assert(syscall(SYS_capset, &header, none) == 0 && setrlimit(RLIMIT_NOFILE, &limit) == 0);
    for (int i = 0; i < 2 * FEW_DESCRIPTORS; i++)
        assert_ok(shm->share(caller.link, ID, STDERR_FILENO));
    cr_assert(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == FEW_DESCRIPTORS);

    limit.rlim_max = FEW_DESCRIPTORS;
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_refused(reported(shm->share(caller.link, ID, STDERR_FILENO)), XYLEM_ERR_RESOURCE, "ulimit -Hn");
}
