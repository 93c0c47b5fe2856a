/* Values as people type them. Nothing here depends on the caller's locale. */
#include "util/parse.h"

#include "util/numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char spaces[] = " \t\r\n";

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static int folded(char letter)
{
    if (letter == '_' || letter == ' ')
        return '-';
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool parse_trim(const char *text, char *out, size_t capacity)
{
    text += strspn(text, spaces);
    size_t length = strlen(text);
    while (length > 0 && strchr(spaces, text[length - 1]))
        length--;
    /* The quotes at the ends of 'a', 'b' are no pair. */
    if (length >= 2 && (text[0] == '"' || text[0] == '\'') &&
        strchr(text + 1, text[0]) == text + length - 1) {
        text++;
        length -= 2;
    }
    if (length >= capacity)
        return false;
    memmove(out, text, length);
    out[length] = '\0';
    return true;
}

bool names_match(const char *a, const char *b)
{
    for (; *a && folded(*a) == folded(*b); a++)
        b++;
    return !*a && !*b;
}

unsigned names_distance(const char *a, const char *b)
{
    enum {
        LONGEST = 63
    };
    size_t a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST);
    uint64_t row[LONGEST + 1];
    for (size_t j = 0; j <= LONGEST; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        uint64_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            uint64_t replaced = diagonal + (folded(a[i]) != folded(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = smaller(replaced, smaller(row[j], row[j + 1]) + 1);
        }
    }
    return (unsigned)row[b_length];
}

bool parse_integer(const char *text, long long *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, text[0] == '0' && folded(text[1]) == 'x' ? 16 : 10);
    return end != text && *end == '\0' && errno == 0;
}

bool parse_switch(const char *text, bool *value)
{
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true"};
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        if (names_match(text, words[i])) {
            *value = i % 2;
            return true;
        }
    return false;
}

/* Returns what follows the number, or NULL if there is none. */
static const char *parse_decimal(const char *text, double *value)
{
    double scale = 1;
    bool any_digit = false;
    *value = 0;
    for (bool fraction = false; is_digit(*text) || (*text == '.' && !fraction); text++) {
        if (*text == '.') {
            fraction = true;
            continue;
        }
        any_digit = true;
        *value = *value * 10 + (*text - '0');
        scale *= fraction ? 10 : 1;
    }
    *value /= scale;
    return any_digit && *value < 1e18 ? text + strspn(text, spaces) : NULL;
}

bool parse_seconds(const char *text, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1},        {"us", 1e-6},   {"ms", 1e-3},   {"msec", 1e-3},  {"s", 1},
                 {"sec", 1},     {"secs", 1},    {"second", 1},  {"seconds", 1},  {"m", 60},
                 {"min", 60},    {"mins", 60},   {"minute", 60}, {"minutes", 60}, {"h", 3600},
                 {"hour", 3600}, {"hours", 3600}};
    const char *unit = parse_decimal(text, seconds);
    for (size_t i = 0; unit && i < LENGTH_OF(units); i++)
        if (names_match(unit, units[i].name)) {
            *seconds *= units[i].seconds;
            return true;
        }
    return false;
}

bool parse_host_port(const char *text, struct host_port *address)
{
    static const char scheme[] = "tcp://";
    if (strncasecmp(text, scheme, strlen(scheme)) == 0)
        text += strlen(scheme);
    const char *colon = strrchr(text, ':');
    long long port;
    if (!colon || !parse_integer(colon + 1, &port) || port < 1 || port > UINT16_MAX)
        return false;
    size_t length = (size_t)(colon - text);
    while (length > 0 && strchr(spaces, text[length - 1]))
        length--;
    if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
        text++;
        length -= 2;
    } else if (memchr(text, ':', length)) {
        return false; /* without brackets, "::1:2" could be an address alone */
    }
    if (length == 0 || length >= sizeof address->host || strcspn(text, " \t\r\n[]") < length)
        return false;
    *address = (struct host_port){.port = (uint16_t)port};
    memcpy(address->host, text, length);
    return true;
}

bool parse_port_range(const char *text, struct port_range *range)
{
    char *end;
    long first = strtol(text, &end, 10), last = first;
    if (first < 1)
        return false;
    end += strspn(end, spaces);
    if (*end) {
        const char *second = end + strspn(end, "-:.");
        if (second == end)
            return false;
        last = strtol(second, &end, 10);
    }
    *range = (struct port_range){(uint16_t)first, (uint16_t)last};
    return *end == '\0' && first <= last && last <= UINT16_MAX;
}
