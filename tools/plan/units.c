/* Sizes, rates and delays as people type them. */
#include "plan.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    BITS_PER_BYTE = 8
};

/* Returns the unit that follows the number, or NULL if there is no number. */
static const char *parse_number(const char *text, double *value)
{
    char *end;
    if (!isdigit((unsigned char)*text) && *text != '.')
        return NULL;
    *value = strtod(text, &end);
    return end != text && isfinite(*value) ? end + strspn(end, " ") : NULL;
}

/* Applies K, M, G or T, which is a power of 1024 if an i follows, and of `base` if not. */
static const char *apply_prefix(const char *unit, double base, double *value)
{
    static const char prefixes[] = "KMGT";
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (!prefix)
        return unit;
    bool binary = tolower((unsigned char)unit[1]) == 'i';
    *value *= pow(binary ? 1024 : base, (double)(prefix - prefixes + 1));
    return unit + 1 + binary;
}

static bool is_one_of(const char *unit, const char *const *names)
{
    while (*names && !names_match(unit, *names))
        names++;
    return *names;
}

bool parse_size(const char *text, double *bytes)
{
    const char *unit = parse_number(text, bytes);
    return unit &&
           is_one_of(apply_prefix(unit, 1024, bytes), (const char *[]){"", "b", "byte", "bytes", NULL});
}

bool parse_rate(const char *text, double *bytes_per_second)
{
    const char *prefix = parse_number(text, bytes_per_second);
    if (!prefix || !*prefix)
        return false;
    const char *unit = apply_prefix(prefix, 1000, bytes_per_second);
    /* "200G" is how links are sold, and only its case tells "25GB/s" from "25Gb/s". */
    if (is_one_of(unit, (const char *[]){"byte", "bytes", "byte/s", "bytes/s", NULL}) ||
        (*unit == 'B' && is_one_of(unit + 1, (const char *[]){"", "/s", "/sec", "ps", NULL})))
        return true;
    *bytes_per_second /= BITS_PER_BYTE;
    return is_one_of(
        unit, (const char *[]){"", "b", "be", "b/s", "b/sec", "bps", "bit", "bits", "bit/s", "bits/s", NULL});
}

bool parse_delay(const char *text, double *seconds)
{
    const char *unit = parse_number(text, seconds);
    if (!unit)
        return false;
    /* A bare 5 is far likelier to mean microseconds than seconds, so it is not guessed at. */
    if (!*unit)
        return *seconds == 0;
    if (is_one_of(unit, (const char *[]){"ns", "nsec", NULL}))
        *seconds *= 1e-9;
    else if (is_one_of(unit, (const char *[]){"us", "usec", "\u00b5s", "\u03bcs", NULL}))
        *seconds *= 1e-6;
    else if (!names_match(unit, "s")) /* which may follow an exponent */
        return parse_seconds(text, seconds);
    return true;
}
