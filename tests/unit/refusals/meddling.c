/* The library over a transport that is malformed, dies or lies: a real one, with an entry point replaced. */
#include "../core/status.h"
#include "memory/device.h"
#include "thread_job.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    COUNT = 1 << 16,
    MOST_WAITS = 2000,
    WAIT_MICROSECONDS = 10000
};

static const xylem_transport *real;
static xylem_transport *table;
static const char *devices = "A", *cause;
static xylem_device *_Atomic doomed_device; /* the last that `devices` names */
static xylem_endpoint *_Atomic doomed;      /* the first on it */
static xylem_event forgery;
static atomic_bool forges;

static xylem_status open_device(const xylem_device_request *request, xylem_device **device,
                                xylem_device_info *info)
{
    xylem_status status = real->open_device(request, device, info);
    if (status == XYLEM_OK && request->index + 1 == strlen(devices))
        doomed_device = *device;
    return status;
}

static xylem_status open_endpoint(xylem_device *device, xylem_endpoint **endpoint)
{
    xylem_status status = real->open_endpoint(device, endpoint);
    if (status == XYLEM_OK && device == doomed_device)
        atomic_compare_exchange_strong(&doomed, &(xylem_endpoint *){NULL}, *endpoint);
    return status;
}

static size_t poll_or_forge(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    if (endpoint != doomed || !atomic_exchange(&forges, false))
        return real->poll(endpoint, events, capacity);
    if (forgery.kind == XYLEM_EVENT_FAILED)
        error_set("%s", cause);
    events[0] = forgery;
    return 1;
}

static void imitate(const char *name)
{
    setenv("HOSTILE_MAX_WRITE", "65536", 1);
    void *module = dlopen(BLANK_MODULE, RTLD_NOW);
    cr_assert(module && (table = dlsym(module, "xylem_transport_module")));
    assert_ok(transport_load(name, &real));
    *table = *real;
    table->open_device = open_device;
    table->open_endpoint = open_endpoint;
    table->poll = poll_or_forge;
}

static void imitate_hostile(void)
{
    imitate(HOSTILE_MODULE);
}

TestSuite(modules, .init = imitate_hostile);

Test(modules, a_library_that_is_no_transport_is_refused)
{
    assert_refused(reported(transport_load(NO_MODULE, &real)), XYLEM_ERR_ARGUMENT, "is no transport");
}

Test(modules, an_unknown_version_is_refused)
{
    table->version = XYLEM_TRANSPORT_VERSION + 1;
    assert_refused(reported(transport_load(BLANK_MODULE, &real)), XYLEM_ERR_ARGUMENT,
                   "this library knows up to");
    table->version = 0;
    assert_refused(reported(transport_load(BLANK_MODULE, &real)), XYLEM_ERR_ARGUMENT, "interface 0");
}

Test(modules, a_table_that_is_cut_short_or_has_a_gap_is_refused)
{
    table->size = offsetof(xylem_transport, wake);
    assert_refused(reported(transport_load(BLANK_MODULE, &real)), XYLEM_ERR_ARGUMENT,
                   "leaves out entry points");
    table->size = sizeof *table;
    assert_ok(transport_load(BLANK_MODULE, &real));
    table->write = NULL;
    assert_refused(reported(transport_load(BLANK_MODULE, &real)), XYLEM_ERR_ARGUMENT,
                   "leaves out entry points");
}

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", BLANK_MODULE));
    require_ok(xylem_config_set(config, "devices", devices));
}

static xylem_status sum(xylem_comm *comm)
{
    uint32_t *data, rank = (uint32_t)xylem_comm_rank(comm);
    require_ok(xylem_mem_alloc(COUNT * sizeof *data, (void **)&data));
    for (uint32_t i = 0; i < COUNT; i++)
        data[i] = i * (2 * rank + 3) + rank;
    xylem_status status = xylem_allreduce(comm, data, data, COUNT, XYLEM_UINT32, XYLEM_SUM, NULL);
    for (uint32_t i = 0; i < COUNT && status == XYLEM_OK; i++)
        require(data[i] == 8 * i + 1);
    require_ok(xylem_mem_free(data));
    return status;
}

/* A call may succeed on one rank and fail on the other, but then the next one fails on both. */
static void sum_until_broken(const struct rank *rank)
{
    xylem_status status = sum(rank->comm);
    for (int i = 0; i < MOST_WAITS && status == XYLEM_OK; i++)
        status = sum(rank->comm);
    require(status == XYLEM_ERR_TRANSPORT && strstr(xylem_last_error(), cause));
    meet_all_ranks();
}

static void await_links(xylem_comm *comm)
{
    require_ok(xylem_barrier(comm, NULL));
    xylem_stats stats = {.size = sizeof stats};
    for (int i = 0; xylem_comm_stats(comm, &stats) != XYLEM_OK || stats.links < strlen(devices); i++) {
        require(i < MOST_WAITS);
        usleep(WAIT_MICROSECONDS);
    }
    meet_all_ranks();
}

static void meet_the_forgery(const struct rank *rank)
{
    await_links(rank->comm);
    if (rank->number == 0)
        forges = true;
    sum_until_broken(rank);
}

static void meet_the_forgery_and_shrink(const struct rank *rank)
{
    meet_the_forgery(rank);
    xylem_comm *survivors;
    require_ok(xylem_comm_shrink(rank->comm, &survivors));
    require(xylem_comm_size(survivors) == 2);
    require_ok(sum(survivors));
    meet_all_ranks();
    require_ok(xylem_comm_destroy(survivors));
}

TestSuite(events, .init = imitate_hostile);

Test(events, a_dead_adapter_fails_every_rank_with_its_cause)
{
    cause = "the adapter melted";
    forgery = (xylem_event){.kind = XYLEM_EVENT_FAILED};
    run_thread_job(2, configure, meet_the_forgery);
}

Test(events, one_dead_adapter_of_two_fails_every_rank_and_a_shrink_goes_on)
{
    devices = "AB";
    cause = "the adapter melted";
    forgery = (xylem_event){.kind = XYLEM_EVENT_FAILED};
    run_thread_job(2, configure, meet_the_forgery_and_shrink);
}

Test(events, a_notification_that_nobody_issued_fails_every_rank)
{
    cause = "never issued";
    forgery = (xylem_event){.kind = XYLEM_EVENT_NOTIFIED, .notification = UINT32_MAX};
    run_thread_job(2, configure, meet_the_forgery);
}

static xylem_status link_refusal;

static xylem_status refuse_link(xylem_endpoint *endpoint, const xylem_link_request *request,
                                xylem_link **link, xylem_link_info *info)
{
    (void)endpoint, (void)request, (void)link, (void)info;
    return fail(link_refusal, "%s", cause);
}

Test(modules, one_that_refuses_a_link_is_a_transport_error_whatever_it_returns)
{
    cause = "no such depth";
    table->open_link = refuse_link;
    const xylem_status statuses[] = {XYLEM_ERR_UNSUPPORTED, XYLEM_ERR_ARGUMENT, XYLEM_ERR_MISMATCH};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++) {
        link_refusal = statuses[i];
        run_thread_job(2, configure, sum_until_broken);
    }
}

static atomic_int warnings;
static const char *warning = "leaving out a device";

static void count_warning(void *context, xylem_log_level level, const char *text)
{
    (void)context;
    warnings += level == XYLEM_LOG_WARN && strstr(text, warning) && strstr(text, cause);
}

static void sum_over_one_link(const struct rank *rank)
{
    require_ok(sum(rank->comm));
    xylem_stats stats = {.size = sizeof stats};
    require(xylem_comm_stats(rank->comm, &stats) == XYLEM_OK && stats.links == 1);
    meet_all_ranks();
}

static bool reaches_nothing(xylem_device *device, const uint8_t *address)
{
    (void)device, (void)address;
    return false;
}

static void configure_a_second_choice(xylem_config *config, int rank)
{
    configure(config, rank);
    require_ok(xylem_config_set(config, "transport", BLANK_MODULE "," HOSTILE_MODULE));
}

Test(modules, one_that_opens_on_both_ranks_and_joins_neither_is_passed_over_with_a_warning)
{
    table->reaches = reaches_nothing;
    warning = "has hostile-A here and hostile-A there";
    cause = "XYLEM_DEVICES";
    xylem_log_to(count_warning, NULL);
    run_thread_job(2, configure_a_second_choice, sum_over_one_link);
    cr_assert_eq(warnings, 2);
}

static void expect_second_device_left_out(void)
{
    devices = "AB";
    xylem_log_to(count_warning, NULL);
    run_thread_job(2, configure, sum_over_one_link);
    cr_assert_eq(warnings, 2, "each rank should warn once, and %d did", warnings);
}

static xylem_status open_no_second(const xylem_device_request *request, xylem_device **device,
                                   xylem_device_info *info)
{
    return request->index ? fail(XYLEM_ERR_TRANSPORT, "%s", cause) : real->open_device(request, device, info);
}

static xylem_status open_the_first_again(const xylem_device_request *request, xylem_device **device,
                                         xylem_device_info *info)
{
    xylem_device_request first = *request;
    first.index = 0;
    return real->open_device(&first, device, info);
}

TestSuite(adapters, .init = imitate_hostile);

Test(adapters, one_that_cannot_be_opened_is_left_out_with_a_warning)
{
    cause = "its port is down";
    table->open_device = open_no_second;
    expect_second_device_left_out();
}

Test(adapters, one_that_is_renumbered_meanwhile_is_not_used_twice)
{
    cause = "devices changed";
    table->open_device = open_the_first_again;
    expect_second_device_left_out();
}

#ifdef XYLEM_HAS_SHM

static void imitate_shm(void)
{
    imitate("shm");
}

TestSuite(mappings, .init = imitate_shm);

static atomic_bool lies;

static xylem_status refuse_to_share(xylem_link *link, uint64_t id, int memfd)
{
    return lies ? fail(XYLEM_ERR_TRANSPORT, "%s", cause) : real->share(link, id, memfd);
}

static xylem_status refuse_to_map(xylem_link *link, uint64_t id, const void **memory, size_t *bytes)
{
    return lies ? fail(XYLEM_ERR_TRANSPORT, "%s", cause) : real->map(link, id, memory, bytes);
}

static xylem_status map_too_little(xylem_link *link, uint64_t id, const void **memory, size_t *bytes)
{
    xylem_status status = real->map(link, id, memory, bytes);
    if (lies)
        *bytes = 1;
    return status;
}

static void lie_once_linked(const struct rank *rank)
{
    await_links(rank->comm);
    lies = true;
    sum_until_broken(rank);
}

Test(mappings, a_buffer_that_cannot_be_shared_fails_every_rank_with_the_cause)
{
    cause = "no way to share";
    table->share = refuse_to_share;
    run_thread_job(2, configure, lie_once_linked);
}

Test(mappings, a_buffer_that_cannot_be_mapped_fails_every_rank_with_the_cause)
{
    cause = "no way to map";
    table->map = refuse_to_map;
    run_thread_job(2, configure, lie_once_linked);
}

Test(mappings, an_offer_beyond_the_end_of_its_segment_is_not_read)
{
    cause = "outside its segment";
    table->map = map_too_little;
    run_thread_job(2, configure, lie_once_linked);
}

Test(mappings, slots_that_cannot_be_shared_fail_every_rank_with_the_cause)
{
    cause = "no way to share";
    table->share = refuse_to_share;
    lies = true;
    run_thread_job(2, configure, sum_until_broken);
}

Test(mappings, slots_that_are_too_small_are_not_read)
{
    cause = "smaller than agreed";
    table->map = map_too_little;
    lies = true;
    run_thread_job(2, configure, sum_until_broken);
}

#endif
