/* Checks the XYLEM_* variables, and prints the table of settings. */
#include "info.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t bad_rows;

/* A job stops at the first bad variable. Here each is reported, and then dropped so that the rest can go on.
 */
static void drop_bad_variables(void)
{
    static xylem_config scratch;
    struct setting_description setting;
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        const char *value = getenv(setting.variable);
        if (!value || settings_set(&scratch, setting.name, value) == XYLEM_OK)
            continue;
        problem(phrase("correct %s or unset it; no job starts until then", setting.variable).text, "%s",
                xylem_last_error());
        unsetenv(setting.variable);
        bad_rows |= UINT64_C(1) << row;
    }
}

void read_settings(struct findings *findings)
{
    drop_bad_variables();
    settings_warn_of_strays();
    if (settings_resolve(NULL, &findings->settings) != XYLEM_OK)
        problem("correct the variable; no job starts until then", "%s", xylem_last_error());
    const char *flaw = device_list_parse(findings->settings.devices, &findings->wanted);
    if (!flaw)
        return;
    problem("write XYLEM_DEVICES as mlx5_0:1,mlx5_1", "the setting devices is \"%s\": %s",
            findings->settings.devices, flaw);
    findings->settings.devices[0] = '\0';
    findings->wanted.count = 0;
}

struct current {
    char value[SETTING_TEXT_BYTES];
    bool given;
};

static struct current current_value(size_t row, const struct setting_description *setting)
{
    struct current current = {.given = true};
    const char *variable = getenv(setting->variable);
    if (bad_rows >> row & 1)
        text_copy(current.value, sizeof current.value, "(bad)");
    else if (!variable || !parse_trim(variable, current.value, sizeof current.value) || !current.value[0])
        current.given = false;
    else if (strcmp(setting->name, "token") == 0)
        text_copy(current.value, sizeof current.value, "(hidden)");
    if (!current.given)
        text_copy(current.value, sizeof current.value, setting->fallback);
    return current;
}

void print_given_settings(void)
{
    struct setting_description setting;
    bool any = false;
    heading("Settings");
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        struct current current = current_value(row, &setting);
        if (current.given)
            say("%s=%s", setting.variable, current.value);
        any |= current.given;
    }
    say("%s at their defaults; `xylem-info --settings` lists them", any ? "the rest are" : "all are");
}

void print_all_settings(void)
{
    static const char columns[] = "%-14s %-20s %-25s %s";
    struct setting_description setting;
    say(columns, "setting", "variable", "value", "origin");
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        struct current current = current_value(row, &setting);
        say(columns, setting.name, setting.variable, current.value, current.given ? "variable" : "default");
        say("    %s", setting.help);
    }
}

/* Whether the default is something that one could type, and not a description. */
static bool default_is_a_value(const struct setting_description *setting)
{
    return strspn(setting->fallback, "0123456789") > 0 || strcmp(setting->fallback, "auto") == 0 ||
           strstr(setting->help, phrase("`%s`", setting->fallback).text);
}

void print_settings_markdown(void)
{
    struct setting_description setting;
    puts("| setting | variable | default | values |\n| --- | --- | --- | --- |");
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        const char *quote = default_is_a_value(&setting) ? "`" : "";
        printf("| `%s` | `%s` | %s%s%s | %s |\n", setting.name, setting.variable, quote, setting.fallback,
               quote, setting.help);
    }
}
