/* Tells slow links from noise. */
#include "tuning/grades.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* Partners come from a block of neighbours, which are the likeliest to share a switch. */
    BLOCK = 8
};

/* A link at half the rate still shows. */
static const double least_slowness = 1.75;
/* A rank may wait about this long for a processor. */
static const double least_delay_seconds = 2e-3;
/* On a busy host it may wait nearly this long, in each of the two rounds that are all that some links get. */
static const double sure_delay_seconds = 10e-3;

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

void times_add(struct times *times, double seconds)
{
    times->seconds[times->count++] = seconds;
    qsort(times->seconds, (size_t)times->count, sizeof seconds, ascending);
}

static double lower_quartile(const struct times *links, int count, bool of_medians, double *spare)
{
    size_t timed = 0;
    for (const struct times *link = links; link < links + count; link++)
        if (link->count)
            spare[timed++] = link->seconds[of_medians ? (link->count - 1) / 2 : 0];
    qsort(spare, timed, sizeof *spare, ascending);
    return timed ? spare[(timed - 1) / 4] : 0;
}

struct standard grade_standard(const struct times *links, int count, double *spare)
{
    return (struct standard){lower_quartile(links, count, false, spare),
                             lower_quartile(links, count, true, spare)};
}

static bool lags(double seconds, double ordinary)
{
    return seconds >= fmax(least_slowness * ordinary, ordinary + least_delay_seconds);
}

bool grade_is_suspect(double seconds, struct standard standard)
{
    return lags(seconds, standard.best);
}

bool grade_is_doubtful(double seconds, struct standard standard)
{
    return grade_is_suspect(seconds, standard) &&
           (!lags(seconds, standard.median) || seconds < standard.best + sure_delay_seconds);
}

double grade_slowness(double seconds, struct standard standard)
{
    return lags(seconds, standard.median) ? round(2 * seconds / standard.best) / 2 : 1;
}
