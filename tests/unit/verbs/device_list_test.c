/* The `devices` setting, as people type it. */
#include "device_list.h"

#include <criterion/criterion.h>
#include <string.h>

static struct device_list parse(const char *text)
{
    struct device_list list;
    const char *problem = device_list_parse(text, &list);
    cr_assert_null(problem, "\"%s\": %s", text, problem);
    return list;
}

Test(device_list, empty_and_auto_allow_every_port)
{
    const char *texts[] = {"", " ", ",", "auto", " AUTO "};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        struct device_list list = parse(texts[i]);
        cr_assert_eq(device_list_find(&list, "mlx5_3", 2), 0);
        cr_assert_eq(list.entries[0].connecting, CONNECTING_AS_USUAL);
    }
}

Test(device_list, a_port_is_found_at_its_place_in_the_list)
{
    struct device_list list = parse("mlx5_1:2,mlx5_0,mlx5_1:1");
    cr_assert_eq(device_list_find(&list, "mlx5_1", 2), 0);
    cr_assert_eq(device_list_find(&list, "mlx5_0", 7), 1);
    cr_assert_eq(device_list_find(&list, "mlx5_1", 1), 2);
    cr_assert_eq(device_list_find(&list, "mlx5_1", 3), -1);
    cr_assert_eq(device_list_find(&list, "mlx5_1", 0), 0);
}

Test(device_list, a_name_is_not_a_prefix)
{
    struct device_list list = parse("mlx5_1");
    cr_assert_eq(device_list_find(&list, "mlx5_10", 1), -1);
    cr_assert_eq(device_list_find(&list, "mlx5_", 1), -1);
}

Test(device_list, blanks_and_letter_case_do_not_matter)
{
    struct device_list list = parse(" MLX5_0 : 2 / Direct , rxe0 rxe1/RDMACM,\n");
    cr_assert_eq(list.count, 3);
    cr_assert_eq(device_list_find(&list, "mlx5_0", 2), 0);
    cr_assert_eq(device_list_find(&list, "mlx5_0", 1), -1);
    cr_assert(list.entries[0].connecting == CONNECTING_DIRECTLY &&
              list.entries[1].connecting == CONNECTING_AS_USUAL &&
              list.entries[2].connecting == CONNECTING_BY_RDMACM);
}

Test(device_list, a_malformed_list_is_refused_with_its_fault)
{
    const char *cases[][2] = {
        {":1", "name"},    {"a:1:2", "port"},   {"a:", "port"},           {"a:0", "port"},
        {"a:256", "port"}, {"a:-1", "port"},    {"a:1x", "port"},         {"a:99999999999999999999", "port"},
        {"a/", "direct"},  {"a/dir", "direct"}, {"a/directly", "direct"}, {"/direct", "name"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct device_list list;
        const char *problem = device_list_parse(cases[i][0], &list);
        cr_assert(problem && strstr(problem, cases[i][1]), "\"%s\" gave %s", cases[i][0], problem);
    }
}

Test(device_list, names_and_lists_stop_at_their_limits)
{
    struct device_list list;
    char text[4 * DEVICE_ENTRY_NAME_BYTES] = "";
    memset(text, 'x', DEVICE_ENTRY_NAME_BYTES - 1);
    cr_assert_null(device_list_parse(text, &list));
    text[DEVICE_ENTRY_NAME_BYTES - 1] = 'x';
    cr_assert_not_null(device_list_parse(text, &list));

    memset(text, 0, sizeof text);
    for (size_t i = 0; i <= DEVICE_LIST_CAPACITY; i++) {
        cr_assert_eq(parse(text).count, i);
        text[2 * i] = 'x';
        text[2 * i + 1] = ',';
    }
    cr_assert_not_null(device_list_parse(text, &list));
}
