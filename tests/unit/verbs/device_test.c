/* What the verbs transport promises beyond the common contract. It needs an RDMA device. */
#include "../transport/pair.h"
#include "verbs.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <dlfcn.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PIECE = 64,
    MANY_LINKS = 200, /* more than one of soft-RoCE's largest completion queues can serve */
    FULL_DEPTH = 130
};

TestSuite(verbs, .init = pair_open, .fini = pair_close);

static void assert_says(const char *words)
{
    cr_assert_not_null(strstr(last_error(), words), "\"%s\" lacks \"%s\"", last_error(), words);
}

static xylem_device_request request_for(const char *devices)
{
    return (xylem_device_request){.size = sizeof(xylem_device_request),
                                  .services = alice.device->services,
                                  .devices = devices,
                                  .traffic_class = UNSET,
                                  .service_level = UNSET,
                                  .pkey = UNSET};
}

static void assert_refused(xylem_device_request request, const char *words)
{
    xylem_device *device;
    xylem_device_info info = {.size = sizeof info};
    cr_assert_eq(transport->open_device(&request, &device, &info), XYLEM_ERR_ARGUMENT);
    assert_says(words);
}

Test(verbs, a_bad_setting_is_refused_by_name)
{
    assert_refused(request_for("absent0"), ibv_get_device_name(alice.device->port.context->device));
    assert_refused(request_for("auto:200"), alice.info.name);
    assert_refused(request_for("mlx5_0:x"), "a port is a number");
    xylem_device_request request = request_for("");
    request.traffic_class = 256;
    assert_refused(request, "traffic-class");
    request = request_for("");
    request.service_level = 16;
    assert_refused(request, "service-level");
    request = request_for("");
    request.pkey = 0x8000;
    assert_refused(request, "pkey");
}

static struct ibv_qp_attr query(const struct side *side)
{
    struct ibv_qp_attr attributes;
    struct ibv_qp_init_attr initial;
    cr_assert_eq(ibv_query_qp(side->ends[0].link->queue_pair, &attributes,
                              IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_RNR_RETRY, &initial),
                 0);
    return attributes;
}

static void write_once(void)
{
    xylem_write write =
        registered_write(source_buffer(&alice, PIECE, 1), target_buffer(&bob, PIECE), 0, PIECE);
    post(&alice, 0, &write, 1);
    step_both_until(&bob.notified, 1);
}

Test(verbs, both_ends_use_the_smaller_mtu_and_the_traffic_class)
{
    alice.device->traffic_class = 104;
    open_links(0);
    /* As if bob's port had the smallest MTU. */
    bob.ends[0].link->own.mtu = IBV_MTU_256;
    bob.ends[0].info.address[offsetof(struct link_address, mtu)] = IBV_MTU_256;
    connect_end(&alice, 0);
    connect_end(&bob, 0);
    step_both_until(&alice.connected, 1);
    step_both_until(&bob.connected, 1);
    write_once();
    cr_assert(query(&alice).path_mtu == IBV_MTU_256 && query(&bob).path_mtu == IBV_MTU_256);
    cr_assert(query(&alice).ah_attr.grh.traffic_class == 104 && query(&bob).ah_attr.grh.traffic_class == 104);
}

Test(verbs, a_hardware_adapter_retries_a_receiver_that_is_not_ready_but_not_for_ever)
{
    alice.device->port.software = false;
    connect_links(1);
    write_once();
    cr_assert(query(&alice).rnr_retry > 0 && query(&alice).rnr_retry < 7);
}

Test(verbs, a_request_with_the_wrong_secret_is_rejected_and_harms_nothing)
{
    if (!gid_is_routable(&alice.device->port.ip))
        cr_skip_test("a direct connection has no listener");
    open_links(1);
    bob.ends[1].info.address[offsetof(struct link_address, secret) + SECRET_BYTES - 1] ^= 1;
    connect_end(&alice, 1);
    connect_end(&bob, 1);
    alice.may_fail = true;
    step_both_until(&alice.failed, 1);
    assert_says("refused");
    cr_assert_eq(alice.connected + bob.connected, 0);
    connect_links(1);
    write_once();
}

Test(verbs, a_write_outside_the_registration_names_the_device_and_the_cause)
{
    connect_links(1);
    xylem_write write =
        registered_write(source_buffer(&alice, PIECE, 2), target_buffer(&bob, PIECE), 0, PIECE);
    write.target.address++;
    post(&alice, 0, &write, 1);
    alice.may_fail = bob.may_fail = true;
    for (double deadline = now() + PATIENCE_SECONDS; !alice.failed && now() < deadline;)
        step(&alice);
    assert_says(alice.info.name);
    assert_says("registered, writable memory");
    step_both_until(&bob.failed, 1);
    cr_assert_eq(alice.written + bob.notified, 0);
}

Test(verbs, a_write_over_the_limit_fails_instead_of_being_cut_short)
{
    connect_links(1);
    xylem_write write =
        registered_write(source_buffer(&alice, PIECE, 3), target_buffer(&bob, PIECE), 0, PIECE);
    write.bytes += (uint64_t)1 << 32;
    cr_assert_eq(transport->write(alice.ends[0].link, &write, 1), 0);
    alice.may_fail = true;
    step(&alice);
    cr_assert_eq(alice.failed, 1);
    assert_says("over the limit");
}

Test(verbs, inline_writes_just_before_a_close_arrive_and_then_the_close_does)
{
    connect_links(1);
    struct buffer *source = source_buffer(&alice, DEPTH, 4);
    struct buffer *target = target_buffer(&bob, DEPTH);
    xylem_write writes[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        writes[i] = inline_write(source->bytes + i, target, i, 1);
    cr_assert_eq(transport->write(alice.ends[0].link, writes, DEPTH), DEPTH);
    close_endpoint(&alice);
    bob.may_fail = true;
    step_both_until(&bob.failed, 1);
    assert_says("closed");
    cr_assert_eq(bob.notified, DEPTH);
}

Test(verbs, a_forked_child_takes_no_registered_page_from_its_parent)
{
    connect_links(1);
    struct buffer *target = target_buffer(&bob, PIECE);
    xylem_write write = registered_write(source_buffer(&alice, PIECE, 5), target, 0, PIECE);
    int gate[2];
    cr_assert_eq(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        char byte;
        close(gate[1]);
        _exit((int)read(gate[0], &byte, 1));
    }
    cr_assert_gt(child, 0);
    target->bytes[0] = 1; /* were the page shared with the child, this would move the parent to a copy */
    post(&alice, 0, &write, 1);
    step_both_until(&bob.notified, 1);
    close(gate[1]);
    cr_assert_eq(waitpid(child, NULL, 0), child);
}

static bool fork_is_unsafe;
static unsigned unprotected_opens;

/* These three stand in for libibverbs' on a kernel that does not copy pinned pages. */
enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return fork_is_unsafe ? IBV_FORK_DISABLED : IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void)
{
    fork_is_unsafe = false;
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(ibv_open_device) *real = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
    unprotected_opens += fork_is_unsafe;
    return real(device);
}

Test(verbs, an_old_kernel_is_made_safe_for_fork_before_any_device_opens)
{
    xylem_device_request request = request_for("");
    xylem_device *device;
    xylem_device_info info = {.size = sizeof info};
    fork_is_unsafe = true;
    cr_assert_eq(transport->open_device(&request, &device, &info), XYLEM_OK, "%s", last_error());
    transport->close_device(device);
    cr_assert_not(fork_is_unsafe);
    cr_assert_eq(unprotected_opens, 0);
}

Test(verbs, a_refusal_to_pin_names_the_need_the_limit_and_the_remedy)
{
    /* Root is exempt from the limit until it gives up its capabilities. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    cr_assert_eq(syscall(SYS_capset, &header, none), 0);
    cr_assert_eq(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 << 10, 64 << 10}), 0);

    size_t bytes = 4 << 20;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    xylem_region *region;
    xylem_remote remote;
    cr_assert_eq(transport->register_memory(alice.device, memory, bytes, true, &region, &remote),
                 XYLEM_ERR_RESOURCE);
    assert_says("4 MiB");
    assert_says("64 KiB");
    assert_says("ulimit -l");
}

static size_t count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    cr_assert_not_null(directory);
    size_t count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

Test(verbs, running_out_of_descriptors_at_any_step_is_a_clean_error)
{
    size_t before = count_descriptors();
    struct rlimit usual;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    xylem_status status = XYLEM_ERR_RESOURCE;
    for (rlim_t limit = 0; status != XYLEM_OK; limit++) {
        xylem_endpoint *endpoint;
        xylem_link *link;
        xylem_link_request request = {.size = sizeof request, .depth = DEPTH};
        xylem_link_info info = {.size = sizeof info};
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max});
        status = transport->open_endpoint(alice.device, &endpoint);
        if (status == XYLEM_OK) {
            status = transport->open_link(endpoint, &request, &link, &info);
            transport->close_endpoint(endpoint);
        }
        setrlimit(RLIMIT_NOFILE, &usual);
        cr_assert(status == XYLEM_OK || status == XYLEM_ERR_RESOURCE, "%s", last_error());
        cr_assert_eq(count_descriptors(), before);
    }
}

/* Counts one kind of event on both sides until there are enough. */
static void await_all(xylem_event_kind kind, size_t wanted)
{
    size_t seen = 0;
    for (double deadline = now() + 4 * PATIENCE_SECONDS; seen < wanted && now() < deadline;) {
        for (size_t side = 0; side < 2; side++) {
            xylem_event events[DEPTH];
            size_t count = transport->poll(side ? bob.endpoint : alice.endpoint, events, DEPTH);
            for (size_t i = 0; i < count; i++)
                if (events[i].kind != kind)
                    cr_assert_fail("event of kind %d: %s", events[i].kind, last_error());
            seen += count;
        }
    }
    cr_assert_eq(seen, wanted);
}

Test(verbs, hundreds_of_links_overrun_no_completion_queue)
{
    static xylem_link *links[MANY_LINKS][2];
    for (size_t i = 0; i < MANY_LINKS; i++) {
        xylem_link_info infos[2] = {{.size = sizeof *infos}, {.size = sizeof *infos}};
        for (size_t side = 0; side < 2; side++) {
            xylem_link_request request = {
                .size = sizeof request, .context = links[i], .depth = FULL_DEPTH, .active = side == i % 2};
            cr_assert_eq(transport->open_link(side ? bob.endpoint : alice.endpoint, &request, &links[i][side],
                                              &infos[side]),
                         XYLEM_OK, "%s", last_error());
        }
        for (size_t side = 0; side < 2; side++)
            cr_assert_eq(transport->connect(links[i][side], infos[1 - side].address), XYLEM_OK);
    }
    await_all(XYLEM_EVENT_CONNECTED, 2 * MANY_LINKS);

    /* Bob does not poll until nearly every receive of every link has completed. */
    struct buffer *source = source_buffer(&alice, MANY_LINKS, 6);
    struct buffer *target = target_buffer(&bob, MANY_LINKS);
    for (size_t i = 0; i < MANY_LINKS; i++) {
        xylem_write writes[FULL_DEPTH] = {inline_write(source->bytes + i, target, i, 1)};
        for (size_t j = 1; j < FULL_DEPTH; j++)
            writes[j] = writes[0];
        size_t accepted = 0;
        for (double deadline = now() + PATIENCE_SECONDS; accepted < FULL_DEPTH && now() < deadline;
             step(&alice))
            accepted += transport->write(links[i][0], writes + accepted, FULL_DEPTH - accepted);
    }
    await_all(XYLEM_EVENT_NOTIFIED, MANY_LINKS * FULL_DEPTH);
    cr_assert_arr_eq(target->bytes, source->bytes, MANY_LINKS);
}
