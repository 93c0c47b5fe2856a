/* Turns any bytes into a JSON string. UTF-8 stays as it is, and any other byte is taken for Latin-1. */
#ifndef XYLEM_JSON_H
#define XYLEM_JSON_H

#include <stdio.h>

enum {
    JSON_GROWTH = 6 /* the most bytes that one byte becomes */
};

/* Without the quotes. It leaves out the characters that do not fit, and returns `out`. */
const char *json_escape(char *out, size_t capacity, const char *text);

/* With the quotes. */
void json_string(FILE *to, const char *text, size_t bytes);

#endif
