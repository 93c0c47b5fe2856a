/* The command's output, as lines of text or as one JSON object. A section gives both, and one is written. */
#ifndef INFO_OUTPUT_H
#define INFO_OUTPUT_H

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

/* json.c. The name is null for an element of an array. */
void start_json(void);
void finish_json(void);
bool writes_json(void);
void open_object(const char *name);
void close_object(void);
void open_array(const char *name);
void close_array(void);
void put_text(const char *name, const char *text); /* null for null or "" */
void put_number(const char *name, double number);  /* null for NAN or infinity */
void put_truth(const char *name, bool truth);
void put_null(const char *name);

#endif
