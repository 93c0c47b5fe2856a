/* Where a setting's value comes from, and how a bad one is refused. */
#include "status.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/settings.h"

#include <criterion/redirect.h>
#include <math.h>
#include <stdlib.h>

/* Each test has a process of its own. */
static xylem_config config;
static struct settings resolved;

static void empty_environment(void)
{
    clearenv();
}

TestSuite(settings, .init = empty_environment);

static void set(const char *name, const char *value)
{
    assert_ok(settings_set(&config, name, value));
    assert_ok(settings_resolve(&config, &resolved));
}

Test(settings, have_defaults)
{
    assert_ok(settings_resolve(NULL, &resolved));
    cr_expect_eq(resolved.rank, UNSET);
    cr_expect_eq(resolved.pkey, UNSET);
    cr_expect_eq(resolved.transport.count, 0);
    cr_expect_eq(resolved.algorithm, ALGORITHM_AUTO);
    cr_expect_eq(resolved.timeout, 600);
    cr_expect_eq(resolved.log, XYLEM_LOG_WARN);
}

Test(settings, take_names_and_values_as_people_type_them)
{
    set(" Algorithm ", " \"RING\"\n");
    set("XYLEM_TRAFFIC_CLASS", "0x6a");
    set("service_level", " 3");
    set("log", "Warning");
    set("timeout", "1.5 min");
    set("root", "'[::1]:29400'");
    cr_expect_eq(resolved.algorithm, ALGORITHM_RING);
    cr_expect_eq(resolved.traffic_class, 0x6a);
    cr_expect_eq(resolved.service_level, 3);
    cr_expect_eq(resolved.log, XYLEM_LOG_WARN);
    cr_expect_eq(resolved.timeout, 90);
    cr_expect_str_eq(resolved.root.host, "::1");
}

Test(settings, variables_survive_an_env_file_written_on_windows)
{
    setenv("XYLEM_RANK", "3\r", 1);
    setenv("XYLEM_ROOT", "\"[::1]:29400\"\r\n", 1);
    setenv("XYLEM_ALGORITHM", "Halving Doubling\r", 1);
    setenv("XYLEM_TRANSPORT", "'SHM', 'LibFabric'\r", 1);
    setenv("XYLEM_REPRODUCIBLE", "\tTrue\r", 1);
    setenv("XYLEM_TOKEN", "Secret\r", 1);
    setenv("XYLEM_PKEY", "\"\"\r", 1);
    assert_ok(settings_resolve(NULL, &resolved));
    cr_expect_eq(resolved.rank, 3);
    cr_expect_str_eq(resolved.root.host, "::1");
    cr_expect_eq(resolved.root.port, 29400);
    cr_expect_eq(resolved.algorithm, ALGORITHM_HALVING_DOUBLING);
    cr_expect_eq(resolved.transport.count, 2);
    cr_expect_str_eq(resolved.transport.items[1], "libfabric");
    cr_expect(resolved.reproducible);
    cr_expect_str_eq(resolved.token, "Secret");
    cr_expect_eq(resolved.pkey, UNSET);
}

Test(settings, spaces_inside_quotes_count_only_in_a_token)
{
    set("algorithm", "\" ring \"");
    set("timeout", "' 30s'");
    set("log", "' '");
    set("token", "' a b '");
    cr_expect_eq(resolved.algorithm, ALGORITHM_RING);
    cr_expect_eq(resolved.timeout, 30);
    cr_expect_eq(resolved.log, XYLEM_LOG_WARN);
    cr_expect_str_eq(resolved.token, " a b ");
}

Test(settings, a_misspelt_variable_gets_one_warning_with_the_nearest, .init = cr_redirect_stderr)
{
    setenv("XYLEM_TIMOUT", "5", 1);
    setenv("xylem_log", "debug", 1);
    setenv("XYLEM_TOKN", "hush", 1);
    setenv("XYLEM_ALGORITHM", "ring", 1);
    setenv("NOT_XYLEM_RANK", "1", 1);
    settings_warn_of_strays();
    settings_warn_of_strays();
    cr_assert_eq(fclose(stderr), 0);
    char said[1024] = "";
    size_t length = fread(said, 1, sizeof said - 1, cr_get_redirected_stderr()), lines = 0;
    for (size_t i = 0; i < length; i++)
        lines += said[i] == '\n';
    cr_expect_eq(lines, 3, "%s", said);
    cr_expect(strstr(said, "XYLEM_TIMOUT, which is no setting; the nearest is XYLEM_TIMEOUT\n"), "%s", said);
    cr_expect(strstr(said, "xylem_log, which is no setting; the nearest is XYLEM_LOG\n"), "%s", said);
    cr_expect(strstr(said, "nearest is XYLEM_TOKEN\n") && !strstr(said, "hush"), "%s", said);
}

Test(settings, a_timeout_of_zero_or_none_never_expires)
{
    set("timeout", "0");
    cr_expect(isinf(resolved.timeout));
    set("timeout", "None");
    cr_expect(isinf(resolved.timeout));
}

Test(settings, a_transport_list_keeps_its_order_and_drops_repeats)
{
    set("transport", "Verbs, shm,,verbs, ./My Module.so,");
    cr_assert_eq(resolved.transport.count, 3);
    cr_expect_str_eq(resolved.transport.items[0], "verbs");
    cr_expect_str_eq(resolved.transport.items[1], "shm");
    cr_expect_str_eq(resolved.transport.items[2], "./My Module.so");
    set("transport", "AUTO");
    cr_expect_eq(resolved.transport.count, 0);
}

Test(settings, explicit_beats_the_environment_until_it_is_withdrawn)
{
    setenv("XYLEM_ALGORITHM", "tree", 1);
    setenv("XYLEM_TIMEOUT", "5s", 1);
    set("algorithm", "auto");
    cr_expect_eq(resolved.algorithm, ALGORITHM_AUTO);
    cr_expect_eq(resolved.timeout, 5);
    set("algorithm", "");
    cr_expect_eq(resolved.algorithm, ALGORITHM_TREE);
}

static xylem_log_level level_after(const xylem_config *given)
{
    assert_ok(settings_resolve(given, &resolved));
    settings_apply_log_level(&resolved);
    return log_level;
}

Test(settings, an_explicit_log_level_lasts_until_the_next_explicit_one)
{
    setenv("XYLEM_LOG", "info", 1);
    cr_expect_eq(level_after(NULL), XYLEM_LOG_INFO);
    set("log", "debug");
    cr_expect_eq(level_after(&config), XYLEM_LOG_DEBUG);
    cr_expect_eq(level_after(NULL), XYLEM_LOG_DEBUG);
    set("log", "error");
    cr_expect_eq(level_after(&config), XYLEM_LOG_ERROR);
}

Test(settings, an_empty_variable_means_the_default)
{
    setenv("XYLEM_TIMEOUT", " ", 1);
    assert_ok(settings_resolve(NULL, &resolved));
    cr_expect_eq(resolved.timeout, 600);
}

Test(settings, a_bad_variable_is_named_unless_it_is_overridden)
{
    setenv("XYLEM_TIMEOUT", "soon", 1);
    assert_refused(reported(settings_resolve(NULL, &resolved)), XYLEM_ERR_ARGUMENT,
                   "XYLEM_TIMEOUT is \"soon\"");
    set("timeout", "2");
    cr_expect_eq(resolved.timeout, 2);
}

Test(settings, a_refusal_names_the_value_and_the_remedy_and_changes_nothing)
{
    static const struct {
        const char *name, *good, *bad, *remedy;
    } cases[] = {{"rank", "1", "-1", "from 0 to"},
                 {"size", "4", "0", "from 1 to"},
                 {"size", "4", "4294967300", "from 1 to"},
                 {"root", "a:1", "node0", "host:port"},
                 {"algorithm", "tree", "rnig", "ring"},
                 {"transport", "verbs", "shm,tcp", "libfabric"},
                 {"transport", "shm", "/a,/b,/c,/d,/e", "four"},
                 {"pkey", "1", "0x10000", "0xffff"},
                 {"timeout", "1", "-5s", "500ms"},
                 {"log", "info", "loud", "debug"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        set(cases[i].name, cases[i].good);
        unsigned char before[sizeof config];
        memcpy(before, &config, sizeof config);
        assert_refused(xylem_config_set(&config, cases[i].name, cases[i].bad), XYLEM_ERR_ARGUMENT,
                       cases[i].remedy);
        const char *error = xylem_last_error();
        cr_expect(strstr(error, cases[i].name) && strstr(error, cases[i].bad), "%s", error);
        cr_expect_arr_eq(&config, before, sizeof config, "%s", error);
    }
}

Test(settings, a_misspelt_name_gets_the_nearest)
{
    assert_refused(xylem_config_set(&config, "timout", "1"), XYLEM_ERR_ARGUMENT, "nearest is \"timeout\"");
    assert_refused(xylem_config_set(&config, "XYLEM_ALGORITM", "ring"), XYLEM_ERR_ARGUMENT, "\"algorithm\"");
    assert_refused(xylem_config_set(&config, "", "1"), XYLEM_ERR_ARGUMENT, "no setting");
}

Test(settings, long_text_is_refused_and_a_token_is_never_echoed)
{
    char text[SETTING_TEXT_BYTES + 1] = "";
    memset(text, 'z', TOKEN_BYTES - 1);
    set("token", text);
    cr_expect_str_eq(resolved.token, text);
    memset(text, 'z', TOKEN_BYTES);
    assert_refused(xylem_config_set(&config, "token", text), XYLEM_ERR_ARGUMENT, "at most 255 bytes");
    cr_expect_null(strstr(xylem_last_error(), "zz"));
    memset(text, 'z', SETTING_TEXT_BYTES);
    assert_refused(xylem_config_set(&config, "devices", text), XYLEM_ERR_ARGUMENT, "longer than");
}

Test(settings, a_shorter_token_leaves_nothing_of_the_one_before)
{
    static const char padded[TOKEN_BYTES] = "b";
    set("token", "a long secret");
    set("token", "b");
    cr_expect_arr_eq(resolved.token, padded, TOKEN_BYTES);
}
