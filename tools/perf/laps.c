/* Gathers the iterations' times on rank 0, and finds how they vary. */
#include "laps.h"

#include <math.h>
#include <stdlib.h>

bool laps_open(const struct bench *bench, struct laps *laps)
{
    size_t count = (size_t)bench->options->iterations;

    if (!bench->options->laps)
        return true;
    laps->own = calloc(count, sizeof *laps->own);
    if (bench->rank == 0) {
        laps->all = calloc(count * (size_t)bench->ranks, sizeof *laps->all);
        laps->sorted = calloc(count, sizeof *laps->sorted);
    }
    return (laps->own && (bench->rank != 0 || (laps->all && laps->sorted))) ||
           complain("cannot keep the times of %zu iterations for -I; lower -n", count);
}

void laps_close(struct laps *laps)
{
    free(laps->own);
    free(laps->all);
    free(laps->sorted);
}

double lap_microseconds(const struct bench *bench, const struct laps *laps, int rank, int lap)
{
    int first = rank == ALL_RANKS ? 0 : rank, end = rank == ALL_RANKS ? bench->ranks : rank + 1;
    double slowest = 0;

    for (int each = first; each < end; each++)
        slowest =
            fmax(slowest, (double)laps->all[(size_t)each * (size_t)bench->options->iterations + (size_t)lap]);
    return slowest / 1000 / bench->options->aggregated;
}

static int compare_times(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return a < b ? -1 : a > b;
}

/* The least time that this percentage of the times do not exceed. */
static double percentile(const double *sorted, int count, int percent)
{
    return sorted[((int64_t)count * percent - 1) / 100];
}

static void summarize(const struct bench *bench, struct laps *laps)
{
    int skipped = bench->options->skipped_laps, count = bench->options->iterations - skipped;
    double *times = laps->sorted, sum = 0, squares = 0;

    for (int i = 0; i < count; i++) {
        times[i] = lap_microseconds(bench, laps, ALL_RANKS, skipped + i);
        sum += times[i];
    }
    qsort(times, (size_t)count, sizeof *times, compare_times);
    laps->least = times[0];
    laps->most = times[count - 1];
    laps->p50 = times[count / 2];
    laps->p95 = percentile(times, count, 95);
    laps->p99 = percentile(times, count, 99);
    laps->mean = sum / count;
    for (int i = 0; i < count; i++)
        squares += (times[i] - laps->mean) * (times[i] - laps->mean);
    laps->deviation = sqrt(squares / count);
    laps->variation = laps->mean > 0 ? 100 * laps->deviation / laps->mean : 0;
}

bool laps_gather(const struct bench *bench, struct laps *laps)
{
    size_t count = (size_t)bench->options->iterations;

    if (!laps->own)
        return true;
    if (!succeeded(bench, xylem_gather(bench->comm, laps->own, laps->all, count, XYLEM_UINT64, 0, NULL)))
        return false;
    if (laps->all)
        summarize(bench, laps);
    return true;
}
