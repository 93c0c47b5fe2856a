/* Gives the shares of alltoallv_perf, by a formula or from a file. */
#include "options.h"
#include "util/numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char blanks[] = " \t\r\n";

size_t traffic_between(const struct traffic *traffic, int ranks, size_t total, int from, int to)
{
    size_t bytes = total;

    if (traffic->matrix) {
        bytes = traffic->matrix[(size_t)from * (size_t)traffic->dimension + (size_t)to];
    } else if (ranks > 1) {
        double distance = (to - from + ranks) % ranks, all_distances = ranks * (ranks - 1.0) / 2;
        double even = (double)total / ranks, weighted = distance * (double)total / all_distances;
        bytes = (size_t)((1 - traffic->spread) * even + traffic->spread * weighted);
    }
    return bytes - bytes % SHARE_GRAIN;
}

struct load traffic_load(const struct traffic *traffic, int ranks, size_t total, int rank)
{
    struct load load = {0};

    for (int peer = 0; peer < ranks; peer++) {
        load.sent += traffic_between(traffic, ranks, total, rank, peer);
        load.received += traffic_between(traffic, ranks, total, peer, rank);
    }
    return load;
}

size_t traffic_peak(const struct traffic *traffic, int ranks, size_t total)
{
    int distinct = traffic->matrix ? ranks : 1; /* the formula loads all ranks alike */
    size_t peak = 0;

    for (int rank = 0; rank < distinct; rank++) {
        struct load load = traffic_load(traffic, ranks, total, rank);
        peak = larger(peak, larger(load.sent, load.received));
    }
    return peak;
}

static int count_words(const char *line)
{
    int count = 0;

    for (line += strspn(line, blanks); *line; line += strspn(line, blanks)) {
        line += strcspn(line, blanks);
        count++;
    }
    return count;
}

static bool parse_row(const struct traffic *traffic, const char *line, size_t *row)
{
    if (count_words(line) != traffic->dimension)
        return false;
    for (int column = 0; column < traffic->dimension; column++) {
        char *end;
        double bytes = strtod(line, &end);
        /* Within this bound, the sum of a row or a column cannot overflow. */
        bool fits = bytes >= 0 && bytes * traffic->scale < (double)(SIZE_MAX / 2) / traffic->dimension;
        if (end == line || !strchr(blanks, *end) || !fits)
            return false;
        row[column] = (size_t)(bytes * traffic->scale);
        line = end;
    }
    return true;
}

/* The first row gives the dimension. */
static bool add_row(struct traffic *traffic, const char *line, int row, const char *path)
{
    if (row == 0) {
        traffic->dimension = count_words(line);
        traffic->matrix =
            calloc((size_t)traffic->dimension * (size_t)traffic->dimension, sizeof *traffic->matrix);
    }
    if (!traffic->matrix)
        return complain("out of memory for the traffic matrix '%s'", path);
    return row >= traffic->dimension ||
           parse_row(traffic, line, traffic->matrix + (size_t)row * (size_t)traffic->dimension) ||
           complain("row %d of the traffic matrix '%s' is not %d counts of bytes", row + 1, path,
                    traffic->dimension);
}

bool traffic_read_matrix(struct traffic *traffic, const char *path)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t room = 0;
    int rows = 0;
    bool ok = true;

    if (!file)
        return complain("cannot read the traffic matrix '%s': %s", path, strerror(errno));
    while (ok && getline(&line, &room, file) >= 0) {
        if (count_words(line) > 0)
            ok = add_row(traffic, line, rows++, path);
    }
    free(line);
    fclose(file);
    return ok && ((rows > 0 && rows == traffic->dimension) ||
                  complain("the traffic matrix '%s' has %d rows and %d columns; give each rank one of both",
                           path, rows, traffic->dimension));
}
