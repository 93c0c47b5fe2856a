/* Which entry of a port's partition table serves a key. */
#include "verbs.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>

static const uint16_t table[] = {0x7fff, 0x0001, 0x0000, 0x8001, 0x0002, 0x8000, 0x8003, 0x0003};
static const struct port port = {.attributes.pkey_tbl_len = sizeof table / sizeof *table};

/* Stands in for libibverbs'. */
int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    (void)context, (void)port_num;
    *pkey = htons(table[index]);
    return 0;
}

Test(partition, full_membership_wins_wherever_it_stands_and_however_the_key_is_written)
{
    cr_expect_eq(port_find_pkey(&port, 0x8001), 3);
    cr_expect_eq(port_find_pkey(&port, 0x0001), 3);
    cr_expect_eq(port_find_pkey(&port, 0x0003), 6);
}

Test(partition, limited_membership_serves_if_there_is_no_other)
{
    cr_expect_eq(port_find_pkey(&port, 0x8002), 4);
    cr_expect_eq(port_find_pkey(&port, 0xffff), 0);
}

Test(partition, empty_entries_and_absent_or_overlong_keys_match_nothing)
{
    static const int keys[] = {0, 0x8000, 0x8004, 0x18001};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        cr_expect_eq(port_find_pkey(&port, keys[i]), UNSET, "%#x", keys[i]);
}
