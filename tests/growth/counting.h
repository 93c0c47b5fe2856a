/* What the programs share whose instructions test_growth.py has callgrind count. */
#ifndef XYLEM_TESTS_COUNTING_H
#define XYLEM_TESTS_COUNTING_H

#include <xylem.h>

#define require(condition) ((condition) ? (void)0 : fail_at(#condition, __FILE__, __LINE__))
#define require_ok(call) require((call) == XYLEM_OK)

_Noreturn void fail_at(const char *text, const char *file, int line);

/* Callgrind knows these by name, and counts all threads between them. The count is divided by `items`. */
void begin_count(void);
void end_count(int items);

/* A subject counts once, with n things in existence. */
struct test_subject {
    const char *name;
    void (*run)(int n);
};

/* The command line is NAME N..., and the list ends with a null name. */
void run_subject(const struct test_subject *subjects, int argc, char **argv);

void *zeroed(int count, size_t bytes);

#endif
