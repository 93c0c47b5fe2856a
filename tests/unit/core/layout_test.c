/* The order in which ranks are laid out by host. */
#include "algorithms/layout.h"
#include "status.h"

Test(layout, numbers_hosts_by_their_lowest_ranks)
{
    static const int labels[] = {9, 2, 9, 5, 2, 9};
    static const int host_of[] = {0, 1, 0, 2, 1, 0}, rank_at[] = {0, 2, 5, 1, 4, 3}, starts[] = {0, 3, 5, 6};
    struct layout layout;
    assert_ok(layout_create(&layout, 4, 6, labels, 10));
    cr_expect(layout.rank == 4 && layout.size == 6 && layout.hosts == 3 && layout.most_on_a_host == 3);
    cr_expect_arr_eq(layout.host_of, host_of, sizeof host_of);
    cr_expect_arr_eq(layout.rank_at, rank_at, sizeof rank_at);
    cr_expect_arr_eq(layout.host_start, starts, sizeof starts);
    layout_destroy(&layout);
}

static void check_adjacent_and_in_order(const struct layout *layout, const int *labels)
{
    int most = 0;
    cr_assert(layout->host_start[0] == 0 && layout->host_start[layout->hosts] == layout->size);
    for (int host = 0; host < layout->hosts; host++) {
        int first = layout->host_start[host], end = layout->host_start[host + 1];
        most = end - first > most ? end - first : most;
        cr_assert_lt(first, end);
        for (int position = first; position < end; position++) {
            int rank = layout->rank_at[position];
            cr_assert(layout->position_of[rank] == position && layout->host_of[rank] == host);
            cr_assert(position == first || layout->rank_at[position - 1] < rank);
        }
    }
    cr_assert_eq(layout->most_on_a_host, most);
    for (int a = 0; a < layout->size; a++)
        for (int b = 0; b < a; b++)
            cr_assert_eq(labels[a] == labels[b], layout->host_of[a] == layout->host_of[b]);
}

Test(layout, puts_the_ranks_of_a_host_side_by_side_in_order)
{
    enum {
        MOST = 24
    };
    uint32_t seed = 1;
    for (int size = 1; size <= MOST; size++)
        for (int limit = 1; limit <= 3 * MOST; limit *= 4) {
            int labels[MOST];
            for (int rank = 0; rank < size; rank++) {
                seed = seed * 1664525 + 1013904223;
                labels[rank] = (int)(seed >> 16) % limit;
            }
            struct layout layout;
            assert_ok(layout_create(&layout, size - 1, size, labels, limit));
            check_adjacent_and_in_order(&layout, labels);
            layout_destroy(&layout);
        }
}

Test(layout, wraps_one_turn_either_way)
{
    for (int value = -5; value < 10; value++)
        cr_expect_eq(wrap(value, 5), (value + 5) % 5);
}
