/* Values as people type them. */
#include "util/numbers.h"
#include "util/parse.h"

#include <criterion/criterion.h>
#include <math.h>

Test(parse, trimming_drops_spaces_and_one_pair_of_quotes)
{
    static const char *const cases[][2] = {{" ring\r\n", "ring"}, {"\t'a b' ", "a b"}, {"\"'x'\"", "'x'"},
                                           {"\"x'", "\"x'"},      {"\"", "\""},        {"  ", ""}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        char out[8];
        cr_assert(parse_trim(cases[i][0], out, sizeof out));
        cr_expect_str_eq(out, cases[i][1]);
    }
}

Test(parse, trimming_refuses_what_does_not_fit)
{
    char out[4];
    cr_assert(parse_trim("  abc  ", out, sizeof out));
    cr_assert_not(parse_trim("wxyz", out, sizeof out));
    cr_assert_str_eq(out, "abc");
}

Test(parse, names_ignore_case_and_the_kind_of_separator)
{
    cr_expect(names_match("Traffic_Class", "traffic-class"));
    cr_expect(names_match("traffic class", "TRAFFIC-CLASS"));
    cr_expect_not(names_match("ring", "rings"));
    cr_expect_not(names_match("rings", "ring"));
    cr_expect_eq(names_distance("TIME_OUT", "time-out"), 0);
    cr_expect_eq(names_distance("timout", "timeout"), 1);
    cr_expect_eq(names_distance("kitten", "sitting"), 3);
    cr_expect_eq(names_distance("", "log"), 3);
}

Test(parse, integers_are_decimal_or_hexadecimal_and_never_octal)
{
    static const struct {
        const char *text;
        long long value;
    } good[] = {{"0", 0}, {"010", 10}, {"+7", 7}, {"-3", -3}, {"0x7fFF", 0x7fff}, {"0X10", 16}};
    static const char *const bad[] = {"", "0x", "12a", "1.5", "1 2", "four", "9223372036854775808"};
    long long value;
    for (size_t i = 0; i < LENGTH_OF(good); i++)
        cr_expect(parse_integer(good[i].text, &value) && value == good[i].value, "%s", good[i].text);
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        cr_expect_not(parse_integer(bad[i], &value), "%s", bad[i]);
}

Test(parse, switches_take_the_usual_words)
{
    static const char *const pairs[][2] = {{"0", "1"}, {"OFF", "On"}, {"no", "YES"}, {"False", "true"}};
    bool value;
    for (size_t i = 0; i < LENGTH_OF(pairs); i++) {
        cr_expect(parse_switch(pairs[i][0], &value) && !value, "%s", pairs[i][0]);
        cr_expect(parse_switch(pairs[i][1], &value) && value, "%s", pairs[i][1]);
    }
    cr_expect_not(parse_switch("2", &value));
    cr_expect_not(parse_switch("", &value));
}

Test(parse, times_take_units_and_default_to_seconds)
{
    static const struct {
        const char *text;
        double seconds;
    } good[] = {{"30", 30},   {"500ms", 0.5}, {"1.5 s", 1.5}, {".25S", 0.25},     {"250us", 250e-6},
                {"10m", 600}, {"2 Min", 120}, {"2h", 7200},   {"3 minutes", 180}, {"0", 0}};
    static const char *const bad[] = {"", "s", ".", "-1", "1.2.3", "1,5", "5 parsecs", "nan", "1m30s"};
    double seconds;
    for (size_t i = 0; i < LENGTH_OF(good); i++)
        cr_expect(parse_seconds(good[i].text, &seconds) && fabs(seconds - good[i].seconds) < 1e-12, "%s",
                  good[i].text);
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        cr_expect_not(parse_seconds(bad[i], &seconds), "%s", bad[i]);
}

Test(parse, addresses_are_a_host_and_a_port)
{
    static const struct {
        const char *text, *host;
        uint16_t port;
    } good[] = {{"node0:29400", "node0", 29400},
                {"[::1]:1", "::1", 1},
                {"TCP://127.0.0.1:65535", "127.0.0.1", 65535},
                {"node0 : 80", "node0", 80}};
    static const char *const bad[] = {"node0", "node0:", ":80",     "node0:0", "node0:65536",
                                      "::1:2", "[]:80",  "[::1:80", "a b:80",  "node0:http"};
    struct host_port address;
    for (size_t i = 0; i < LENGTH_OF(good); i++) {
        cr_assert(parse_host_port(good[i].text, &address), "%s", good[i].text);
        cr_expect_str_eq(address.host, good[i].host);
        cr_expect_eq(address.port, good[i].port);
    }
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        cr_expect_not(parse_host_port(bad[i], &address), "%s", bad[i]);
}

Test(parse, port_ranges_include_both_ends)
{
    static const struct {
        const char *text;
        uint16_t first, last;
    } good[] = {{"29400-29499", 29400, 29499},
                {"1 - 65535", 1, 65535},
                {"5:6", 5, 6},
                {"5..6", 5, 6},
                {"80", 80, 80}};
    static const char *const bad[] = {"",    "0",   "0-5",     "6-5",   "5-",   "-5",
                                      "5 6", "5,6", "1-65536", "65537", "5-6-7"};
    struct port_range range;
    for (size_t i = 0; i < LENGTH_OF(good); i++)
        cr_expect(parse_port_range(good[i].text, &range) && range.first == good[i].first &&
                      range.last == good[i].last,
                  "%s", good[i].text);
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        cr_expect_not(parse_port_range(bad[i], &range), "%s", bad[i]);
}
