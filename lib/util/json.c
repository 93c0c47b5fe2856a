/* Turns any bytes into a JSON string. */
#include "util/json.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The length of the well-formed UTF-8 sequence of two or more bytes at `text`, or 0. */
static size_t utf8_length(const unsigned char *text, size_t room)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t length = 0;

    while (text[0] << length & 0x80)
        length++;
    if (length < 2 || length > 4 || length > room)
        return 0;
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

/* Gives the first character as JSON has it, and returns how many bytes of the text that was. */
static size_t escape_first(const char *text, size_t room, char escaped[JSON_GROWTH + 1])
{
    unsigned char first = (unsigned char)text[0];
    size_t length = utf8_length((const unsigned char *)text, room);
    if (length == 0 && (first < ' ' || first > '~' || first == '"' || first == '\\')) {
        (void)snprintf(escaped, JSON_GROWTH + 1, "\\u%04x", first);
        return 1;
    }
    length = length > 0 ? length : 1;
    memcpy(escaped, text, length);
    escaped[length] = '\0';
    return length;
}

const char *json_escape(char *out, size_t capacity, const char *text)
{
    char escaped[JSON_GROWTH + 1], *end = out;
    *end = '\0';
    for (size_t at = 0, bytes = strlen(text); at < bytes;) {
        at += escape_first(text + at, bytes - at, escaped);
        if ((size_t)(end - out) + strlen(escaped) >= capacity)
            break;
        end = stpcpy(end, escaped);
    }
    return out;
}

void json_string(FILE *to, const char *text, size_t bytes)
{
    char escaped[JSON_GROWTH + 1];
    fputc('"', to);
    for (size_t at = 0; at < bytes;) {
        at += escape_first(text + at, bytes - at, escaped);
        fputs(escaped, to);
    }
    fputc('"', to);
}
