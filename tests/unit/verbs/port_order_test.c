/* Which of a host's ports are used, and in what order. */
#include "verbs.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

enum {
    SPEED_25 = 32,
    SPEED_100 = 128,
    SPEED_200 = 256,
    WIDTH_4 = 2,
    WIDTH_2 = 16
};

static struct port roce(const char *name, const char *gid, uint8_t speed)
{
    struct port port = {.attributes = {.link_layer = IBV_LINK_LAYER_ETHERNET, .active_speed = speed}};
    snprintf(port.name, sizeof port.name, "%s", name);
    cr_assert_eq(inet_pton(AF_INET6, gid, port.gid.gid.raw), 1);
    port.gigabits = port_find_gigabits(&port);
    return port;
}

/* Whichever port the kernel lists first. */
static void expect_order(const struct port *ports, size_t count, const char *expected)
{
    for (size_t first = 0; first < count; first++) {
        struct port listed[8];
        for (size_t i = 0; i < count; i++)
            listed[i] = ports[(first + i) % count];
        char names[512] = "";
        size_t kept = ports_sort(listed, count);
        for (size_t i = 0, used = 0; i < kept; i++)
            used += (size_t)snprintf(names + used, sizeof names - used, "%s%s", i ? " " : "", listed[i].name);
        cr_expect_str_eq(names, expected);
    }
}

Test(port_order, the_list_decides_then_the_route_then_the_rate_then_the_name)
{
    struct port ports[] = {roce("mlx10", "fd00::1", SPEED_100), roce("mlx9", "fd00::2", SPEED_100),
                           roce("mlx0", "fd00::3", SPEED_25), roce("mlx1", "fd00::4", SPEED_25)};
    expect_order(ports, 4, "mlx9 mlx10 mlx0 mlx1");
    ports[3].on_route = true;
    expect_order(ports, 4, "mlx1 mlx9 mlx10 mlx0");
    ports[1].position = ports[3].position = 1;
    expect_order(ports, 4, "mlx10 mlx0 mlx1 mlx9");
}

Test(port_order, a_roce_port_with_no_ip_address_serves_only_if_named_or_alone)
{
    struct port ports[] = {roce("a", "fe80::1", SPEED_100), roce("b", "fe80::2", SPEED_100),
                           roce("c", "fd00::3", SPEED_25)};
    expect_order(ports, 2, "a b");
    expect_order(ports, 3, "c");
    ports[0].named = true;
    ports[1].attributes.link_layer = IBV_LINK_LAYER_INFINIBAND;
    expect_order(ports, 3, "b c a");
}

Test(port_order, ports_with_one_address_count_once)
{
    struct port ports[] = {roce("a", "fd00::1", SPEED_100), roce("b", "fd00::1", SPEED_100),
                           roce("c", "fd00::1", SPEED_100), roce("d", "fd00::2", SPEED_25)};
    ports[0].software = true;
    expect_order(ports, 4, "b d");
    ports[2].uses_rdmacm = true;
    expect_order(ports, 4, "c d");
}

Test(port_order, the_rate_is_the_lanes_times_their_speed)
{
    struct port port = {.attributes = {.active_width = WIDTH_4, .active_speed = SPEED_25}};
    cr_expect_eq(port_find_gigabits(&port), 100);
    port.attributes.active_speed = SPEED_100;
    cr_expect_eq(port_find_gigabits(&port), 400);
    port.attributes.active_width = WIDTH_2;
    cr_expect_eq(port_find_gigabits(&port), 200);
}

Test(port_order, xdr_is_read_from_the_extended_speed)
{
#ifdef HAS_ACTIVE_SPEED_EX
    struct port port = {
        .attributes = {.active_width = WIDTH_4, .active_speed = SPEED_100, .active_speed_ex = SPEED_200}};
    cr_expect_eq(port_find_gigabits(&port), 800);
#else
    cr_skip_test("this libibverbs is older than XDR");
#endif
}
