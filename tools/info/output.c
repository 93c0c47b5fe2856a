/* Prints the report's lines, and keeps its problems for the end. */
#include "info.h"

#include "util/log.h"
#include "util/system.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LINE_BYTES = 4096
};

static struct problem {
    char what[LINE_BYTES], remedy[ERROR_TEXT_BYTES];
} * problems;
static size_t count;

void heading(const char *title)
{
    printf("\n%s\n", title);
}

void say(const char *format, ...)
{
    char line[LINE_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    printf("  %s\n", line);
}

void problem(const char *remedy, const char *format, ...)
{
    struct problem *longer = realloc(problems, (count + 1) * sizeof *problems);
    if (!longer) {
        fputs("xylem-info: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    problems = longer;
    struct problem *added = &problems[count++];
    added->what[0] = '\0';
    text_copy(added->remedy, sizeof added->remedy, remedy);
    va_list arguments;
    va_start(arguments, format);
    text_append_list(added->what, sizeof added->what, format, arguments);
    va_end(arguments);
}

size_t problem_count(void)
{
    return count;
}

void print_problems(void)
{
    heading(count ? phrase("%zu problem%s", count, count == 1 ? "" : "s").text : "No problem found");
    for (size_t i = 0; i < count; i++) {
        say("problem: %s", problems[i].what);
        say(" remedy: %s", problems[i].remedy);
    }
}

static void report_line(void *context, xylem_log_level level, const char *text)
{
    (void)context;
    if (level <= XYLEM_LOG_WARN)
        problem("put right what this names; until then every job gives this warning", "%s", text);
    else if (level == XYLEM_LOG_INFO)
        say("  %s", text);
}

void adopt_log(void)
{
    log_level = XYLEM_LOG_INFO;
    xylem_log_to(report_line, NULL);
}

struct phrase attribute(const char *folder, const char *name)
{
    char path[PATH_MAX] = "";
    struct phrase value;
    text_append(path, sizeof path, "%s/%s", folder, name);
    return read_first_line(path, value.text, sizeof value.text) ? value : (struct phrase){""};
}
