/* Packs, merges and reads rosters.
 *
 * Packed, a roster is its columns and then its rows. A column is a count, and then each value after its
 * length. A row is a rank, an index for each column, and the rank's own bytes. All numbers have 32 bits. */
#include "control/roster.h"

#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

static size_t row_bytes(size_t column_count, size_t own_bytes)
{
    return (1 + column_count) * sizeof(uint32_t) + own_bytes;
}

static uint32_t number_at(const uint8_t *place, size_t index)
{
    uint32_t number;
    memcpy(&number, place + index * sizeof number, sizeof number);
    return number;
}

static bool add_number(struct bytes *out, size_t number)
{
    return bytes_append(out, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static bool add_value(struct bytes *out, struct roster_value value)
{
    return add_number(out, value.bytes) && bytes_append(out, value.data, value.bytes);
}

static xylem_status fail_malformed(void)
{
    return fail(XYLEM_ERR_TRANSPORT, "start-up: a rank sent a malformed table");
}

size_t roster_most_bytes(const struct roster_row *shape, int ranks)
{
    size_t bytes = row_bytes(shape->column_count, shape->own_bytes);
    for (size_t i = 0; i < shape->column_count; i++)
        bytes += 2 * sizeof(uint32_t) + shape->values[i].bytes;
    return bytes * (size_t)ranks;
}

xylem_status roster_pack_row(int rank, const struct roster_row *row, struct bytes *out)
{
    bool packed = true;
    for (size_t i = 0; i < row->column_count; i++) {
        struct roster_value value = row->values[i];
        value.bytes = length_before_final_zeros(value.data, value.bytes);
        packed = packed && add_number(out, 1) && add_value(out, value);
    }
    packed = packed && add_number(out, (size_t)rank);
    for (size_t i = 0; i < row->column_count; i++)
        packed = packed && add_number(out, 0);
    return packed && bytes_append(out, row->own, row->own_bytes) ? XYLEM_OK
                                                                 : fail_no_memory("the rendezvous");
}

/* Moves `next` past the column. */
static xylem_status unpack_column(struct roster_column *column, size_t longest, const uint8_t **next,
                                  const uint8_t *end)
{
    const size_t word = sizeof(uint32_t);
    if ((size_t)(end - *next) < word || number_at(*next, 0) == 0 ||
        number_at(*next, 0) > (size_t)(end - *next) / word)
        return fail_malformed();
    column->count = number_at(*next, 0);
    *next += word;
    if (!(column->values = calloc(column->count, sizeof *column->values)))
        return fail_no_memory("the rendezvous");
    for (uint32_t i = 0; i < column->count; i++) {
        size_t left = (size_t)(end - *next);
        if (left < word || number_at(*next, 0) > smaller(longest, left - word))
            return fail_malformed();
        column->values[i] = (struct roster_value){*next + word, number_at(*next, 0)};
        *next += word + column->values[i].bytes;
    }
    return XYLEM_OK;
}

xylem_status roster_unpack(struct roster *roster, const struct roster_row *shape)
{
    size_t stride = row_bytes(shape->column_count, shape->own_bytes);
    if (roster->packed.count < stride)
        return fail_malformed();
    const uint8_t *next = roster->packed.data, *end = next + roster->packed.count;
    roster->own_bytes = shape->own_bytes;
    roster->column_count = shape->column_count;
    for (size_t i = 0; i < shape->column_count; i++)
        TRY(unpack_column(&roster->columns[i], shape->values[i].bytes, &next, end));
    roster->rows = next;
    roster->row_count = (size_t)(end - next) / stride;
    for (const uint8_t *row = next; row < next + roster->row_count * stride; row += stride)
        for (size_t i = 0; i < shape->column_count; i++)
            if (number_at(row, 1 + i) >= roster->columns[i].count)
                return fail_malformed();
    return (size_t)(end - next) % stride ? fail_malformed() : XYLEM_OK;
}

/* A value of one of the parts, and where its index in the merged column is to be left. */
struct candidate {
    struct roster_value value;
    uint32_t *index;
};

static int by_value(const void *a, const void *b)
{
    struct roster_value left = ((const struct candidate *)a)->value,
                        right = ((const struct candidate *)b)->value;
    return left.bytes == right.bytes  ? memcmp(left.data, right.data, left.bytes)
           : left.bytes < right.bytes ? -1
                                      : 1;
}

/* `indices` gets the new index of each value of each part, part after part. The caller frees it. */
static bool merge_column(const struct roster *parts, size_t count, size_t column, uint32_t **indices,
                         struct bytes *out)
{
    size_t total = 0, start = out->count;
    for (size_t part = 0; part < count; part++)
        total += parts[part].columns[column].count;
    struct candidate *candidates = calloc(larger(total, 1), sizeof *candidates);
    *indices = calloc(larger(total, 1), sizeof **indices);
    bool merged = candidates && *indices && add_number(out, 0);
    for (size_t part = 0, at = 0; merged && part < count; part++)
        for (uint32_t i = 0; i < parts[part].columns[column].count; i++, at++)
            candidates[at] = (struct candidate){parts[part].columns[column].values[i], *indices + at};
    if (merged)
        qsort(candidates, total, sizeof *candidates, by_value);
    uint32_t distinct = 0;
    for (size_t at = 0; merged && at < total; at++) {
        if (at == 0 || by_value(&candidates[at - 1], &candidates[at]) != 0) {
            merged = add_value(out, candidates[at].value);
            distinct++;
        }
        *candidates[at].index = distinct - 1;
    }
    if (merged)
        memcpy(out->data + start, &distinct, sizeof distinct);
    free(candidates);
    return merged;
}

static bool add_rows(const struct roster *part, uint32_t *const indices[MAX_COLUMNS], size_t columns,
                     struct bytes *out)
{
    size_t stride = row_bytes(part->column_count, part->own_bytes), start = out->count;
    if (!bytes_append(out, part->rows, part->row_count * stride))
        return false;
    for (uint8_t *row = out->data + start; row < out->data + out->count; row += stride)
        for (size_t i = 0; i < columns; i++)
            memcpy(row + (1 + i) * sizeof(uint32_t), &indices[i][number_at(row, 1 + i)], sizeof(uint32_t));
    return true;
}

xylem_status roster_merge(const struct roster *parts, size_t count, struct bytes *out)
{
    uint32_t *indices[MAX_COLUMNS] = {0}, *of_part[MAX_COLUMNS] = {0};
    size_t columns = parts->column_count;
    bool merged = true;
    for (size_t i = 0; merged && i < columns; i++) {
        merged = merge_column(parts, count, i, &indices[i], out);
        of_part[i] = indices[i];
    }
    for (size_t part = 0; merged && part < count; part++) {
        merged = add_rows(&parts[part], of_part, columns, out);
        for (size_t i = 0; i < columns; i++)
            of_part[i] += parts[part].columns[i].count;
    }
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        free(indices[i]);
    return merged ? XYLEM_OK : fail_no_memory("the rendezvous");
}

static const uint8_t *row_at(const struct roster *roster, size_t row)
{
    return roster->rows + row * row_bytes(roster->column_count, roster->own_bytes);
}

xylem_status roster_index_by_rank(struct roster *roster, int ranks)
{
    if (roster->row_count != (size_t)ranks)
        return fail_malformed();
    if (!(roster->row_of_rank = malloc((size_t)ranks * sizeof *roster->row_of_rank)))
        return fail_no_memory("the rendezvous");
    memset(roster->row_of_rank, 0xff, (size_t)ranks * sizeof *roster->row_of_rank);
    for (uint32_t row = 0; row < roster->row_count; row++) {
        uint32_t rank = number_at(row_at(roster, row), 0);
        if (rank >= (uint32_t)ranks || roster->row_of_rank[rank] != UINT32_MAX)
            return fail_malformed();
        roster->row_of_rank[rank] = row;
    }
    return XYLEM_OK;
}

void roster_read_own(const struct roster *roster, int rank, void *own)
{
    memcpy(own, row_at(roster, roster->row_of_rank[rank]) + row_bytes(roster->column_count, 0),
           roster->own_bytes);
}

uint32_t roster_value_of(const struct roster *roster, int rank, size_t column)
{
    return number_at(row_at(roster, roster->row_of_rank[rank]), 1 + column);
}

void roster_read_value(const struct roster *roster, size_t column, uint32_t value, void *out, size_t bytes)
{
    struct roster_value stored = roster->columns[column].values[value];
    memcpy(out, stored.data, stored.bytes);
    memset((uint8_t *)out + stored.bytes, 0, bytes - stored.bytes);
}

void roster_read_cell(const struct roster *roster, int rank, size_t column, void *out, size_t bytes)
{
    roster_read_value(roster, column, roster_value_of(roster, rank, column), out, bytes);
}

void roster_free(struct roster *roster)
{
    bytes_free(&roster->packed);
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        free(roster->columns[i].values);
    free(roster->row_of_rank);
    *roster = (struct roster){0};
}
