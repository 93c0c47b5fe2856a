/* Messages to standard error, at one level for the whole process. */
#include "util/log.h"

#include "util/system.h"
#include "util/text.h"

#include <stdio.h>
#include <unistd.h>

_Atomic xylem_log_level log_level = XYLEM_LOG_WARN;

void log_at(xylem_log_level level, const char *format, ...)
{
    static const char *const labels[] = {"error", "warning", "info", "debug"};
    if (!log_shows(level))
        return;
    char text[2 * ERROR_TEXT_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "xylem %s:%d %s: %s\n", host_name().text, (int)getpid(),
                  labels[(unsigned)level % 4], text);
}
