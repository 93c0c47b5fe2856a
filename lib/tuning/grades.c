/* Holds the rule for a slow host link, and the guards that keep noise at start-up from meeting it. */
#include "tuning/grades.h"

#include <math.h>
#include <stdlib.h>

/* The commonest fault is a port that trained at half its rate, and that must still show through noise. */
static const double least_slowness = 1.75;

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double grade_nth_smallest(double *values, int count, int n)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[n];
}

/* Neither a few quick hosts nor many slow ones move the lower quartile. */
double grade_ordinary(double *seconds, int count)
{
    return count ? grade_nth_smallest(seconds, count, (count - 1) / 4) : 0;
}

bool grade_is_slow(double seconds, double ordinary)
{
    return seconds >= least_slowness * ordinary;
}

enum {
    /* Partners come from a block of neighbours, which are the likeliest to share a switch. */
    BLOCK = 8
};

/* A rank may wait about this long for a processor, so a shorter lag cannot be measured. */
static const double least_delay_seconds = 2e-3;
/* On a busy host a rank may wait nearly this long. Some host links are timed in only two rounds, and that can
 * happen in both. */
static const double sure_delay_seconds = 10e-3;

int grade_partner(int index, int count, int round)
{
    int last_block = count < BLOCK ? 0 : count / BLOCK - 1;
    int block = index / BLOCK < last_block ? index / BLOCK : last_block;
    int first = block * BLOCK, size = block == last_block ? count - first : BLOCK;
    return first + (round + 1 + size - (index - first)) % size;
}

void times_add(struct times *times, double seconds)
{
    times->seconds[times->count++] = seconds;
    qsort(times->seconds, (size_t)times->count, sizeof seconds, ascending);
}

static double ordinary_time(const struct times *host_links, int count, bool of_medians, double *spare)
{
    int timed = 0;
    for (const struct times *times = host_links; times < host_links + count; times++)
        if (times->count)
            spare[timed++] = times->seconds[of_medians ? (times->count - 1) / 2 : 0];
    return grade_ordinary(spare, timed);
}

struct standard grade_standard(const struct times *host_links, int count, double *spare)
{
    return (struct standard){ordinary_time(host_links, count, false, spare),
                             ordinary_time(host_links, count, true, spare)};
}

static bool is_measurably_slow(double seconds, double ordinary)
{
    return grade_is_slow(seconds, ordinary) && seconds >= ordinary + least_delay_seconds;
}

bool grade_is_suspect(double seconds, struct standard standard)
{
    return is_measurably_slow(seconds, standard.best);
}

bool grade_is_doubtful(double seconds, struct standard standard)
{
    return grade_is_suspect(seconds, standard) &&
           (!is_measurably_slow(seconds, standard.median) || seconds < standard.best + sure_delay_seconds);
}

double grade_slowness(double seconds, struct standard standard)
{
    return is_measurably_slow(seconds, standard.median) ? round(2 * seconds / standard.best) / 2 : 1;
}
