/* An adapter that breaks under a connected link. */
#include "subject.h"

#include <errno.h>

static void connect_afresh(void)
{
    begin();
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    cr_assert_eq(open_link(true), XYLEM_OK);
    connect_link();
    cr_assert_eq(subject.connected, 1);
}

static size_t write_a_byte(void)
{
    xylem_write write = {.source = "x", .bytes = 1, .context = &subject};
    return transport->write(subject.link, &write, 1);
}

static void expect_endpoint_failure(const char *words)
{
    settle();
    cr_expect_eq(subject.endpoint_failures, 1, "%u failures of \"%s\"", subject.endpoint_failures, words);
    cr_expect_eq(subject.status, XYLEM_ERR_TRANSPORT);
    expect_words(subject.error, words);
    end();
}

Test(breaking, a_failed_write_gives_its_cause_and_not_the_flushes_around_it)
{
    static const struct {
        enum ibv_wc_status status;
        const char *words;
    } failures[] = {{IBV_WC_RETRY_EXC_ERR, "the peer is gone"},
                    {IBV_WC_RNR_RETRY_EXC_ERR, "more writes"},
                    {IBV_WC_LOC_PROT_ERR, "the source is not in registered memory"},
                    {IBV_WC_GENERAL_ERR, "dmesg"}};
    table_each(failure, failures) {
        connect_afresh();
        cr_assert_eq(write_a_byte(), 1);
        mock_complete(IBV_WC_WR_FLUSH_ERR, IBV_WC_RECV);
        mock_complete(failure->status, IBV_WC_RDMA_WRITE);
        mock_complete(IBV_WC_WR_FLUSH_ERR, IBV_WC_RECV);
        expect_link_failure(XYLEM_ERR_TRANSPORT, failure->words);
        cr_expect(subject.written == 0 && write_a_byte() == 0);
        end();
    }
}

Test(breaking, a_write_that_fails_after_the_peers_goodbye_is_the_peers_loss)
{
    connect_afresh();
    cr_assert_eq(write_a_byte(), 1);
    mock_complete(IBV_WC_SUCCESS, IBV_WC_RECV);
    settle();
    cr_expect_eq(subject.link_failures, 0);
    mock_complete(IBV_WC_RETRY_EXC_ERR, IBV_WC_RDMA_WRITE);
    expect_link_failure(XYLEM_ERR_PEER_LOST, "closed the connection");
    end();
}

static int64_t mock_milliseconds_to_close(void)
{
    connect_afresh();
    mock.peer_is_silent = true;
    int64_t before = now_ms();
    end();
    return now_ms() - before;
}

Test(breaking, a_silent_peer_holds_up_the_close_of_one_adapter_and_not_of_each)
{
    int64_t first = mock_milliseconds_to_close();
    cr_expect_geq(first, 300);
    for (int adapter = 1; adapter < 8; adapter++)
        cr_expect_lt(mock_milliseconds_to_close(), 30);
    mock_pass_seconds(1);
    cr_expect_eq(mock_milliseconds_to_close(), first);
}

Test(breaking, a_refused_write_fails_the_link)
{
    connect_afresh();
    refuse("ibv_post_send", EIO);
    write_a_byte();
    expect_link_failure(XYLEM_ERR_TRANSPORT, "refused a write");
    end();
}

Test(breaking, a_refused_receive_fails_the_link_and_loses_no_notification)
{
    connect_afresh();
    refuse("ibv_post_recv", EIO);
    for (int i = 0; i < RECEIVE_CHAIN + 2; i++)
        mock_complete(IBV_WC_SUCCESS, IBV_WC_RECV_RDMA_WITH_IMM);
    expect_link_failure(XYLEM_ERR_TRANSPORT, "refused a receive");
    cr_expect_eq(subject.notified, RECEIVE_CHAIN + 2);
    end();
}

Test(breaking, an_event_that_is_fatal_to_a_queue_pair_fails_its_link_alone)
{
    static const struct {
        enum ibv_event_type type;
        const char *words;
    } events[] = {{IBV_EVENT_QP_ACCESS_ERR, "not registered"},
                  {IBV_EVENT_QP_REQ_ERR, "invalid request"},
                  {IBV_EVENT_QP_FATAL, "gave up the queue pair"}};
    table_each(event, events) {
        connect_afresh();
        mock_async_event(
            (struct ibv_async_event){.event_type = event->type, .element.qp = &mock.queue_pairs->qp});
        expect_link_failure(XYLEM_ERR_TRANSPORT, event->words);
        cr_expect_eq(subject.endpoint_failures, 0);
        end();
    }
}

Test(breaking, a_broken_completion_queue_fails_the_endpoint_once)
{
    connect_afresh();
    mock_async_event(
        (struct ibv_async_event){.event_type = IBV_EVENT_CQ_ERR, .element.cq = mock.queue_pairs->qp.recv_cq});
    expect_endpoint_failure("completion queue broke");

    connect_afresh();
    refuse("ibv_poll_cq", EIO);
    expect_endpoint_failure("cannot be read");

    begin();
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    cr_assert_eq(open_link(true), XYLEM_OK);
    refuse("ibv_req_notify_cq", EIO);
    expect_endpoint_failure("cannot be armed");
}

Test(breaking, a_dead_adapter_fails_an_endpoint_though_another_reads_the_event)
{
    connect_afresh();
    xylem_endpoint *other;
    int descriptor;
    cr_assert_eq(transport->open_endpoint(subject.device, &other), XYLEM_OK);
    mock_async_event((struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL});
    cr_expect_not(transport->arm(other, &descriptor));
    transport->close_endpoint(other);
    expect_endpoint_failure("the adapter failed");
}

Test(breaking, a_port_that_goes_down_leaves_its_link_alive_and_any_warning_to_the_library)
{
    static const struct ibv_async_event events[] = {
        {.event_type = IBV_EVENT_PORT_ERR, .element.port_num = 2},
        {.event_type = IBV_EVENT_PORT_ERR, .element.port_num = 1},
        {.event_type = IBV_EVENT_PORT_ACTIVE, .element.port_num = 1}};
    connect_afresh();
    table_each(event, events) {
        mock_async_event(*event);
        settle();
    }
    cr_expect_eq(subject.warnings, 0);
    cr_assert_eq(write_a_byte(), 1);
    mock_complete(IBV_WC_SUCCESS, IBV_WC_RDMA_WRITE);
    settle();
    cr_expect(subject.written == 1 && subject.link_failures + subject.endpoint_failures == 0);
    end();
}
