/* The calling thread's last failure. */
#include "util/error.h"

#include "util/text.h"

#include <errno.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_BYTES], reported_error[ERROR_TEXT_BYTES];

const char *xylem_last_error(void)
{
    return reported_error;
}

const char *error_latest(void)
{
    return last_error;
}

void error_report(void)
{
    memcpy(reported_error, last_error, sizeof reported_error);
}

struct error_text error_copy(void)
{
    struct error_text copy;
    memcpy(copy.text, last_error, sizeof copy.text);
    return copy;
}

void error_set(const char *format, ...)
{
    char text[ERROR_TEXT_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, sizeof text);
}

void error_set_errno(const char *format, ...)
{
    int cause = errno;
    char text[ERROR_TEXT_BYTES] = "";
    char meaning[128];
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    error_set("%s: %s%s", text, strerror_r(cause, meaning, sizeof meaning),
              cause == EMFILE ? "; raise the limit with `ulimit -n`" : "");
}
