/* Bounded strings, and quantities written for people. */
#include "util/text.h"

#include <stdio.h>
#include <string.h>

void text_copy(char *text, size_t capacity, const char *source)
{
    size_t length = strnlen(source, capacity - 1);
    memmove(text, source, length);
    text[length] = '\0';
}

void text_copy_printable(char *text, size_t capacity, const char *source)
{
    const unsigned char continuation_mask = 0xc0, continuation = 0x80, rubout = 0x7f;
    size_t length = strnlen(source, capacity - 1);
    while (length > 0 && ((unsigned char)source[length] & continuation_mask) == continuation)
        length--;
    memmove(text, source, length);
    text[length] = '\0';
    for (char *letter = text; *letter; letter++)
        if ((unsigned char)*letter < ' ' || (unsigned char)*letter == rubout)
            *letter = ' ';
}

void text_append_list(char *text, size_t capacity, const char *format, va_list arguments)
{
    size_t length = strlen(text);
    (void)vsnprintf(text + length, capacity - length, format, arguments);
}

void text_append(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, capacity, format, arguments);
    va_end(arguments);
}

struct phrase phrase(const char *format, ...)
{
    struct phrase result = {""};
    va_list arguments;
    va_start(arguments, format);
    text_append_list(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct phrase phrase_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return phrase("%.4g %s", amount, units[unit]);
}

struct phrase phrase_seconds(double seconds)
{
    if (seconds < 1e-3)
        return phrase("%.3g us", seconds * 1e6);
    if (seconds < 1)
        return phrase("%.3g ms", seconds * 1e3);
    return seconds < 100 ? phrase("%.3g s", seconds) : phrase("%.0f s", seconds);
}

struct phrase phrase_rate(double bytes_per_second)
{
    return phrase("%.4g Gbit/s", bytes_per_second * 8e-9);
}
