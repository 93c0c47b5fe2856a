/* Prints the report's lines, and keeps its problems for the end. */
#include "allocation.h"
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

/* The library's remarks come at any moment, so JSON has them at the end. */
static char **notes;
static size_t note_count;

__attribute__((format(printf, 3, 0))) static void print_line(FILE *to, const char *start, const char *format,
                                                             va_list arguments)
{
    if (writes_json())
        return;
    char line[LINE_BYTES] = "";
    text_append_list(line, sizeof line, format, arguments);
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    fprintf(to, "%s%s\n", start, line);
}

void title(const char *format, ...)
{
    static bool is_first = true;
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, is_first ? "" : "\n", format, arguments);
    va_end(arguments);
    is_first = false;
}

void heading(const char *text)
{
    if (!writes_json())
        printf("\n%s\n", text);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, "  ", format, arguments);
    va_end(arguments);
}

PRINTF_LIKE(1) static void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, "xylem-info: ", format, arguments);
    va_end(arguments);
}

void problem(const char *remedy, const char *format, ...)
{
    struct problem added = {.what = ""};
    text_copy(added.remedy, sizeof added.remedy, remedy);
    va_list arguments;
    va_start(arguments, format);
    text_append_list(added.what, sizeof added.what, format, arguments);
    va_end(arguments);
    problems = with_room_for_one_more(problems, count, sizeof added);
    problems[count++] = added;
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

/* Each of a process's jobs may have the same problem. */
void complain_of_problems(void)
{
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(problems[i].what, problems[i - 1].what) != 0)
            complain("%s; %s", problems[i].what, problems[i].remedy);
}

void put_notes_and_problems(void)
{
    open_array("notes");
    for (size_t i = 0; i < note_count; i++)
        put_text(NULL, notes[i]);
    close_array();
    open_array("problems");
    for (size_t i = 0; i < count; i++) {
        open_object(NULL);
        put_text("problem", problems[i].what);
        put_text("remedy", problems[i].remedy);
        close_object();
    }
    close_array();
}

static void note(const char *text)
{
    say("  %s", text);
    notes = with_room_for_one_more((void *)notes, note_count, sizeof *notes);
    notes[note_count++] = copy_of(text);
}

static void report_line(void *context, xylem_log_level level, const char *text)
{
    (void)context;
    if (level <= XYLEM_LOG_WARN)
        problem("put right what this names; until then every job gives this warning", "%s", text);
    else if (level == XYLEM_LOG_INFO)
        note(text);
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
