/* The environment variables of launchers, as people and scripts really set them. */
#ifndef XYLEM_VARIABLES_H
#define XYLEM_VARIABLES_H

#include "util/error.h"

struct variable {
    char text[256];
};

/* Trimmed, and empty if it is unset. */
struct variable variable(const char *name);

bool variable_is_set(const char *name);

/* -1 unless it holds a number of 0 or more. */
long long variable_number(const char *name);

xylem_status variable_read(const char *name, int least, int most, int *number);

#endif
