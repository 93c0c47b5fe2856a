/* What cxi and EFA demand of a datagram endpoint. `tcp;ofi_rxm` is made to demand the same. */
#include "fabric.h"
#include "pair.h"

#include <criterion/criterion.h>
#include <rdma/fi_rma.h>
#include <string.h>

enum {
    BYTES = 1000
};

TestSuite(datagram, .init = pair_open, .fini = pair_close);

static void write_once(void)
{
    xylem_write write =
        registered_write(source_buffer(&alice, BYTES, 1), target_buffer(&bob, BYTES), 0, BYTES);
    post(&alice, 0, &write, 1);
    step_both_until(&bob.notified, 1);
    step_both_until(&alice.written, 1);
}

static ssize_t refuse_flags(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    (void)ep, (void)message, (void)flags;
    return -FI_EBADFLAGS;
}

Test(datagram, a_provider_may_refuse_completion_data_as_a_flag)
{
    static struct fi_ops_rma calls;
    calls = *alice.endpoint->shared->rma;
    calls.writemsg = refuse_flags;
    alice.endpoint->shared->rma = &calls;
    connect_links(1);
    write_once();
}

static struct fi_ops_mr real_domain;
static struct fi_ops real_region, real_endpoint;
static int bound, enabled, bound_at_close = -1;

static int bind_region(struct fid *region, struct fid *endpoint, uint64_t flags)
{
    (void)region, (void)flags;
    bound += endpoint == &bob.endpoint->shared->fid;
    return 0;
}

static int control_region(struct fid *region, int command, void *argument)
{
    (void)region, (void)argument;
    enabled += command == FI_ENABLE;
    return 0;
}

static int close_region(struct fid *region)
{
    bound--;
    return real_region.close(region);
}

static int make_region(struct fid *domain, const void *memory, size_t bytes, uint64_t access, uint64_t offset,
                       uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    static struct fi_ops calls = {
        .size = sizeof calls, .close = close_region, .bind = bind_region, .control = control_region};
    cr_assert_eq(real_domain.reg(domain, memory, bytes, access, offset, key, flags, mr, context), 0);
    real_region = *(*mr)->fid.ops;
    (*mr)->fid.ops = &calls;
    return 0;
}

static int close_shared(struct fid *endpoint)
{
    bound_at_close = bound;
    return real_endpoint.close(endpoint);
}

static void tie_regions_to_bobs_endpoint(void)
{
    static struct fi_ops_mr domain_calls;
    static struct fi_ops endpoint_calls;
    close_endpoint(&bob);
    bob.device->info->domain_attr->mr_mode |= FI_MR_ENDPOINT;
    cr_assert_eq(transport->open_endpoint(bob.device, &bob.endpoint), XYLEM_OK, "%s", last_error());
    domain_calls = real_domain = *bob.device->domain->mr;
    domain_calls.reg = make_region;
    bob.device->domain->mr = &domain_calls;
    endpoint_calls = real_endpoint = *bob.endpoint->shared->fid.ops;
    endpoint_calls.close = close_shared;
    bob.endpoint->shared->fid.ops = &endpoint_calls;
}

Test(datagram, regions_that_are_bound_to_an_endpoint_close_once_and_before_it)
{
    tie_regions_to_bobs_endpoint();
    static uint8_t memory[2][BYTES];
    xylem_region *regions[2];
    xylem_remote remote;
    for (size_t i = 0; i < 2; i++)
        cr_assert_eq(transport->register_memory(bob.device, memory[i], BYTES, true, &regions[i], &remote),
                     XYLEM_OK, "%s", last_error());
    cr_assert(bound == 2 && enabled == 2);
    transport->deregister_memory(bob.device, regions[0]);
    cr_assert_eq(bound, 1);
    close_endpoint(&bob);
    cr_assert_eq(bound_at_close, 0);
    transport->deregister_memory(bob.device, regions[1]);
    cr_assert_eq(bound, 0);
}

Test(datagram, an_error_of_no_operation_fails_the_endpoint_once)
{
    /* The flag by which providers put an error into libfabric's common event queue. */
    const uint64_t as_error = UINT64_C(1) << 60;
    connect_links(1);
    struct fi_eq_err_entry error = {.err = FI_EIO};
    cr_assert_not_null(bob.endpoint->errors);
    cr_assert_eq(fi_eq_write(bob.endpoint->errors, FI_NOTIFY, &error, sizeof error, as_error), sizeof error);
    int descriptor;
    cr_assert_not(transport->arm(bob.endpoint, &descriptor));
    xylem_event events[2];
    cr_assert_eq(transport->poll(bob.endpoint, events, 2), 1);
    cr_assert(events[0].kind == XYLEM_EVENT_FAILED && events[0].context == NULL);
    cr_assert_not_null(strstr(last_error(), strerror(EIO)), "%s", last_error());
    cr_assert_eq(transport->poll(bob.endpoint, events, 2), 0);
}
