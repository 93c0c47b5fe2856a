/* Keeps the commas, brackets and indentation of the one JSON object that a command writes. */
#include "json_writer.h"

#include "util/json.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

static FILE *file;
static int depth;
static bool is_empty; /* the innermost object or array has no member yet */

bool writes_json(void)
{
    return depth > 0;
}

static void start_member(const char *name)
{
    fprintf(file, "%s\n%*s", is_empty ? "" : ",", depth, "");
    if (name)
        fprintf(file, "\"%s\": ", name);
    is_empty = false;
}

static void put_word(const char *name, const char *word)
{
    if (!writes_json())
        return;
    start_member(name);
    fputs(word, file);
}

static void open_with(const char *name, const char *bracket)
{
    if (!writes_json())
        return;
    put_word(name, bracket);
    depth++;
    is_empty = true;
}

static void close_with(const char *bracket)
{
    if (!writes_json())
        return;
    depth--;
    if (!is_empty)
        fprintf(file, "\n%*s", depth, "");
    fputs(bracket, file);
    is_empty = false;
}

void start_json(FILE *to)
{
    file = to;
    fputc('{', file);
    depth = 1;
    is_empty = true;
}

void finish_json(void)
{
    close_with("}\n");
}

void open_object(const char *name)
{
    open_with(name, "{");
}

void close_object(void)
{
    close_with("}");
}

void open_array(const char *name)
{
    open_with(name, "[");
}

void close_array(void)
{
    close_with("]");
}

void put_null(const char *name)
{
    put_word(name, "null");
}

void put_text(const char *name, const char *text)
{
    if (!text || !text[0]) {
        put_null(name);
    } else if (writes_json()) {
        start_member(name);
        json_string(file, text, strlen(text));
    }
}

void put_number(const char *name, double number)
{
    put_word(name, isfinite(number) ? phrase("%.15g", number).text : "null");
}

void put_truth(const char *name, bool truth)
{
    put_word(name, truth ? "true" : "false");
}
