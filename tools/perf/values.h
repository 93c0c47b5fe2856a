/* Reads the value of one flag. A function that returns false has said what it expected. */
#ifndef PERF_VALUES_H
#define PERF_VALUES_H

#include "options.h"

enum {
    LIST_BYTES = 256
};

/* A flag and its value, as typed. */
struct argument {
    int flag;
    const char *name, *text;
    bool as_nccl_tests; /* which reads 0x10 and 020 as 16, and drops a fraction of a byte */
};

bool refuse(struct argument argument, const char *expected);

bool parse_size(struct argument argument, size_t *bytes);
bool parse_count(struct argument argument, int least, int *count);
bool parse_switch(struct argument argument, bool *on);

/* For a flag whose other values ask for something that xylem lacks. `reason` follows "expected 0, since". */
bool parse_only(struct argument argument, int only, const char *reason);

/* Gives -1 once it has complained. */
int parse_choice(struct argument argument, names *choices, int count);

/* Sets a bit for each name in a list, or the bits of `all`. */
bool parse_set(struct argument argument, names *choices, int count, unsigned all, unsigned *set);

/* Refuses the value, and lists the choices after `lead`. */
bool refuse_name(struct argument argument, const char *lead, names *choices, int count);

/* all_reduce, all-reduce and AllReduce all spell allreduce. */
bool spells(const char *name, const char *word, size_t length);

void append_name(char list[LIST_BYTES], const char *name);

#endif
