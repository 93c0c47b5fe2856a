/* Assertions on what a call returns and on what it says. */
#ifndef XYLEM_TESTS_STATUS_H
#define XYLEM_TESTS_STATUS_H

#include "util/error.h"

#include <criterion/criterion.h>
#include <string.h>
#include <xylem.h>

#define assert_ok(call) cr_assert((call) == XYLEM_OK, "%s failed: %s", #call, error_latest())

#define assert_refused(call, status, words)                                                                  \
    cr_assert((call) == (status) && strstr(xylem_last_error(), words),                                       \
              "%s should give %s and say \"%s\"; last error: %s", #call, #status, words, xylem_last_error())

#endif
