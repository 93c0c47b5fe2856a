/* A libfabric provider that lacks something, or breaks. The tcp provider plays it, with calls replaced. */
#include "../transport/pair.h"
#include "fabric.h"

#include <criterion/criterion.h>
#include <rdma/fi_rma.h>
#include <string.h>

/* Providers' tables are shared, so the object gets a changed copy. */
#define REPLACE(table, call, replacement)                                                                    \
    do {                                                                                                     \
        static __typeof__(*(table)) copy;                                                                    \
        copy = *(table);                                                                                     \
        copy.call = replacement;                                                                             \
        (table) = &copy;                                                                                     \
    } while (0)

enum {
    BYTES = 1000
};

TestSuite(provider, .init = pair_open, .fini = pair_close);

static struct fi_ops_domain real_domain;
static int refusal;
static struct fi_cq_err_entry failure;

static void assert_says(const char *words)
{
    cr_assert_not_null(strstr(last_error(), words), "\"%s\" lacks \"%s\"", last_error(), words);
}

static xylem_write a_write(void)
{
    return registered_write(source_buffer(&alice, BYTES, 1), target_buffer(&bob, BYTES), 0, BYTES);
}

static void assert_bob_is_polled_and_works(void)
{
    connect_links(1);
    int descriptor;
    transport->arm(bob.endpoint, &descriptor);
    cr_assert(transport->arm(bob.endpoint, &descriptor) && descriptor == -1);
    xylem_write write = a_write();
    post(&alice, 0, &write, 1);
    step_both_until(&bob.notified, 1);
}

static int refuse_waitable_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq,
                                 void *context)
{
    return attributes->wait_obj == FI_WAIT_NONE ? real_domain.cq_open(domain, attributes, cq, context)
                                                : refusal;
}

static xylem_status reopen_bob_with_queues_refused(int error)
{
    close_endpoint(&bob);
    refusal = error;
    real_domain = *bob.device->domain->ops;
    REPLACE(bob.device->domain->ops, cq_open, refuse_waitable_queue);
    return transport->open_endpoint(bob.device, &bob.endpoint);
}

Test(provider, one_whose_queues_have_no_descriptor_is_polled)
{
    cr_assert_eq(reopen_bob_with_queues_refused(-FI_ENOSYS), XYLEM_OK, "%s", last_error());
    assert_bob_is_polled_and_works();
}

Test(provider, one_that_is_out_of_descriptors_gives_the_remedy)
{
    cr_assert_eq(reopen_bob_with_queues_refused(-FI_EMFILE), XYLEM_ERR_RESOURCE);
    assert_says("ulimit -n");
}

static int refuse_to_wait(struct fid_fabric *fabric, struct fid **queues, int count)
{
    (void)fabric, (void)queues, (void)count;
    return -FI_ENOSYS;
}

Test(provider, one_that_cannot_tell_when_to_sleep_is_polled)
{
    REPLACE(bob.device->fabric->ops, trywait, refuse_to_wait);
    assert_bob_is_polled_and_works();
}

static int refuse_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    (void)domain, (void)info, (void)ep, (void)context;
    return -FI_ENOMEM;
}

Test(provider, a_connection_that_cannot_be_made_is_an_error_of_connect)
{
    open_links(0);
    REPLACE(alice.device->domain->ops, endpoint, refuse_endpoint);
    cr_assert_eq(transport->connect(alice.ends[0].link, bob.ends[0].info.address), XYLEM_ERR_RESOURCE);
    assert_says("cannot connect");
}

static int refuse_to_accept(struct fid_ep *ep, const void *data, size_t bytes)
{
    (void)ep, (void)data, (void)bytes;
    return -FI_ECONNABORTED;
}

static int make_deaf_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                              void *context)
{
    cr_assert_eq(real_domain.endpoint(domain, info, ep, context), 0);
    REPLACE((*ep)->cm, accept, refuse_to_accept);
    return 0;
}

Test(provider, a_connection_that_cannot_be_accepted_fails_both_ends)
{
    open_links(0);
    real_domain = *bob.device->domain->ops;
    REPLACE(bob.device->domain->ops, endpoint, make_deaf_endpoint);
    connect_end(&alice, 0);
    connect_end(&bob, 0);
    alice.may_fail = bob.may_fail = true;
    step_both_until(&bob.failed, 1);
    assert_says("cannot accept");
    step_both_until(&alice.failed, 1);
    cr_assert_eq(alice.connected + bob.connected, 0);
}

static ssize_t refuse_write(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    (void)ep, (void)message, (void)flags;
    return refusal;
}

Test(provider, a_write_that_must_wait_forbids_sleep_and_a_refused_one_fails_the_link)
{
    connect_links(1);
    xylem_link *link = alice.ends[0].link;
    xylem_write write = a_write();
    REPLACE(link->ep->rma, writemsg, refuse_write);
    refusal = -FI_EAGAIN;
    cr_assert_eq(transport->write(link, &write, 1), 0);
    int descriptor;
    cr_assert(transport->arm(alice.endpoint, &descriptor) && descriptor == -1);
    step(&alice);

    refusal = -FI_EIO;
    cr_assert_eq(transport->write(link, &write, 1), 0);
    alice.may_fail = true;
    step(&alice);
    cr_assert_eq(alice.failed, 1);
    assert_says("cannot post a write");
}

static ssize_t read_only_failures(struct fid_cq *cq, void *entries, size_t count)
{
    (void)cq, (void)entries, (void)count;
    return failure.err ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_failure(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)cq, (void)flags;
    *entry = failure;
    failure.err = 0;
    return 1;
}

static void give_alice_a_failure(int error, void *operation)
{
    failure = (struct fi_cq_err_entry){.err = error, .op_context = operation};
    REPLACE(alice.endpoint->completions->ops, read, read_only_failures);
    REPLACE(alice.endpoint->completions->ops, readerr, read_failure);
}

Test(provider, a_write_that_ends_in_error_fails_its_link_alone)
{
    connect_links(2);
    give_alice_a_failure(FI_EACCES, alice.ends[1].link->idle_writes);
    alice.may_fail = true;
    step(&alice);
    cr_assert(alice.ends[0].failed == 0 && alice.ends[1].failed == 1);
    assert_says("a write failed");
    assert_says(strerror(EACCES));
}

Test(provider, an_overrun_queue_fails_the_endpoint_once)
{
    connect_links(1);
    give_alice_a_failure(FI_EOVERRUN, NULL);
    xylem_event events[2];
    cr_assert_eq(transport->poll(alice.endpoint, events, 2), 1);
    cr_assert(events[0].kind == XYLEM_EVENT_FAILED && events[0].context == NULL);
    assert_says("cannot read completions");
    failure.err = FI_EOVERRUN;
    cr_assert_eq(transport->poll(alice.endpoint, events, 2), 0);
    int descriptor;
    cr_assert(transport->arm(alice.endpoint, &descriptor) && descriptor == -1);
}

static int refuse_region(struct fid *domain, const void *memory, size_t bytes, uint64_t access,
                         uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    (void)domain, (void)memory, (void)bytes, (void)access, (void)offset, (void)key, (void)flags, (void)mr,
        (void)context;
    return refusal;
}

static xylem_status register_with_refusal(int error)
{
    static uint8_t memory[BYTES];
    xylem_region *region;
    xylem_remote remote;
    refusal = error;
    REPLACE(bob.device->domain->mr, reg, refuse_region);
    return transport->register_memory(bob.device, memory, BYTES, true, &region, &remote);
}

Test(provider, keys_that_always_collide_end_in_an_error)
{
    cr_assert_eq(register_with_refusal(-FI_ENOKEY), XYLEM_ERR_TRANSPORT);
    assert_says("cannot register memory");
}

Test(provider, an_adapter_that_cannot_pin_names_the_limit)
{
    bob.device->over_tcp = false;
    cr_assert_eq(register_with_refusal(-FI_ENOMEM), XYLEM_ERR_RESOURCE);
    assert_says("ulimit -l");
}
