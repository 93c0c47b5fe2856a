/* The choice of a GID, from tables like those of real hosts. */
#include "gid.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>

#define V1 IBV_GID_TYPE_ROCE_V1
#define V2 IBV_GID_TYPE_ROCE_V2
#define TABLE(entries) ((struct gid_table){(entries), sizeof(entries) / sizeof *(entries)})

static union ibv_gid gid(const char *text)
{
    union ibv_gid result;
    cr_assert_eq(inet_pton(AF_INET6, text, result.raw), 1);
    return result;
}

static struct ibv_gid_entry entry(uint32_t port, uint32_t index, const char *text, uint32_t type)
{
    return (struct ibv_gid_entry){.gid = gid(text), .gid_index = index, .port_num = port, .gid_type = type};
}

/* The chosen index, which must be the same wherever the table starts. */
static int choose(struct gid_table table, unsigned port, const char *route_text)
{
    union ibv_gid route = gid(route_text);
    int first = 0;
    for (size_t turn = 0; turn < table.count; turn++) {
        const struct ibv_gid_entry *chosen = gid_choose(table, port, &route);
        int index = chosen ? (int)chosen->gid_index : -1;
        if (turn == 0)
            first = index;
        cr_assert_eq(index, first, "the choice depends on the table's order");
        struct ibv_gid_entry head = table.entries[0];
        for (size_t i = 1; i < table.count; i++)
            table.entries[i - 1] = table.entries[i];
        table.entries[table.count - 1] = head;
    }
    return first;
}

Test(gid, the_routes_address_is_found_after_holes_as_roce_v2)
{
    struct ibv_gid_entry entries[] = {
        entry(1, 0, "fe80::1", V1),
        entry(1, 1, "fe80::1", V2),
        entry(1, 2, "::", V2),
        entry(1, 5, "::ffff:10.0.0.1", V2),
        entry(1, 8, "::ffff:10.9.0.1", V1),
        entry(1, 9, "::ffff:10.9.0.1", V2),
        entry(1, 40, "fd00::1", V1),
        entry(1, 41, "fd00::1", V2),
    };
    cr_assert_eq(choose(TABLE(entries), 1, "::ffff:10.9.0.1"), 9);
    cr_assert_eq(choose(TABLE(entries), 1, "fd00::1"), 41);
    cr_assert_eq(gid_choose_link_local(TABLE(entries), 1)->gid_index, 1);
}

Test(gid, off_the_route_an_address_of_its_family_is_chosen_and_ipv4_without_one)
{
    struct ibv_gid_entry entries[] = {entry(1, 0, "fe80::1", V2), entry(1, 3, "fd00::1", V2),
                                      entry(1, 4, "::ffff:10.2.0.1", V2), entry(1, 7, "::ffff:10.1.0.1", V2)};
    cr_assert_eq(choose(TABLE(entries), 1, "::ffff:192.168.0.1"), 7);
    cr_assert_eq(choose(TABLE(entries), 1, "fd99::1"), 3);
    cr_assert_eq(choose(TABLE(entries), 1, "::"), 7);
}

Test(gid, roce_v1_and_link_local_serve_when_nothing_better_exists)
{
    struct ibv_gid_entry entries[] = {entry(1, 0, "fe80::1", V1), entry(1, 2, "::ffff:10.0.0.1", V1),
                                      entry(2, 0, "fe80::2", V1), entry(2, 1, "fe80::2", V2)};
    cr_assert_eq(choose(TABLE(entries), 1, "::"), 2);
    cr_assert_eq(choose(TABLE(entries), 2, "::ffff:10.0.0.1"), 1);
}

Test(gid, a_hole_or_another_ports_entry_is_never_chosen)
{
    struct ibv_gid_entry entries[] = {entry(1, 0, "::", V2), entry(2, 1, "::ffff:10.0.0.1", V2)};
    cr_assert_eq(choose(TABLE(entries), 1, "::"), -1);
    cr_assert_eq(choose(TABLE(entries), 1, "::ffff:10.0.0.1"), -1);
    cr_assert_null(gid_choose_link_local(TABLE(entries), 2));
}

Test(gid, socket_addresses_convert_both_ways_and_loopback_is_no_route)
{
    const char *cases[][2] = {
        {"::ffff:10.1.2.3", "10.1.2.3"}, {"fd00::5", "fd00::5"}, {"::ffff:127.0.1.1", "::"}, {"::1", "::"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        union ibv_gid original = gid(cases[i][0]);
        struct sockaddr_storage address = gid_to_socket_address(&original, 0);
        cr_assert_eq(address.ss_family, i % 2 ? AF_INET6 : AF_INET);
        union ibv_gid back = gid_from_socket_address((struct sockaddr *)&address);
        struct gid_text text = gid_text(&back);
        cr_assert_str_eq(text.text, cases[i][1]);
    }
}

Test(gid, the_setting_allows_an_index_an_address_or_a_subnet)
{
    static const struct {
        const char *setting, *gid;
        bool is_allowed;
    } cases[] = {{"", "fe80::1", true},
                 {"3", "fe80::1", true},
                 {"2", "fe80::1", false},
                 {"10.2.3.4", "::ffff:10.2.3.4", true},
                 {"10.2.3.4", "::ffff:10.2.3.5", false},
                 {"10.2.0.0/15", "::ffff:10.3.255.1", true},
                 {"10.2.0.0/15", "::ffff:10.4.0.1", false},
                 {"0.0.0.0/0", "fd00::1", false},
                 {"fd00::/8", "fdff::1", true}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct gid_wish wish;
        struct ibv_gid_entry entry = {.gid_index = 3};
        cr_assert(gid_wish_parse(cases[i].setting, &wish) &&
                  inet_pton(AF_INET6, cases[i].gid, entry.gid.raw));
        cr_expect_eq(gid_wish_allows(&wish, &entry), cases[i].is_allowed, "%s, %s", cases[i].setting,
                     cases[i].gid);
    }
    static const char *const bad[] = {"256", "-1", "eth0", "10.2.0.0/33", "10.2.0.0/", "fd00::/129"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        cr_expect_not(gid_wish_parse(bad[i], &(struct gid_wish){.number = 0}), "%s", bad[i]);
}
