/* Bounded strings, and quantities written for people. */
#ifndef XYLEM_TEXT_H
#define XYLEM_TEXT_H

#include "util/error.h"

#include <stdarg.h>

/* Returned by value, so that a call can stand in a format's arguments. */
struct phrase {
    char text[160];
};

/* These cut what does not fit, and always terminate the text. */
void text_copy(char *text, size_t capacity, const char *source);
void text_append(char *text, size_t capacity, const char *format, ...) PRINTF_LIKE(3);
void text_append_list(char *text, size_t capacity, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* Also turns control characters into spaces, and never cuts a character of UTF-8 in two. */
void text_copy_printable(char *text, size_t capacity, const char *source);

struct phrase phrase(const char *format, ...) PRINTF_LIKE(1);
struct phrase phrase_bytes(uint64_t bytes);         /* "4 MiB" */
struct phrase phrase_seconds(double seconds);       /* "250 ms" */
struct phrase phrase_rate(double bytes_per_second); /* "200 Gbit/s" */

#endif
