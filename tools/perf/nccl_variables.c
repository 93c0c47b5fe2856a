/* Reads the environment variables that steer nccl-tests. */
#include "nccl_programs.h"
#include "util/numbers.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const double passing_part = 0.9; /* of NCCL_TESTS_MIN_BW */

/* Null also if it is empty, which is how a script passes on a variable that it was not given. */
static const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static bool read_operand(const char *text, int base, int *operand)
{
    char *end;

    text += strspn(text, " \t");
    if (base == 0 && strncasecmp(text, "0b", 2) == 0) {
        text += 2;
        base = 2;
    }
    long long value = strtoll(text, &end, base);
    *operand = (int)(value & INT_MAX); /* a rank has no higher bits */
    return end != text && !end[strspn(end, " \t")] && value >= 0 && value <= UINT_MAX;
}

static bool parse_split(const char *text, struct split *split)
{
    static const struct {
        const char *word;
        char sign;
    } operations[] = {{"AND", '&'}, {"OR", '|'}, {"MOD", '%'}, {"DIV", '/'}};

    for (size_t i = 0; i < LENGTH_OF(operations); i++) {
        size_t length = *text == operations[i].sign ? 1 : strlen(operations[i].word);
        if (length > 1 && strncasecmp(text, operations[i].word, length) != 0)
            continue;
        split->operation = operations[i].sign;
        return read_operand(text + length, 0, &split->operand) &&
               (split->operand > 0 || strchr("&|", split->operation));
    }
    return false;
}

static bool read_split(struct split *split)
{
    const char *mask = variable("NCCL_TESTS_SPLIT_MASK"), *text = variable("NCCL_TESTS_SPLIT");

    if (mask) {
        split->operation = '&';
        return read_operand(mask, 16, &split->operand) ||
               complain("NCCL_TESTS_SPLIT_MASK is '%s'; expected a hexadecimal mask such as 0x7", mask);
    }
    return !text || parse_split(text, split) ||
           complain("NCCL_TESTS_SPLIT is '%s'; expected AND or OR and a mask, or MOD or DIV and a divisor",
                    text);
}

static bool read_number(const char *name, double *number)
{
    const char *text = variable(name);
    char *end;

    if (!text)
        return true;
    *number = strtod(text, &end);
    return (!*end && isfinite(*number)) || complain("%s is '%s'; expected a number", name, text);
}

static bool read_traffic(struct traffic *traffic)
{
    const char *path = variable("NCCL_TESTS_ALLTOALLV_MATRIX_FILE");
    double spread = 1, scale = 1, summary = 0;

    if (!read_number("NCCL_TESTS_ALLTOALLV_SPREAD", &spread) ||
        !read_number("NCCL_TESTS_ALLTOALLV_MATRIX_SCALE", &scale) ||
        !read_number("NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY", &summary))
        return false;
    *traffic = (struct traffic){
        .spread = fmin(fmax(spread, 0), 1), .scale = fmax(scale, 0), .summarized = summary != 0};
    return !path || traffic_read_matrix(traffic, path);
}

bool read_nccl_variables(struct options *options)
{
    return read_split(&options->split) && read_number("NCCL_TESTS_MIN_BW", &options->expected_busbw) &&
           (!options->collective->by_traffic || read_traffic(&options->traffic));
}

bool is_too_slow(const struct options *options, double mean_busbw)
{
    return mean_busbw < passing_part * options->expected_busbw;
}
