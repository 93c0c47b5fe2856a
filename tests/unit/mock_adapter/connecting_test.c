/* Connecting, directly and through librdmacm, over InfiniBand and over networks that answer badly. */
#include "subject.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

enum {
    REJECT_STALE_CONNECTION = 10,
    REJECT_BY_CONSUMER = 28
};

TestSuite(direct, .init = begin);

static union ibv_gid gid(const char *text)
{
    union ibv_gid result;
    cr_assert_eq(inet_pton(AF_INET6, text, result.raw), 1);
    return result;
}

Test(direct, infiniband_goes_to_the_peers_lid_at_the_chosen_service_level)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    subject.request.service_level = 3;
    cr_assert_eq(open_link(true), XYLEM_OK);
    cr_expect_eq(ntohs(subject.peer.lid), MOCK_LID);
    subject.peer.lid = htons(0x1234);
    connect_link();
    cr_expect(subject.connected == 1 && mock.queue_pairs->qp.state == IBV_QPS_RTS);
    const struct ibv_ah_attr *vector = &mock.queue_pairs->receiving.ah_attr;
    cr_expect(vector->dlid == 0x1234 && vector->sl == 3 && !vector->is_global);
    end();
}

Test(direct, infiniband_asks_no_subnet_manager_and_keeps_the_partition_of_its_ipoib_interface)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID)->ip = ROUTE;
    cr_assert_eq(open_link(true), XYLEM_OK);
    connect_link();
    cr_expect(subject.connected == 1 && mock.resolutions == 0 && mock.queue_pairs->pkey_index == 2);
    end();
}

Test(direct, an_adapter_retries_for_as_long_as_with_nccl_unless_the_setting_says_otherwise)
{
    static const int settings[] = {0, 22};
    table_each(setting, settings) {
        begin();
        mock_add_infiniband("mlx5_0", INFINIBAND_GID);
        subject.request.ack_timeout = *setting;
        cr_assert_eq(open_link(true), XYLEM_OK);
        connect_link();
        const struct ibv_qp_attr *sending = &mock.queue_pairs->sending;
        cr_expect(sending->timeout == (*setting == 0 ? 20 : 22) && sending->retry_cnt == 7);
        cr_expect_float_eq(subject.info.retransmit_seconds, *setting == 0 ? 4.3 : 17.2, 0.1);
        end();
    }
}

Test(direct, enhanced_options_are_set_only_if_both_ends_offer_the_same)
{
    static const uint32_t ours = 0x30000002, offers[] = {0x30000002, 0x10000002, 0};
    table_each(offer, offers) {
        begin();
        mock_add_infiniband("mlx5_0", INFINIBAND_GID);
        mock.ece_options = ours;
        cr_assert_eq(open_link(true), XYLEM_OK);
        subject.peer.ece_options = htonl(*offer);
        connect_link();
        cr_expect(subject.connected == 1 && mock.queue_pairs->ece_options == (*offer == ours ? ours : 0));
        end();
    }
}

Test(direct, infiniband_adds_a_global_route_for_a_peer_that_needs_one)
{
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    cr_assert_eq(open_link(true), XYLEM_OK);
    subject.peer.needs_global_route = true;
    subject.peer.gid = gid("fe80::77");
    connect_link();
    const struct ibv_ah_attr *vector = &mock.queue_pairs->receiving.ah_attr;
    cr_expect(vector->is_global && gid_equal(&vector->grh.dgid, &subject.peer.gid));
    end();
}

Test(direct, ipv4_and_ipv6_meet_on_their_link_local_addresses)
{
    mock_add_roce("mlx5_0", ROUTE_GID)->gids[1] = "fe80::1";
    cr_assert_eq(open_link(true), XYLEM_OK);
    subject.peer.gid = gid("2001:db8::2");
    subject.peer.link_local = gid("fe80::2");
    connect_link();
    const struct ibv_global_route *route = &mock.queue_pairs->receiving.ah_attr.grh;
    cr_expect(route->sgid_index == 1 && gid_equal(&route->dgid, &subject.peer.link_local));
    end();
}

Test(direct, ipv4_and_ipv6_with_no_link_local_address_fail_with_the_remedy)
{
    mock_add_roce("mlx5_0", ROUTE_GID);
    cr_assert_eq(open_link(true), XYLEM_OK);
    subject.peer.gid = gid("2001:db8::2");
    connect_link();
    expect_link_failure(XYLEM_ERR_TRANSPORT, "give both ports IPv4 or both IPv6");
    end();
}

Test(direct, a_malformed_address_is_refused)
{
    mock_add_roce("mlx5_0", ROUTE_GID);
    cr_assert_eq(open_link(true), XYLEM_OK);
    subject.peer.mtu = IBV_MTU_4096 + 1;
    cr_expect_eq(transport->connect(subject.link, (const uint8_t *)&subject.peer), XYLEM_ERR_TRANSPORT);
    expect_words(subject.error, "malformed");
    end();
}

static void connect_despite(int error, bool peer_has_other_ports)
{
    mock_add_roce("mlx5_0", ROUTE_GID);
    cr_assert_eq(open_link(true), XYLEM_OK);
    subject.peer.has_other_ports = peer_has_other_ports;
    refuse("ibv_modify_qp", error);
    connect_link();
}

static void wait_seconds(int seconds)
{
    for (int i = 0; i < seconds; i++) {
        mock_pass_seconds(1);
        settle();
    }
}

Test(direct, a_queue_pair_that_cannot_start_fails_at_once)
{
    connect_despite(EINVAL, false);
    expect_link_failure(XYLEM_ERR_TRANSPORT, strerror(EINVAL));
    end();
}

Test(direct, a_neighbour_that_answers_late_is_connected_after_one_warning)
{
    connect_despite(ETIMEDOUT, false);
    wait_seconds(20);
    cr_expect(subject.warnings == 1 && subject.connected + subject.link_failures == 0);
    refuse(NULL, 0);
    wait_seconds(1);
    cr_expect(subject.connected == 1 && subject.link_failures == 0);
    end();
}

Test(direct, a_neighbour_that_never_answers_fails_after_a_minute)
{
    connect_despite(EHOSTUNREACH, false);
    wait_seconds(55);
    cr_expect_eq(subject.link_failures, 0);
    wait_seconds(6);
    expect_link_failure(XYLEM_ERR_TRANSPORT, "XYLEM_DEVICES");
    end();
}

Test(direct, a_neighbour_with_other_ports_is_given_up_soon_and_in_silence)
{
    connect_despite(ETIMEDOUT, true);
    wait_seconds(1);
    expect_link_failure(XYLEM_ERR_TRANSPORT, "resolve the peer's address");
    cr_expect_eq(subject.warnings, 0);
    end();
}

static void open_on_ipoib(bool active)
{
    begin();
    mock_add_infiniband("mlx5_0", INFINIBAND_GID)->ip = "198.51.100.1";
    subject.request.devices = "auto/rdmacm";
    cr_assert_eq(open_link(active), XYLEM_OK);
}

static void happen(enum rdma_cm_event_type type, int status)
{
    mock_rdmacm_event(type, status);
    settle();
}

/* Plays the first steps of a connection that goes well, for as long as the transport keeps to it. */
static void answer(size_t steps)
{
    static const enum rdma_cm_event_type answers[] = {
        RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ROUTE_RESOLVED, RDMA_CM_EVENT_CONNECT_RESPONSE};
    for (size_t i = 0; i < steps && mock.id; i++)
        happen(answers[i], 0);
}

enum {
    UNTIL_REQUEST = 2,
    UNTIL_CONNECTED = 3
};

Test(rdmacm, infiniband_takes_the_route_mtu_and_partition_of_the_path)
{
    open_on_ipoib(true);
    connect_link();
    answer(UNTIL_CONNECTED);
    cr_expect_eq(subject.connected, 1);
    cr_expect(mock.queue_pairs->receiving.ah_attr.dlid == MOCK_PATH_LID &&
              mock.queue_pairs->receiving.path_mtu == IBV_MTU_2048);
    cr_expect_eq(mock.queue_pairs->pkey_index, MOCK_PATH_PKEY_INDEX);
    end();
}

static void expect_second_attempt_to_connect(void)
{
    cr_assert(subject.connected + subject.link_failures == 0 && !mock.id, "%s", subject.error);
    refuse(NULL, 0);
    wait_seconds(1);
    answer(UNTIL_CONNECTED);
    cr_expect(mock.resolutions == 2 && subject.connected == 1 && subject.warnings == 0);
    end();
}

Test(rdmacm, a_refused_step_is_tried_again_from_the_start)
{
    static const char *const steps[] = {"rdma_resolve_addr", "rdma_resolve_route", "rdma_connect"};
    table_each(step, steps) {
        open_on_ipoib(true);
        refuse(*step, ENETUNREACH);
        connect_link();
        answer(UNTIL_CONNECTED);
        expect_second_attempt_to_connect();
    }
}

Test(rdmacm, a_failed_lookup_a_full_backlog_or_a_stale_connection_is_tried_again_from_the_start)
{
    static const struct {
        size_t after;
        enum rdma_cm_event_type type;
        int status;
    } setbacks[] = {{0, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT},
                    {1, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT},
                    {UNTIL_REQUEST, RDMA_CM_EVENT_REJECTED, REJECT_BY_CONSUMER},
                    {UNTIL_REQUEST, RDMA_CM_EVENT_REJECTED, REJECT_STALE_CONNECTION}};
    table_each(setback, setbacks) {
        open_on_ipoib(true);
        connect_link();
        answer(setback->after);
        happen(setback->type, setback->status);
        expect_second_attempt_to_connect();
    }
}

Test(rdmacm, a_step_that_cannot_be_repeated_fails_the_link)
{
    static const char *const steps[] = {"rdma_create_id", "rdma_init_qp_attr", "ibv_modify_qp",
                                        "rdma_establish"};
    table_each(step, steps) {
        open_on_ipoib(true);
        refuse(*step, ENOMEM);
        connect_link();
        answer(UNTIL_CONNECTED);
        expect_link_failure(step == steps ? XYLEM_ERR_RESOURCE : XYLEM_ERR_TRANSPORT, strerror(ENOMEM));
        cr_expect_eq(subject.connected, 0);
        end();
    }
}

Test(rdmacm, a_final_answer_fails_the_link_with_its_cause)
{
    static const struct {
        size_t after;
        enum rdma_cm_event_type type;
        xylem_status status;
        const char *words;
    } endings[] = {
        {UNTIL_REQUEST, RDMA_CM_EVENT_UNREACHABLE, XYLEM_ERR_TRANSPORT, "different fabrics or partitions"},
        {UNTIL_REQUEST, RDMA_CM_EVENT_REJECTED, XYLEM_ERR_PEER_LOST, "refused the connection"},
        {UNTIL_CONNECTED, RDMA_CM_EVENT_REJECTED, XYLEM_ERR_PEER_LOST, "closed the connection"},
        {UNTIL_CONNECTED, RDMA_CM_EVENT_DEVICE_REMOVAL, XYLEM_ERR_TRANSPORT, "removed"},
    };
    table_each(ending, endings) {
        open_on_ipoib(true);
        connect_link();
        answer(ending->after);
        happen(ending->type, 0);
        expect_link_failure(ending->status, ending->words);
        end();
    }
}

Test(rdmacm, an_unanswered_request_warns_once_and_fails_after_half_a_minute)
{
    open_on_ipoib(true);
    connect_link();
    answer(UNTIL_REQUEST);
    wait_seconds(25);
    cr_expect(subject.warnings == 1 && subject.link_failures == 0);
    wait_seconds(6);
    expect_link_failure(XYLEM_ERR_TRANSPORT, "no answer");
    end();
}

Test(rdmacm, a_request_that_cannot_be_accepted_fails_the_link)
{
    open_on_ipoib(false);
    connect_link();
    refuse("rdma_accept", ECONNRESET);
    mock_rdmacm_request(subject.peer.secret, SECRET_BYTES);
    expect_link_failure(XYLEM_ERR_TRANSPORT, "cannot accept");
    end();
}

Test(rdmacm, the_removal_of_the_listeners_adapter_fails_the_endpoint)
{
    open_on_ipoib(false);
    happen(RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
    cr_expect_eq(subject.endpoint_failures, 1);
    expect_words(subject.error, "removed");
    end();
}
