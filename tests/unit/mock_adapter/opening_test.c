/* Opening devices and links on hosts that are wrongly set up, or short of something. */
#include "subject.h"

#include <errno.h>
#include <string.h>

TestSuite(opening, .init = begin);

static void expect_no_device(xylem_status status, const char *words)
{
    cr_expect_eq(open_device(), status, "status %d with \"%s\"", subject.status, subject.error);
    expect_words(subject.error, words);
    end();
}

Test(opening, an_infiniband_port_that_is_not_active_asks_for_a_subnet_manager)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID)->port.state = IBV_PORT_INIT;
    expect_no_device(XYLEM_ERR_TRANSPORT, "subnet manager");
}

Test(opening, a_roce_port_with_no_gid_asks_for_an_address)
{
    mock_add_roce("mlx5_0", NULL);
    expect_no_device(XYLEM_ERR_TRANSPORT, "mlx5_0:1 has no usable GID");
}

Test(opening, a_bond_asks_for_two_links_and_an_unknown_rate_to_be_timed)
{
    mock_add_roce("mlx5_bond_0", ROUTE_GID)->port.active_speed = 1;
    cr_assert_eq(open_device(), XYLEM_OK);
    cr_expect(subject.info.paths == 2 && subject.info.guesses_bandwidth);
    end();
    begin();
    mock_add_roce("mlx5_0", ROUTE_GID);
    cr_assert_eq(open_device(), XYLEM_OK);
    cr_expect(subject.info.paths == 1 && !subject.info.guesses_bandwidth);
    end();
}

Test(opening, a_gid_setting_that_is_malformed_or_matches_nothing_is_explained)
{
    mock_add_roce("mlx5_0", ROUTE_GID);
    subject.request.gid = "eth0";
    cr_expect_eq(open_device(), XYLEM_ERR_ARGUMENT);
    expect_words(subject.error, "a subnet such as");
    subject.request.gid = "10.0.0.0/8";
    cr_expect_eq(open_device(), XYLEM_ERR_TRANSPORT);
    expect_words(subject.error, "no GID that the setting gid allows");
    end();
}

Test(opening, infiniband_ignores_a_gid_index_that_it_lacks)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    subject.request.gid = "2";
    cr_assert_eq(open_device(), XYLEM_OK);
    cr_expect_eq(subject.device->port.gid.gid_index, 0);
    end();
}

Test(opening, omni_path_serves_with_advice)
{
    mock_add_infiniband("hfi1_0", INFINIBAND_GID);
    cr_assert_eq(open_device(), XYLEM_OK);
    expect_words(subject.warning, "XYLEM_TRANSPORT=shm,libfabric");
    end();
}

Test(opening, an_iwarp_adapter_is_refused_aloud_with_advice_that_works)
{
    mock_add_roce("cxgb4_0", ROUTE_GID)->device.transport_type = IBV_TRANSPORT_IWARP;
    expect_no_device(XYLEM_ERR_TRANSPORT, "switch it to RoCE");
}

Test(opening, a_port_that_went_down_since_it_was_counted_is_an_error)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    mock_add_infiniband("mlx5_1", "fe80::2")->port.state = IBV_PORT_DOWN;
    subject.request.index = 1;
    expect_no_device(XYLEM_ERR_TRANSPORT, "mlx5_1:1 is not active");
}

Test(opening, a_named_adapter_that_is_absent_brings_a_warning_and_the_other_serves)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    subject.request.devices = "mlx5_0:1,mlx5_7";
    cr_assert_eq(open_device(), XYLEM_OK);
    cr_expect_str_eq(subject.info.name, "mlx5_0:1");
    expect_words(subject.warning, "mlx5_7");
    end();
}

Test(opening, a_kernel_that_cannot_be_made_safe_for_fork_brings_a_warning)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    refuse("ibv_fork_init", EINVAL);
    cr_assert_eq(open_device(), XYLEM_OK);
    expect_words(subject.warning, "RDMAV_FORK_SAFE");
    end();
}

Test(opening, the_infiniband_port_whose_ipoib_address_is_on_the_route_comes_first)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID)->ip = "198.51.100.1";
    mock_add_infiniband("mlx5_1", "fe80::2")->ip = ROUTE;
    cr_assert_eq(open_device(), XYLEM_OK);
    cr_expect_str_eq(subject.info.name, "mlx5_1:1");
    cr_expect_eq(subject.info.count, 2);
    cr_expect_eq(subject.info.bandwidth, 100e9 / 8);
    end();
}

static xylem_device_info describe(struct mock_adapter *(*add)(const char *, const char *), const char *gid)
{
    begin();
    add("mlx5_0", gid);
    cr_assert_eq(open_device(), XYLEM_OK);
    end();
    return subject.info;
}

Test(opening, an_infiniband_port_reaches_its_own_subnet_and_no_ethernet)
{
    xylem_device_info near = describe(mock_add_infiniband, "fe80::2");
    xylem_device_info far = describe(mock_add_infiniband, "fec0:0:0:7::2");
    xylem_device_info roce = describe(mock_add_roce, "fe80::2");
    begin();
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    cr_assert_eq(open_device(), XYLEM_OK);
    cr_expect(transport->reaches(subject.device, near.address) && near.network == subject.info.network);
    cr_expect(!transport->reaches(subject.device, far.address) && far.network != subject.info.network);
    cr_expect_not(transport->reaches(subject.device, roce.address));
    end();
}

struct refusal {
    const char *function;
    int error;
    xylem_status status;
    const char *words;
};

static void expect_no_link(const struct refusal *refusal)
{
    refuse(refusal->function, refusal->error);
    cr_expect_eq(open_link(false), refusal->status, "%s: \"%s\"", refusal->function, subject.error);
    expect_words(subject.error, "mlx5_0");
    expect_words(subject.error, refusal->words);
    expect_words(subject.error, strerror(refusal->error));
    end();
}

Test(opening, each_refusal_of_libibverbs_is_named_and_leaves_nothing)
{
    static const struct refusal refusals[] = {
        {"ibv_open_device", EACCES, XYLEM_ERR_TRANSPORT, "permissions of /dev/infiniband"},
        {"ibv_query_device", EIO, XYLEM_ERR_TRANSPORT, "cannot be opened"},
        {"ibv_query_port", EIO, XYLEM_ERR_TRANSPORT, "cannot be queried"},
        {"ibv_alloc_pd", ENOMEM, XYLEM_ERR_RESOURCE, "protection domain"},
        {"ibv_create_comp_channel", EMFILE, XYLEM_ERR_RESOURCE, "open an endpoint"},
        {"ibv_create_cq", ENOMEM, XYLEM_ERR_RESOURCE, "ulimit -l"},
        {"ibv_create_qp", EPERM, XYLEM_ERR_RESOURCE, "ulimit -l"},
        {"ibv_modify_qp", EINVAL, XYLEM_ERR_TRANSPORT, "queue pair"},
        {"ibv_post_recv", EINVAL, XYLEM_ERR_TRANSPORT, "queue pair"},
    };
    table_each(refusal, refusals) {
        begin();
        mock_add_infiniband("mlx5_0", INFINIBAND_GID);
        expect_no_link(refusal);
    }
}

Test(opening, each_refusal_of_librdmacm_is_named_and_leaves_nothing)
{
    static const struct refusal refusals[] = {
        {"rdma_create_event_channel", EMFILE, XYLEM_ERR_RESOURCE, "rdmacm"},
        {"rdma_create_id", ENOMEM, XYLEM_ERR_RESOURCE, "rdmacm"},
        {"rdma_bind_addr", EADDRNOTAVAIL, XYLEM_ERR_TRANSPORT, "rdmacm"},
        {"rdma_listen", EADDRINUSE, XYLEM_ERR_TRANSPORT, "rdmacm"},
    };
    table_each(refusal, refusals) {
        begin();
        mock_add_roce("mlx5_0", ROUTE_GID)->ip = ROUTE;
        cr_assert_eq(open_device(), XYLEM_OK);
        expect_no_link(refusal);
    }
}

Test(opening, queues_too_short_for_a_link_are_a_lack_of_resources)
{
    int *limits[] = {&mock.limits.max_qp_wr, &mock.limits.max_cqe};
    table_each(limit, limits) {
        begin();
        mock_add_infiniband("mlx5_0", INFINIBAND_GID);
        **limit = 40;
        cr_expect_eq(open_link(true), XYLEM_ERR_RESOURCE);
        expect_words(subject.error, "queue");
        end();
    }
}

Test(opening, a_link_takes_as_much_inline_data_as_the_adapter_allows)
{
    static const uint32_t limits[] = {0, 48, 224};
    table_each(limit, limits) {
        begin();
        mock_add_infiniband("mlx5_0", INFINIBAND_GID);
        mock.most_inline = *limit;
        cr_assert_eq(open_link(true), XYLEM_OK);
        cr_expect_eq(subject.link_info.max_inline, *limit);
        end();
    }
}

Test(opening, a_refusal_to_pin_or_unpin_gives_its_cause)
{
    static char memory[64];
    xylem_region *region;
    xylem_remote remote;
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    cr_assert_eq(open_device(), XYLEM_OK);
    const struct refusal refusals[] = {{"ibv_reg_mr", EFAULT, XYLEM_ERR_RESOURCE, "mapped, writable memory"},
                                       {"ibv_reg_mr", EIO, XYLEM_ERR_RESOURCE, strerror(EIO)}};
    table_each(refusal, refusals) {
        refuse(refusal->function, refusal->error);
        cr_expect_eq(
            transport->register_memory(subject.device, memory, sizeof memory, true, &region, &remote),
            refusal->status);
        expect_words(subject.error, refusal->words);
    }
    refuse("ibv_dereg_mr", EBUSY);
    cr_assert_eq(transport->register_memory(subject.device, memory, sizeof memory, true, &region, &remote),
                 XYLEM_OK);
    transport->deregister_memory(subject.device, region);
    expect_words(subject.warning, strerror(EBUSY));
    end();
}
