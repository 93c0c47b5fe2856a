/* Writes one JSON object, a member on each line. It does nothing until it is started. */
#ifndef XYLEM_JSON_WRITER_H
#define XYLEM_JSON_WRITER_H

#include <stdbool.h>
#include <stdio.h>

/* The name is null for an element of an array. */
void start_json(FILE *to);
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
