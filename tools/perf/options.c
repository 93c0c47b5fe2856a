/* Parses the flags of nccl-tests, and refuses a bad one with its remedy. */
#include "options.h"
#include "../common/abbreviation.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MIB = 1 << 20,
    DEFAULT_BYTES = 32 * MIB,
    LINK_TRIES = 3,
    LIST_BYTES = 256
};

#define NOT_GIVEN SIZE_MAX
#define LARGEST_SIZE 0x1p52 /* sizes pass through a double, which is exact up to here */

names memory_names[MEMORY_KINDS] = {
    {"malloc", "0", "plain"},
    {"register", "1", "registered", "xylem_mem_register"},
    {"alloc", "2", "allocated", "xylem_mem_alloc"},
};

names algorithm_choices[ALGORITHMS] = {
    {"auto"},
    {"naive"},
    {"ring"},
    {"tree"},
    {"double-tree"},
    {"recursive-doubling"},
    {"halving-doubling"},
    {"direct"},
    {"hierarchical"},
};

names average_names[AVERAGE_KINDS] = {{"rank0", "0"}, {"mean", "1", "avg"}, {"min", "2"}, {"max", "3"}};

static const char short_flags[] = ":b:e:i:f:n:w:c:m:N:d:o:r:a:R:T:J:A:g:t:hV";

static const struct option long_flags[] = {
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"stepbytes", required_argument, NULL, 'i'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"iters", required_argument, NULL, 'n'},
    {"warmup_iters", required_argument, NULL, 'w'},
    {"warmup-iters", required_argument, NULL, 'w'},
    {"check", required_argument, NULL, 'c'},
    {"agg_iters", required_argument, NULL, 'm'},
    {"agg-iters", required_argument, NULL, 'm'},
    {"run_cycles", required_argument, NULL, 'N'},
    {"run-cycles", required_argument, NULL, 'N'},
    {"datatype", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"average", required_argument, NULL, 'a'},
    {"local_register", required_argument, NULL, 'R'},
    {"local-register", required_argument, NULL, 'R'},
    {"timeout", required_argument, NULL, 'T'},
    {"output_file", required_argument, NULL, 'J'},
    {"output-file", required_argument, NULL, 'J'},
    {"algorithms", required_argument, NULL, 'A'},
    {"ngpus", required_argument, NULL, 'g'},
    {"nthreads", required_argument, NULL, 't'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {NULL, 0, NULL, 0},
};

/* A flag and its value, as typed. */
struct argument {
    int flag;
    const char *text;
};

static bool refuse(struct argument argument, const char *expected)
{
    const struct option *option = long_flags;

    while (option->val != argument.flag)
        option++;
    return complain("-%c (--%s) got '%s'; expected %s", argument.flag, option->name, argument.text, expected);
}

static bool parse_size(struct argument argument, size_t *bytes)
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
    if (!has_number || (*unit && strcasecmp(unit, "b") != 0) || value < 0 || value != floor(value))
        return refuse(argument, "a size such as 4096, 64K, 1.5M or 1GiB");
    if (value > LARGEST_SIZE)
        return refuse(argument, "a size that fits in memory");
    *bytes = (size_t)value;
    return true;
}

static bool parse_count(struct argument argument, int least, int *count)
{
    char *end, expected[LIST_BYTES];
    long long value = strtoll(argument.text, &end, 10);

    if (end == argument.text || *end || value < least || value > INT_MAX) {
        snprintf(expected, sizeof expected, "a whole number from %d to %d", least, INT_MAX);
        return refuse(argument, expected);
    }
    *count = (int)value;
    return true;
}

static void append_name(char list[LIST_BYTES], const char *name)
{
    size_t used = strlen(list);
    snprintf(list + used, LIST_BYTES - used, " %s", name);
}

/* all_reduce, all-reduce and AllReduce all spell allreduce. */
static bool spells(const char *name, const char *word, size_t length)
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

static bool refuse_name(struct argument argument, const char *lead, names *choices, int count)
{
    char expected[LIST_BYTES];

    snprintf(expected, sizeof expected, "%s", lead);
    for (int choice = 0; choice < count; choice++)
        append_name(expected, choices[choice][0]);
    return refuse(argument, expected);
}

/* Gives -1 once it has complained. */
static int parse_choice(struct argument argument, names *choices, int count)
{
    int choice = find_name(choices, count, argument.text, strlen(argument.text));

    if (choice < 0)
        refuse_name(argument, "one of these, or its number from 0:", choices, count);
    return choice;
}

static bool parse_set(struct argument argument, names *choices, int count, unsigned *set)
{
    if (strcasecmp(argument.text, "all") == 0) {
        *set = (1U << count) - 1;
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

static bool parse_argument(struct argument argument, struct options *options)
{
    int choice;

    switch (argument.flag) {
    case 'b':
        return parse_size(argument, &options->min_bytes);
    case 'e':
        return parse_size(argument, &options->max_bytes);
    case 'i':
        return parse_size(argument, &options->step_bytes) &&
               (options->step_bytes > 0 || refuse(argument, "a step of at least 1 byte"));
    case 'f':
        return parse_count(argument, 1, &options->step_factor);
    case 'n':
        return parse_count(argument, 1, &options->iterations);
    case 'w':
        return parse_count(argument, 0, &options->warmups);
    case 'c':
        return parse_count(argument, 0, &options->checks);
    case 'm':
        return parse_count(argument, 1, &options->aggregated);
    case 'N':
        return parse_count(argument, 0, &options->cycles);
    case 'd':
        return parse_set(argument, type_names, TYPE_COUNT, &options->types);
    case 'o':
        return parse_set(argument, op_names, OP_COUNT, &options->ops);
    case 'A':
        return parse_set(argument, algorithm_choices, ALGORITHMS, &options->algorithms);
    case 'r':
        options->root = ALL_RANKS;
        return strcasecmp(argument.text, "all") == 0 || parse_count(argument, ALL_RANKS, &options->root);
    case 'a':
        choice = parse_choice(argument, average_names, AVERAGE_KINDS);
        options->average = (enum average)choice;
        return choice >= 0;
    case 'R':
        choice = parse_choice(argument, memory_names, MEMORY_KINDS);
        options->memory = (enum memory_kind)choice;
        return choice >= 0;
    case 'T':
        options->timeout = argument.text;
        return true;
    case 'J':
        options->json_path = argument.text;
        return true;
    default: /* -g and -t */
        return strcmp(argument.text, "1") == 0 ||
               refuse(argument, "1, since a process is one rank; for more, use `xylem-run -n N`");
    }
}

/* nccl-tests' programs have names such as all_reduce_perf. */
static size_t name_length(const char *word)
{
    const char *last = strrchr(word, '_');
    return last && strcmp(last, "_perf") == 0 ? (size_t)(last - word) : strlen(word);
}

static bool parse_collective(int count, char **words, struct options *options)
{
    char known[LIST_BYTES] = "";

    for (const struct collective *collective = collectives; collective->name; collective++) {
        append_name(known, collective->name);
        if (count > 0 && spells(collective->name, words[0], name_length(words[0])))
            options->collective = collective;
    }
    if (count == 0)
        return complain("name a collective (see --help):%s; or links", known);
    if (!options->collective && !spells("links", words[0], strlen(words[0])))
        return complain("unknown collective '%s'; expected one of:%s; or links", words[0], known);
    return count == 1 ||
           complain("unexpected '%s'; give one collective, and a flag before each value", words[1]);
}

/* A bound that was not given yields to one that was. */
static bool settle_sizes(struct options *options)
{
    if (options->min_bytes == NOT_GIVEN)
        options->min_bytes = options->max_bytes < DEFAULT_BYTES ? options->max_bytes : DEFAULT_BYTES;
    if (options->max_bytes == NOT_GIVEN)
        options->max_bytes = options->min_bytes > DEFAULT_BYTES ? options->min_bytes : DEFAULT_BYTES;
    if (options->min_bytes > options->max_bytes)
        return complain("-b (%zu bytes) is above -e (%zu bytes); swap them", options->min_bytes,
                        options->max_bytes);
    if (options->collective->input.extent == NO_SHARES)
        options->min_bytes = options->max_bytes = 0;
    return true;
}

/* Drops the choices that the collective has no use for, so that each line is run once. */
static bool settle_types_and_ops(struct options *options)
{
    if (options->collective->input.extent == NO_SHARES)
        options->types = 1U << XYLEM_UINT8;
    if (!options->collective->reduces)
        options->ops = 1U << XYLEM_SUM;
    for (int type = 0; type < TYPE_COUNT; type++) {
        for (int op = 0; op < OP_COUNT; op++) {
            if ((options->types >> type & 1) && (options->ops >> op & 1) &&
                op_applies((xylem_op)op, (xylem_type)type))
                return true;
        }
    }
    return complain("bitwise operators need an integer type; add -d int32, for example");
}

static bool settle_links(struct options *options, const bool given[UCHAR_MAX + 1])
{
    for (const char *flag = "bifwcmNdoraA"; *flag; flag++) {
        if (given[(unsigned char)*flag])
            return complain("-%c does not apply to links, which takes -e, -n, -R, -T and -J", *flag);
    }
    if (!given['e'])
        options->max_bytes = DEFAULT_BYTES;
    if (!given['n'])
        options->iterations = LINK_TRIES;
    return options->max_bytes > 0 || refuse((struct argument){'e', "0"}, "at least 1 byte for links");
}

static bool refuse_flag(int outcome, const char *word)
{
    if (outcome == ':')
        return complain("%s needs a value; see --help", word);
    if (optopt && !strchr(short_flags + 1, optopt))
        return complain("unknown option '-%c'; see --help", optopt);
    return complain("unknown option '%s'; see --help", word);
}

enum parse_outcome parse_options(int argc, char **argv, struct options *options)
{
    *options = (struct options){
        .min_bytes = NOT_GIVEN,
        .max_bytes = NOT_GIVEN,
        .step_bytes = MIB,
        .step_factor = 1,
        .iterations = 20,
        .warmups = 5,
        .checks = 1,
        .aggregated = 1,
        .cycles = 1,
        .types = 1U << XYLEM_FLOAT32,
        .ops = 1U << XYLEM_SUM,
        .average = AVERAGE_MEAN,
        .memory = MEMORY_ALLOCATED,
    };
    bool given[UCHAR_MAX + 1] = {false};
    for (int flag, found = -1; (flag = getopt_long(argc, argv, short_flags, long_flags, &found)) != -1;
         found = -1) {
        const char *start = abbreviation(argv, long_flags, found);
        if (start) {
            complain(ABBREVIATION_REFUSAL, start, long_flags[found].name);
            return PARSE_REFUSED;
        }
        if (flag == 'h') {
            print_usage(stdout);
            return PARSE_ANSWERED;
        }
        if (flag == 'V') {
            printf("xylem-perf %s\n", xylem_version());
            return PARSE_ANSWERED;
        }
        bool known = flag != ':' && flag != '?';
        if (!(known ? parse_argument((struct argument){flag, optarg}, options)
                    : refuse_flag(flag, argv[optind - 1])))
            return PARSE_REFUSED;
        given[flag] = true;
    }
    bool valid = parse_collective(argc - optind, argv + optind, options) &&
                 (options->collective ? settle_sizes(options) && settle_types_and_ops(options)
                                      : settle_links(options, given));
    return valid ? PARSE_RUN : PARSE_REFUSED;
}
