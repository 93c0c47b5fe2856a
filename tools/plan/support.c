/* Small things that every part of xylem-plan needs. */
#include "plan.h"

#include <stdio.h>
#include <stdlib.h>

void refuse(const char *format, ...)
{
    char text[ERROR_TEXT_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "xylem-plan: %s\n", text);
    exit(EXIT_USAGE);
}

void out_of_memory(void)
{
    fputs("xylem-plan: out of memory; try fewer ranks\n", stderr);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t bytes_each)
{
    void *memory = calloc(count ? count : 1, bytes_each);
    if (!memory)
        out_of_memory();
    return memory;
}

void generate_or_exit(struct schedule *s, const struct layout *layout, const struct call *call,
                      const struct plan *plan, uint64_t slice)
{
    if (!schedule_generate(s, layout, call, plan, slice))
        out_of_memory();
}

struct phrase form_name(const struct form *form)
{
    const char *name = algorithm_names[form->algorithm];
    return form->variant ? phrase("%s (%s)", name, form->variant) : phrase("%s", name);
}

uint64_t shares_in_buffer(const struct question *question)
{
    enum operation operation = operations[question->call.operation].runs_as;
    bool whole =
        operation == OPERATION_ALLREDUCE || operation == OPERATION_REDUCE || operation == OPERATION_BROADCAST;
    return whole ? 1 : (uint64_t)question->ranks;
}
