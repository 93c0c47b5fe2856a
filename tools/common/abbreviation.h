/* getopt takes any unique start of a long option, so each new option could break somebody's script. */
#ifndef XYLEM_ABBREVIATION_H
#define XYLEM_ABBREVIATION_H

#include <getopt.h>
#include <string.h>

#define ABBREVIATION_REFUSAL "unknown option '%s'; did you mean --%s?"

/* The word that getopt has just read, if it was only the start of an option's name. `found` is getopt's
 * index, which the caller sets to -1 before each call. */
static inline const char *abbreviation(char *const *argv, const struct option *options, int found)
{
    if (found < 0)
        return NULL;
    const char *word = argv[optind - (optarg == argv[optind - 1] ? 2 : 1)];
    return strcspn(word + strspn(word, "-"), "=") < strlen(options[found].name) ? word : NULL;
}

#endif
