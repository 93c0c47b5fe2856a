/* The command's output, as lines of text or as one JSON object. A section gives both, and one is written. */
#ifndef INFO_OUTPUT_H
#define INFO_OUTPUT_H

#include "../common/json_writer.h"
#include "util/text.h"

/* output.c. Text from the host or the user is printed without its control characters. */
void title(const char *format, ...) PRINTF_LIKE(1);
void heading(const char *text);
void say(const char *format, ...) PRINTF_LIKE(1);
void problem(const char *remedy, const char *format, ...) PRINTF_LIKE(2);
size_t problem_count(void);
void print_problems(void);
void put_notes_and_problems(void);
void complain_of_problems(void); /* on standard error, for a command that has no report to end with them */
void adopt_log(void);            /* makes the library's reasons and warnings part of the report */

#endif
