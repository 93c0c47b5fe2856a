/* The calling thread's last failure. */
#ifndef XYLEM_ERROR_H
#define XYLEM_ERROR_H

#include <xylem.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        xylem_status tried = (call);                                                                         \
        if (tried != XYLEM_OK)                                                                               \
            return tried;                                                                                    \
    } while (0)

enum {
    ERROR_TEXT_BYTES = 768
};

/* Whether a number that came from outside the library is one of its failures. */
static inline bool is_known_failure(uint64_t number)
{
    return number > XYLEM_OK && number <= XYLEM_ERR_UNSUPPORTED;
}

/* The library gets over some failures, so only those that a public call returns reach xylem_last_error(). */
const char *error_latest(void);
__attribute__((cold)) void error_report(void);

/* Every status that leaves through the public API passes through this. */
static inline xylem_status reported(xylem_status status)
{
    if (status != XYLEM_OK)
        error_report();
    return status;
}

/* The arguments of both may include error_latest(). The second appends errno's meaning. */
__attribute__((cold)) void error_set(const char *format, ...) PRINTF_LIKE(1);
__attribute__((cold)) void error_set_errno(const char *format, ...) PRINTF_LIKE(1);

/* A copy of the thread's last error, to outlast calls that may replace it. */
struct error_text {
    char text[ERROR_TEXT_BYTES];
};

struct error_text error_copy(void);

/* Macros, so that the compiler and the analyser see which status comes back. */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_errno(status, ...) (error_set_errno(__VA_ARGS__), (status))
#define report_argument(...) reported(fail(XYLEM_ERR_ARGUMENT, __VA_ARGS__))
#define fail_no_memory(what) fail(XYLEM_ERR_RESOURCE, "out of memory for %s", what)

#endif
