/* Tells slow links from noise. */
#include "tuning/grades.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
    /* Partners come from a block of neighbours, which are the likeliest to share a switch. */
    BLOCK = 8
};

/* A link at half the rate still shows. */
static const double least_slowness = 1.75;
/* A rank may wait about this long for a processor. */
static const double least_delay_seconds = 2e-3;

int grade_partner(int index, int count, int round)
{
    int last_block = count < BLOCK ? 0 : count / BLOCK - 1;
    int block = index / BLOCK < last_block ? index / BLOCK : last_block;
    int first = block * BLOCK, size = block == last_block ? count - first : BLOCK;
    return first + (round + 1 + size - (index - first)) % size;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double grade_ordinary(double *seconds, int count)
{
    qsort(seconds, (size_t)count, sizeof *seconds, ascending);
    while (count > 1 && isinf(seconds[count - 1]))
        count--;
    return seconds[(count - 1) / 4];
}

double grade_slowness(double seconds, double ordinary)
{
    bool slow = isfinite(seconds) && seconds >= least_slowness * ordinary &&
                seconds >= ordinary + least_delay_seconds;
    return slow ? round(2 * seconds / ordinary) / 2 : 1;
}
