/* Checks the XYLEM_* variables, and prints the table of settings. */
#include "info.h"

#include "control/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t bad_rows;

/* A job stops at the first bad variable. Here each is reported, and dropped so that the rest can go on. */
static void drop_bad_variables(void)
{
    static xylem_config scratch;
    struct setting_description setting;
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        const char *value = getenv(setting.variable);
        if (!value || settings_set(&scratch, setting.name, value) == XYLEM_OK)
            continue;
        problem(phrase("correct %s or unset it; no job starts until then", setting.variable).text, "%s",
                error_latest());
        unsetenv(setting.variable);
        bad_rows |= UINT64_C(1) << row;
    }
}

/* PMIx is not asked, so that this process never counts as having joined a job. */
static void ask_launcher(struct findings *findings)
{
    findings->launcher = launcher_name(&findings->settings);
    if (findings->launcher && !getenv("PMIX_RANK") && launcher_consult(&findings->settings) != XYLEM_OK)
        problem("set what this names; no job starts until then", "%s", error_latest());
}

void read_settings(struct findings *findings)
{
    drop_bad_variables();
    settings_warn_of_strays();
    if (settings_resolve(NULL, &findings->settings) != XYLEM_OK)
        problem("correct the variable; no job starts until then", "%s", error_latest());
    ask_launcher(findings);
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
    const char *origin;
};

static const char from_variable[] = "variable", from_default[] = "default";

static struct current current_of(const char *value, const char *origin)
{
    struct current current = {.origin = origin};
    text_copy(current.value, sizeof current.value, value);
    return current;
}

/* For a setting whose variable is unset. */
static struct current supplied_value(const struct findings *findings,
                                     const struct setting_description *setting)
{
    const struct settings *settings = &findings->settings;
    const struct host_port *root = &settings->root;
    const char *location = getenv("SLURM_TOPOLOGY_ADDR");
    if (strcmp(setting->name, "location") == 0 && location && location[0])
        return current_of(location, "Slurm");
    if (!findings->launcher)
        return current_of(setting->fallback, from_default);
    if (strcmp(setting->name, "rank") == 0 && settings->rank != UNSET)
        return current_of(phrase("%d", settings->rank).text, findings->launcher);
    if (strcmp(setting->name, "size") == 0 && settings->size != UNSET)
        return current_of(phrase("%d", settings->size).text, findings->launcher);
    if (strcmp(setting->name, "root") == 0 && root->host[0])
        return current_of(phrase(strchr(root->host, ':') ? "[%s]:%u" : "%s:%u", root->host, root->port).text,
                          findings->launcher);
    return current_of(setting->fallback, from_default);
}

static struct current current_value(const struct findings *findings, size_t row,
                                    const struct setting_description *setting)
{
    char value[SETTING_TEXT_BYTES];
    const char *variable = getenv(setting->variable);
    if (bad_rows >> row & 1)
        return current_of("(bad)", from_variable);
    if (!variable || !parse_trim(variable, value, sizeof value) || !value[0])
        return supplied_value(findings, setting);
    return current_of(strcmp(setting->name, "token") == 0 ? "(hidden)" : value, from_variable);
}

void print_given_settings(const struct findings *findings)
{
    struct setting_description setting;
    bool any = false;
    heading("Settings");
    if (findings->launcher)
        say("started by %s", findings->launcher);
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        struct current current = current_value(findings, row, &setting);
        if (current.origin == from_default)
            continue;
        say("%s=%s%s", setting.variable, current.value,
            current.origin == from_variable ? "" : phrase(" (from %s)", current.origin).text);
        any = true;
    }
    say("%s at their defaults; `xylem-info --settings` lists them", any ? "the rest are" : "all are");
}

void print_all_settings(const struct findings *findings)
{
    static const char columns[] = "%-14s %-20s %-25s %s";
    struct setting_description setting;
    say(columns, "setting", "variable", "value", "origin");
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        struct current current = current_value(findings, row, &setting);
        say(columns, setting.name, setting.variable, current.value, current.origin);
        say("    %s", setting.help);
    }
}

void put_settings(const struct findings *findings)
{
    struct setting_description setting;
    put_text("launcher", findings->launcher);
    open_array("settings");
    for (size_t row = 0; settings_describe(row, &setting); row++) {
        struct current current = current_value(findings, row, &setting);
        open_object(NULL);
        put_text("name", setting.name);
        put_text("variable", setting.variable);
        put_text("value", current.value);
        put_text("origin", current.origin);
        put_text("default", setting.fallback);
        put_text("meaning", setting.help);
        close_object();
    }
    close_array();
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
