/* A table with a row for each rank, which grows on its way up the start-up tree.
 *
 * Most of what ranks tell each other is the same for a whole host, or for the whole job. So a row holds only
 * indices into columns, and each column holds each of its values once, without the zeros at its end. A
 * setting that all ranks agree on is thus reduced to one value on the way, and a host's name travels once. */
#ifndef XYLEM_ROSTER_H
#define XYLEM_ROSTER_H

#include "util/bytes.h"
#include "util/error.h"

enum {
    MAX_COLUMNS = 4
};

/* One rank's row, which also gives the table its shape. */
struct roster_row {
    const void *own; /* what is this rank's alone, and so lies in the row itself */
    size_t own_bytes;
    size_t column_count;
    struct roster_value {
        const void *data;
        size_t bytes;
    } values[MAX_COLUMNS];
};

/* A table that has been checked, and can be read. Starts zeroed. */
struct roster {
    struct bytes packed;
    size_t own_bytes, column_count, row_count;
    struct roster_column {
        struct roster_value *values;
        uint32_t count;
    } columns[MAX_COLUMNS];
    const uint8_t *rows;
    uint32_t *row_of_rank; /* null until roster_index_by_rank */
};

/* The most that a table of that shape can take. */
size_t roster_most_bytes(const struct roster_row *shape, int ranks);

/* Both leave a packed table in `out`, which starts empty. */
xylem_status roster_pack_row(int rank, const struct roster_row *row, struct bytes *out);
xylem_status roster_merge(const struct roster *parts, size_t count, struct bytes *out);

/* Checks roster->packed against the shape, and makes it readable. */
xylem_status roster_unpack(struct roster *roster, const struct roster_row *shape);

/* Fails unless each of that many ranks has exactly one row. The calls below need it. */
xylem_status roster_index_by_rank(struct roster *roster, int ranks);

void roster_read_own(const struct roster *roster, int rank, void *own);
uint32_t roster_value_of(const struct roster *roster, int rank, size_t column);

/* `bytes` is the size that the shape gave the column. */
void roster_read_value(const struct roster *roster, size_t column, uint32_t value, void *out, size_t bytes);

/* Reads the value that one rank has in the column. */
void roster_read_cell(const struct roster *roster, int rank, size_t column, void *out, size_t bytes);

void roster_free(struct roster *roster);

#endif
