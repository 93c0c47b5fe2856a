/* Reads sizes, numbers and names, and refuses a bad one with its remedy. */
#include "values.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LARGEST_SIZE 0x1p52 /* sizes pass through a double, which is exact up to here */

bool refuse(struct argument argument, const char *expected)
{
    if (argument.flag > UCHAR_MAX)
        return complain("--%s got '%s'; expected %s", argument.name, argument.text, expected);
    return complain("-%c (--%s) got '%s'; expected %s", argument.flag, argument.name, argument.text,
                    expected);
}

bool parse_size(struct argument argument, size_t *bytes)
{
    static const char prefixes[] = "kmgt";
    char *unit;
    double value = strtod(argument.text, &unit);
    bool has_number = unit != argument.text;

    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        value = floor(ldexp(value, 10 * (int)(prefix - prefixes + 1)));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    if (argument.as_nccl_tests)
        value = floor(value);
    if (!has_number || (*unit && strcasecmp(unit, "b") != 0) || value < 0 || value != floor(value))
        return refuse(argument, "a size such as 4096, 64K, 1.5M or 1GiB");
    if (value > LARGEST_SIZE)
        return refuse(argument, "a size that fits in memory");
    *bytes = (size_t)value;
    return true;
}

static int number_base(struct argument argument)
{
    return argument.as_nccl_tests ? 0 : 10;
}

bool parse_count(struct argument argument, int least, int *count)
{
    char *end, expected[LIST_BYTES];
    long long value = strtoll(argument.text, &end, number_base(argument));

    if (end == argument.text || *end || value < least || value > INT_MAX) {
        snprintf(expected, sizeof expected, "a whole number from %d to %d", least, INT_MAX);
        return refuse(argument, expected);
    }
    *count = (int)value;
    return true;
}

bool parse_switch(struct argument argument, bool *on)
{
    int value = 0;
    bool valid = parse_count(argument, 0, &value);

    *on = value > 0;
    return valid;
}

bool parse_only(struct argument argument, int only, const char *reason)
{
    char *end, expected[LIST_BYTES];

    if (strtoll(argument.text, &end, number_base(argument)) == only && end != argument.text && !*end)
        return true;
    snprintf(expected, sizeof expected, "%d, since %s", only, reason);
    return refuse(argument, expected);
}

void append_name(char list[LIST_BYTES], const char *name)
{
    size_t used = strlen(list);
    snprintf(list + used, LIST_BYTES - used, " %s", name);
}

bool spells(const char *name, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (i > 0 && strchr("-_", word[i]))
            continue;
        name += strspn(name, "-_");
        if (*name++ != tolower((unsigned char)word[i]))
            return false;
    }
    return !*name;
}

static int find_name(names *choices, int count, const char *word, size_t length)
{
    for (int choice = 0; choice < count; choice++) {
        for (int i = 0; i < MAX_NAMES && choices[choice][i]; i++) {
            if (spells(choices[choice][i], word, length))
                return choice;
        }
    }
    return -1;
}

bool refuse_name(struct argument argument, const char *lead, names *choices, int count)
{
    char expected[LIST_BYTES];

    snprintf(expected, sizeof expected, "%s", lead);
    for (int choice = 0; choice < count; choice++)
        append_name(expected, choices[choice][0]);
    return refuse(argument, expected);
}

int parse_choice(struct argument argument, names *choices, int count)
{
    int choice = find_name(choices, count, argument.text, strlen(argument.text));

    if (choice < 0)
        refuse_name(argument, "one of these, or its number from 0:", choices, count);
    return choice;
}

bool parse_set(struct argument argument, names *choices, int count, unsigned all, unsigned *set)
{
    if (strcasecmp(argument.text, "all") == 0) {
        *set = all;
        return true;
    }
    *set = 0;
    for (const char *word = argument.text;; word++) {
        word += strspn(word, " ");
        size_t length = strcspn(word, ",");
        int choice = find_name(choices, count, word, length);
        if (choice < 0)
            return refuse_name(argument, "all, or a comma list of:", choices, count);
        *set |= 1U << choice;
        word += length;
        if (!*word)
            return true;
    }
}
