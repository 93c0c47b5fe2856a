/* Drives the verbs transport through its table, and records what it says. */
#include "subject.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    DEPTH = 32,
    MOST_POLLS = 100
};

struct subject subject;
const xylem_transport *const transport = &xylem_transport_module;

__attribute__((format(printf, 2, 3))) static xylem_status record(xylem_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(subject.error, sizeof subject.error, format, arguments);
    va_end(arguments);
    return subject.status = status;
}

__attribute__((format(printf, 2, 3))) static void note(xylem_log_level level, const char *format, ...)
{
    if (level > XYLEM_LOG_WARN)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(subject.warning, sizeof subject.warning, format, arguments);
    va_end(arguments);
    subject.warnings++;
}

void begin(void)
{
    static const xylem_services services = {.size = sizeof services, .fail = record, .log = note};
    static struct sockaddr_in route;
    route = mock_address(ROUTE);
    mock_begin_script();
    subject = (struct subject){
        .request = {.size = sizeof subject.request,
                    .services = &services,
                    .route = (struct sockaddr *)&route,
                    .devices = "",
                    .traffic_class = UNSET,
                    .service_level = UNSET,
                    .pkey = UNSET},
        .info.size = sizeof subject.info,
        .link_info.size = sizeof subject.link_info,
    };
}

void end(void)
{
    if (subject.endpoint)
        transport->close_endpoint(subject.endpoint);
    if (subject.device)
        transport->close_device(subject.device);
    cr_assert_eq(mock.objects, 0, "%d objects are left after \"%s\"", mock.objects, subject.error);
}

void refuse(const char *function, int error)
{
    mock.refused = function;
    mock.error = error;
}

xylem_status open_device(void)
{
    return transport->open_device(&subject.request, &subject.device, &subject.info);
}

xylem_status open_link(bool active)
{
    xylem_link_request request = {
        .size = sizeof request, .context = &subject, .depth = DEPTH, .active = active};
    xylem_status status = subject.device ? XYLEM_OK : open_device();
    if (status == XYLEM_OK)
        status = transport->open_endpoint(subject.device, &subject.endpoint);
    if (status == XYLEM_OK)
        status = transport->open_link(subject.endpoint, &request, &subject.link, &subject.link_info);
    memcpy(&subject.peer, subject.link_info.address, sizeof subject.peer);
    return status;
}

void connect_link(void)
{
    cr_assert_eq(transport->connect(subject.link, (const uint8_t *)&subject.peer), XYLEM_OK, "%s",
                 subject.error);
    settle();
}

static void tally(xylem_event event)
{
    subject.connected += event.kind == XYLEM_EVENT_CONNECTED;
    subject.written += event.kind == XYLEM_EVENT_WRITTEN;
    subject.notified += event.kind == XYLEM_EVENT_NOTIFIED;
    subject.link_failures += event.kind == XYLEM_EVENT_FAILED && event.context == &subject;
    subject.endpoint_failures += event.kind == XYLEM_EVENT_FAILED && !event.context;
}

void settle(void)
{
    int descriptor;
    for (int polls = 0; !transport->arm(subject.endpoint, &descriptor); polls++) {
        cr_assert_lt(polls, MOST_POLLS, "the endpoint never lets its thread sleep");
        xylem_event event;
        if (transport->poll(subject.endpoint, &event, 1) == 1)
            tally(event);
    }
}

void expect_words(const char *text, const char *words)
{
    cr_expect_not_null(strstr(text, words), "\"%s\" lacks \"%s\"", text, words);
}

void expect_link_failure(xylem_status status, const char *words)
{
    settle();
    cr_expect_eq(subject.link_failures, 1, "%u failures, not one of \"%s\"", subject.link_failures, words);
    cr_expect_eq(subject.status, status, "status %d with \"%s\"", subject.status, subject.error);
    cr_expect_eq(mock.queue_pairs->qp.state, IBV_QPS_ERR, "the queue pair runs on after \"%s\"", words);
    expect_words(subject.error, subject.info.name);
    expect_words(subject.error, words);
}
