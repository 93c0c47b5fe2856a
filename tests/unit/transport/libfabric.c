/* The libfabric transport's manners, errors and treatment of strangers, on TCP over loopback. */
#include "pair.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BYTES = 1000,
    MAX_DESCRIPTOR = 256,
    TIMEOUT_SECONDS = 60
};
static const double QUIET_SECONDS = 0.05;

TestSuite(libfabric, .fini = pair_close, .timeout = TIMEOUT_SECONDS);

static void write_once(void)
{
    size_t notified = bob.notified + 1;
    size_t written = alice.written + 1;
    xylem_write write =
        registered_write(source_buffer(&alice, BYTES, 1), target_buffer(&bob, BYTES), 0, BYTES);
    post(&alice, 0, &write, 1);
    step_both_until(&bob.notified, notified);
    step_both_until(&alice.written, written);
}

/* The one socket that this process listens on. */
static struct sockaddr_storage find_listener(void)
{
    struct sockaddr_storage found = {0};
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR; descriptor++) {
        int listens = 0;
        struct sockaddr_storage address = {0};
        if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) == 0 &&
            listens &&
            getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
            address.ss_family != AF_UNIX) {
            cr_assert_eq(found.ss_family, AF_UNSPEC, "there are two listeners");
            found = address;
        }
    }
    cr_assert_neq(found.ss_family, AF_UNSPEC, "nothing listens");
    return found;
}

static void expect_listener_only_at(const char *route)
{
    setenv("TRANSPORT_ROUTE", route, 1);
    pair_open();
    connect_links(2);
    write_once();
    struct sockaddr_storage address = find_listener();
    const void *host = address.ss_family == AF_INET6 ? (void *)&((struct sockaddr_in6 *)&address)->sin6_addr
                                                     : (void *)&((struct sockaddr_in *)&address)->sin_addr;
    char text[INET6_ADDRSTRLEN];
    cr_assert_str_eq(inet_ntop(address.ss_family, host, text, sizeof text), route);
}

Test(libfabric, a_loopback_route_listens_on_that_address_alone)
{
    expect_listener_only_at("127.0.1.1");
}

Test(libfabric, an_ipv6_route_works)
{
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    if (probe < 0 || bind(probe, (struct sockaddr *)&loopback, sizeof loopback) != 0)
        cr_skip_test("this host has no IPv6 loopback");
    close(probe);
    expect_listener_only_at("::1");
}

/* Bound, which keeps the port from other tests, but with room for a listener. */
static int reserve_port(uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(holder, (struct sockaddr *)&address, sizeof address) == 0 &&
        setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0)
        return holder;
    close(holder);
    return -1;
}

static void reserve_two_ports(void)
{
    for (first_port = 20000; reserve_port(first_port) < 0 || reserve_port(first_port + 1) < 0;
         first_port += 2)
        cr_assert_lt(first_port, 20100);
    last_port = first_port + 1;
}

static xylem_status listen_once_more(void)
{
    xylem_endpoint *endpoint;
    xylem_link *link;
    xylem_link_request request = {.size = sizeof request, .depth = DEPTH};
    xylem_link_info info = {.size = sizeof info};
    xylem_status status = transport->open_endpoint(bob.device, &endpoint);
    if (status == XYLEM_OK) {
        status = transport->open_link(endpoint, &request, &link, &info);
        transport->close_endpoint(endpoint);
    }
    return status;
}

static void expect_range_used_up(void)
{
    cr_assert_eq(listen_once_more(), XYLEM_ERR_RESOURCE);
    cr_assert(strstr(last_error(), "all are in use") && strstr(last_error(), "XYLEM_PORTS"), "%s",
              last_error());
    write_once();
}

Test(libfabric, listeners_keep_to_the_range_of_ports_until_it_is_used_up)
{
    reserve_two_ports();
    pair_open();
    connect_links(1);
    struct sockaddr_storage address = find_listener();
    uint16_t port = ntohs(((struct sockaddr_in *)&address)->sin_port);
    cr_assert(port == first_port || port == last_port, "it listens on %u", port);
    cr_assert_eq(listen_once_more(), XYLEM_OK, "%s", last_error());

    ((struct sockaddr_in *)&address)->sin_port = htons(port == first_port ? last_port : first_port);
    int rival = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(rival, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    cr_assert(bind(rival, (struct sockaddr *)&address, sizeof address) == 0 && listen(rival, 1) == 0);
    expect_range_used_up();
}

Test(libfabric, datagram_endpoints_keep_to_the_range_too)
{
    setenv("TRANSPORT_PROVIDER", "tcp;ofi_rxm", 1);
    reserve_two_ports();
    pair_open();
    connect_links(1);
    expect_range_used_up();
}

Test(libfabric, signal_handling_and_the_environment_stay_as_they_were)
{
    static struct sigaction before[NSIG];
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    setenv("FI_MR_CACHE_MAX_COUNT", "7", 1);
    size_t variables = 0;
    while (environ[variables])
        variables++;

    pair_open();
    connect_links(1);

    sigset_t mask_after;
    pthread_sigmask(SIG_BLOCK, NULL, &mask_after);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction after = {0};
        sigaction(number, NULL, &after);
        cr_assert(after.sa_handler == before[number].sa_handler, "signal %d has a new handler", number);
        cr_assert_eq(sigismember(&mask, number), sigismember(&mask_after, number));
    }
    cr_assert_null(environ[variables], "%s was left set", environ[variables]);
    cr_assert_not_null(environ[variables - 1]);
    cr_assert_str_eq(getenv("FI_MR_CACHE_MAX_COUNT"), "7");
}

static bool is_tcp_socket(int descriptor)
{
    int protocol = 0;
    return getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) == 0 &&
           protocol == IPPROTO_TCP;
}

Test(libfabric, its_own_connections_close_on_exec_and_no_others)
{
    pair_open();
    open_links(MAX_LINKS - 1);
    struct sockaddr_storage address = find_listener();
    int callers_own = socket(address.ss_family, SOCK_STREAM, 0);
    cr_assert_eq(connect(callers_own, (struct sockaddr *)&address, sizeof address), 0);
    connect_links(2);
    unsigned marked = 0;
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR; descriptor++)
        marked += is_tcp_socket(descriptor) && fcntl(descriptor, F_GETFD) == FD_CLOEXEC;
    cr_assert_eq(marked, 1 + 2 * 2, "%u are marked, of a listener and both ends of two links", marked);
    cr_assert_eq(fcntl(callers_own, F_GETFD), 0);
    close(callers_own);
}

Test(libfabric, written_waits_for_the_peer_if_the_program_loaded_libfabric_first)
{
    unsetenv("FI_TCP_STAGING_SBUF_SIZE");
    cr_assert_not_null(dlopen("libfabric.so.1", RTLD_NOW));
    pair_open();
    connect_links(1);
    xylem_write write =
        registered_write(source_buffer(&alice, BYTES, 2), target_buffer(&bob, BYTES), 0, BYTES);
    post(&alice, 0, &write, 1);
    step_for(&alice, QUIET_SECONDS);
    cr_assert_eq(alice.written, 0);
    step_both_until(&alice.written, 1);
}

Test(libfabric, written_needs_no_round_trip)
{
    pair_open();
    connect_links(1);
    xylem_write write =
        registered_write(source_buffer(&alice, BYTES, 3), target_buffer(&bob, BYTES), 0, BYTES);
    post(&alice, 0, &write, 1);
    step(&alice);
    cr_assert_eq(alice.written, 1);
}

static bool socket_is_full;

/* Stands in for the C library's, which the provider calls for a short write. */
ssize_t send(int socket, const void *data, size_t bytes, int flags) // NOLINT(readability-inconsistent-*)
{
    if (!socket_is_full)
        return sendto(socket, data, bytes, flags, NULL, 0);
    errno = EAGAIN;
    return -1;
}

Test(libfabric, a_write_that_the_kernel_has_not_taken_is_not_written)
{
    pair_open();
    connect_links(1);
    xylem_write write = registered_write(source_buffer(&alice, BYTES, 4), target_buffer(&bob, BYTES), 0, 8);
    socket_is_full = true;
    post(&alice, 0, &write, 1);
    step_for(&alice, QUIET_SECONDS);
    cr_assert_eq(alice.written, 0);
    socket_is_full = false;
    step_both_until(&alice.written, 1);
    step_both_until(&bob.notified, 1);
}

Test(libfabric, an_unknown_provider_is_named_in_the_error)
{
    setenv("TRANSPORT_PROVIDER", "pigeon", 1);
    load_module();
    cr_assert_eq(open_device(&alice), XYLEM_ERR_TRANSPORT);
    cr_assert(strstr(last_error(), "pigeon") && strstr(last_error(), "fi_info"), "%s", last_error());
}

Test(libfabric, slow_providers_are_no_default_and_the_error_blames_the_filter)
{
    setenv("FI_PROVIDER", "sockets,udp,shm,ofi_rxd", 1);
    setenv("TRANSPORT_PROVIDER", "", 1);
    load_module();
    cr_assert_eq(open_device(&alice), XYLEM_ERR_UNSUPPORTED);
    cr_assert_not_null(strstr(last_error(), "FI_PROVIDER hides"), "%s", last_error());
}

Test(libfabric, a_library_that_cannot_be_loaded_gives_the_remedy)
{
    load_module();
    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    xylem_status status = open_device(&alice);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    cr_assert_eq(status, XYLEM_ERR_UNSUPPORTED);
    cr_assert(strstr(last_error(), "libfabric.so.1") && strstr(last_error(), "install"), "%s", last_error());
}

Test(libfabric, keys_are_random_in_every_bit)
{
    enum {
        KEYS = 100
    };
    pair_open();
    uint64_t ones = 0;
    uint64_t zeros = 0;
    for (size_t i = 0; i < KEYS; i++) {
        xylem_region *region;
        xylem_remote remote;
        cr_assert_eq(transport->register_memory(bob.device, &ones, sizeof ones, true, &region, &remote),
                     XYLEM_OK);
        transport->deregister_memory(bob.device, region);
        ones |= remote.key;
        zeros |= ~remote.key;
    }
    cr_assert_eq(ones & zeros, UINT64_MAX);
}

Test(libfabric, a_caller_with_the_wrong_secret_is_refused_and_the_link_still_connects)
{
    pair_open();
    open_links(0);
    open_links(1);
    connect_end(&bob, 0);
    memcpy(bob.ends[1].info.address, bob.ends[0].info.address, XYLEM_LINK_ADDRESS_BYTES);
    bob.ends[1].info.address[0] ^= 1; /* the secret comes first */
    connect_end(&alice, 1);
    alice.may_fail = true;
    step_both_until(&alice.failed, 1);
    cr_assert_eq(bob.connected, 0);

    connect_end(&alice, 0);
    step_both_until(&alice.connected, 1);
    step_both_until(&bob.connected, 1);
    write_once();
}

static int call_listener(const void *greeting, size_t bytes)
{
    struct sockaddr_storage address = find_listener();
    int stranger = socket(address.ss_family, SOCK_STREAM, 0);
    cr_assert_eq(connect(stranger, (struct sockaddr *)&address, sizeof address), 0, "%s", strerror(errno));
    cr_assert_eq(send(stranger, greeting, bytes, MSG_NOSIGNAL), (ssize_t)bytes);
    step_for(&bob, QUIET_SECONDS);
    return stranger;
}

Test(libfabric, stray_callers_learn_nothing_and_disturb_nothing)
{
    static const char web[] = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";
    /* The provider's greeting (version 3, a request), cut off before the 16 bytes that it announces. */
    static const uint8_t cut_off[32] = {3, 0, 0, 16};
    pair_open();
    open_links(0);
    connect_end(&bob, 0);
    int strangers[] = {call_listener("", 0), call_listener(web, sizeof web), call_listener(cut_off, 1),
                       call_listener(cut_off, sizeof cut_off)};
    connect_end(&alice, 0);
    step_both_until(&alice.connected, 1);
    step_both_until(&bob.connected, 1);
    write_once();
    for (size_t i = 0; i < sizeof strangers / sizeof *strangers; i++) {
        char reply;
        cr_assert_leq(recv(strangers[i], &reply, 1, MSG_DONTWAIT), 0, "caller %zu got an answer", i);
        close(strangers[i]);
    }
    step_for(&bob, QUIET_SECONDS);
    write_once();
}
