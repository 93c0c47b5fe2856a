/* Finds the collective, and fits the flags to it and to each other. */
#include "settle.h"
#include "nccl_programs.h"
#include "values.h"

#include <string.h>

enum {
    DEFAULT_BYTES = 32 << 20,
    LINK_TRIES = 3,
    CHECK_SECONDS = 60
};

/* A transfer this long hides its answer's delay, yet allows hundreds of rounds on a slow network. */
static const double transfer_seconds = 0.05;

/* nccl-tests' programs have names such as all_reduce_perf. */
static size_t name_length(const char *word)
{
    const char *last = strrchr(word, '_');
    return last && strcmp(last, "_perf") == 0 ? (size_t)(last - word) : strlen(word);
}

static bool parse_collective(char **words, struct options *options)
{
    char known[LIST_BYTES] = "";

    for (const struct collective *collective = collectives; collective->name; collective++) {
        append_name(known, collective->name);
        if (words[0] && spells(collective->name, words[0], name_length(words[0])))
            options->collective = collective;
    }
    if (!words[0])
        return complain("name a collective (see --help):%s; or links, or check", known);
    options->checks_all = spells("check", words[0], strlen(words[0]));
    if (!options->collective && !options->checks_all && !spells("links", words[0], strlen(words[0])))
        return complain("unknown collective '%s'; expected one of:%s; or links, or check", words[0], known);
    return !words[1] ||
           complain("unexpected '%s'; give one collective, and a flag before each value", words[1]);
}

/* A bound that was not given yields to one that was. */
static bool settle_sizes(struct options *options, const bool *given)
{
    if (!given['b'])
        options->min_bytes =
            given['e'] && options->max_bytes < DEFAULT_BYTES ? options->max_bytes : DEFAULT_BYTES;
    if (!given['e'])
        options->max_bytes = options->min_bytes > DEFAULT_BYTES ? options->min_bytes : DEFAULT_BYTES;
    if (options->min_bytes > options->max_bytes)
        return complain("-b (%zu bytes) is above -e (%zu bytes); swap them", options->min_bytes,
                        options->max_bytes);
    if (options->traffic.matrix && options->min_bytes != options->max_bytes)
        return complain("a traffic matrix has one size; give -b and -e the same value");
    if (options->collective->input.extent == NO_SHARES)
        options->min_bytes = options->max_bytes = 0;
    /* With no step, nccl-tests repeats the first size for ever, which soak tests rely on. */
    return options->step_bytes > 0 || options->step_factor > 1 || options->program ||
           complain("-i (--stepbytes) got 0; expected a step of at least 1 byte");
}

/* Drops the choices that the collective has no use for, so that each line is run once. */
static bool settle_types_and_ops(struct options *options)
{
    if (options->collective->input.extent == NO_SHARES)
        options->types = 1U << XYLEM_UINT8;
    if (!options->collective->reduces && !(options->program && options->program->shows_ops && options->ops))
        options->ops = 1U << XYLEM_SUM;
    if (!options->ops)
        return refuse_name((struct argument){.flag = 'o', .name = "op", .text = "mulsum"},
                           "another operator, since xylem has no premultiplied sum:", op_names, OP_COUNT);
    for (int type = 0; type < TYPE_COUNT; type++) {
        for (int op = 0; op < OP_COUNT; op++) {
            if ((options->types >> type & 1) && (options->ops >> op & 1) &&
                op_applies((xylem_op)op, (xylem_type)type))
                return true;
        }
    }
    return complain("bitwise operators need an integer type; add -d int32, for example");
}

static bool check_absent(const bool *given, const char *flags, const char *command)
{
    for (const char *flag = flags; *flag; flag++) {
        if (given[(unsigned char)*flag])
            return complain("-%c does not apply to %s", *flag, command);
    }
    return true;
}

static bool settle_links(struct options *options, const bool *given)
{
    if (!check_absent(given, "bifwcmNdoraAzuCSMIK", "links, which takes -e, -n, -R, -T and -J"))
        return false;
    if (options->memory == MEMORY_CUDA)
        return complain("-R cuda does not apply to links, which carry host memory; time sendrecv instead");
    if (!given['e'])
        options->max_bytes = DEFAULT_BYTES;
    if (!given['n'])
        options->iterations = LINK_TRIES;
    options->transfer_seconds = transfer_seconds;
    return options->max_bytes > 0 || complain("-e (--maxbytes) got '0'; expected at least 1 byte for links");
}

static bool settle_check(struct options *options, const bool *given)
{
    if (!check_absent(given, "beifnwcmNdoraARzuCSMIK", "check, which takes --seconds, -T and -J"))
        return false;
    if (!options->seconds)
        options->seconds = CHECK_SECONDS;
    options->iterations = LINK_TRIES;
    options->transfer_seconds = transfer_seconds;
    return true;
}

static bool settle_columns(const struct options *options)
{
    if (options->algorithms && options->program)
        return complain(
            "the table of nccl-tests has no columns for -A; set XYLEM_ALGORITHM, or run xylem-perf");
    if (options->algorithms && (options->laps || options->cpu_time))
        return complain("the table of -A has no columns for -I or -C; set XYLEM_ALGORITHM instead");
    if (options->laps && options->skipped_laps >= options->iterations)
        return complain("-K (%d) skips all %d iterations; lower it, or raise -n", options->skipped_laps,
                        options->iterations);
    return true;
}

static bool settle_program(struct options *options, char **words)
{
    options->collective = program_collective(options->program);
    if (words[0])
        return complain("unexpected '%s'; give a flag before each value", words[0]);
    if (options->memory == MEMORY_CUDA)
        return complain(
            "-R is 0, 1 or 2 in nccl-tests; for CUDA memory, run `xylem-perf COLLECTIVE -R cuda`");
    if (!has_root(options->collective))
        options->root = 0;
    return read_nccl_variables(options);
}

bool settle_options(struct options *options, char **words, const bool *given)
{
    if (!(options->program ? settle_program(options, words) : parse_collective(words, options)))
        return false;
    if (options->checks_all)
        return settle_check(options, given);
    if (options->seconds)
        return complain("--seconds applies only to check; bound this run with -e and -n");
    if (!options->collective)
        return settle_links(options, given);
    return settle_sizes(options, given) && settle_types_and_ops(options) && settle_columns(options);
}
