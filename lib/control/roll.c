/* Rolls and sets of ranks, and the form in which they travel. */
#include "control/roll.h"

#include "util/numbers.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A run travels as its mark. If it is longer than one rank, its length follows, seven bits to a byte. */
enum {
    HAS_LENGTH = ROLL_MARKS,
    END_OF_ROLL = 2 * ROLL_MARKS,
    DIGIT_BITS = 7,
    MORE_DIGITS = 1 << DIGIT_BITS,
    MOST_DIGITS = 3
};

unsigned roll_mark(const struct roll *roll, int rank)
{
    for (int low = 0, high = roll->count; low < high;) {
        int middle = (low + high) / 2;
        if (rank < roll->runs[middle].first)
            high = middle;
        else if (rank >= roll->runs[middle].end)
            low = middle + 1;
        else
            return roll->runs[middle].mark;
    }
    return 0;
}

int roll_count(const struct roll *roll, unsigned bits)
{
    int count = 0;
    roll_each(run, roll)
        count += run->mark & bits ? run->end - run->first : 0;
    return count;
}

bool roll_equals(const struct roll *roll, const struct roll *other)
{
    return roll->count == other->count &&
           (!roll->count || memcmp(roll->runs, other->runs, (size_t)roll->count * sizeof *roll->runs) == 0);
}

uint64_t roll_digest(const struct roll *roll)
{
    return roll->count ? hash_bytes(HASH_START, roll->runs, (size_t)roll->count * sizeof *roll->runs) : 0;
}

void roll_swap(struct roll *roll, struct roll *other)
{
    struct roll kept = *roll;
    *roll = *other;
    *other = kept;
}

void roll_free(struct roll *roll)
{
    free(roll->runs);
    *roll = (struct roll){0};
}

bool roll_append(struct roll *roll, struct run run)
{
    if (!run.mark || run.first >= run.end)
        return true;
    struct run *last = roll->count ? &roll->runs[roll->count - 1] : NULL;
    if (last && last->end == run.first && last->mark == run.mark) {
        last->end = run.end;
        return true;
    }
    if (!roll->runs || roll->count == roll->capacity) {
        int capacity = 2 * roll->capacity + 4;
        struct run *runs = realloc(roll->runs, (size_t)capacity * sizeof *runs);
        if (!runs)
            return false;
        roll->runs = runs;
        roll->capacity = capacity;
    }
    roll->runs[roll->count++] = run;
    return true;
}

/* The ranks from `rank` on that have its mark. `index` only moves forward. */
static struct run stretch_from(const struct roll *roll, int *index, int rank)
{
    while (*index < roll->count && roll->runs[*index].end <= rank)
        ++*index;
    if (*index == roll->count)
        return (struct run){rank, INT_MAX, 0};
    struct run next = roll->runs[*index];
    return next.first > rank ? (struct run){rank, next.first, 0} : next;
}

bool roll_blend(struct roll *roll, const struct roll *other, unsigned (*blend)(unsigned own, unsigned other))
{
    struct roll result = {0};
    bool fits = true;
    for (int rank = 0, own_index = 0, other_index = 0; fits && rank < INT_MAX;) {
        struct run own = stretch_from(roll, &own_index, rank),
                   theirs = stretch_from(other, &other_index, rank);
        int end = own.end < theirs.end ? own.end : theirs.end;
        fits = roll_append(&result, (struct run){rank, end, blend(own.mark, theirs.mark)});
        rank = end;
    }
    if (fits)
        roll_swap(roll, &result);
    roll_free(&result);
    return fits;
}

static unsigned either(unsigned own, unsigned other)
{
    return own | other;
}

static unsigned own_alone(unsigned own, unsigned other)
{
    return own & ~other;
}

bool set_unite(struct roll *set, const struct roll *other)
{
    return !other->count || roll_equals(set, other) || roll_blend(set, other, either);
}

bool set_add(struct roll *set, int rank)
{
    struct run run = {rank, rank + 1, 1};
    if (!set->count || set->runs[set->count - 1].end <= rank)
        return roll_append(set, run);
    return set_has(set, rank) || set_unite(set, &(struct roll){&run, 1, 1});
}

bool set_remove(struct roll *set, int rank)
{
    return roll_blend(set, &(struct roll){&(struct run){rank, rank + 1, 1}, 1, 1}, own_alone);
}

/* The caller has reserved room for the run. */
static void write_run(unsigned mark, int length, struct bytes *out)
{
    if (length > 0)
        out->data[out->count++] = (uint8_t)(mark | (length > 1 ? HAS_LENGTH : 0));
    for (int rest = length > 1 ? length : 0; rest > 0; rest >>= DIGIT_BITS)
        out->data[out->count++] = (uint8_t)(rest % MORE_DIGITS | (rest >= MORE_DIGITS ? MORE_DIGITS : 0));
}

bool roll_write(const struct roll *roll, size_t most_bytes, struct bytes *out)
{
    const size_t gap_and_run = 2 * (1 + MOST_DIGITS);
    if (!bytes_reserve(out, out->count + (size_t)roll->count * gap_and_run + 1))
        return false;
    int rank = 0;
    roll_each(run, roll) {
        if (out->count + gap_and_run >= most_bytes)
            break;
        write_run(0, run->first - rank, out);
        write_run(run->mark, run->end - run->first, out);
        rank = run->end;
    }
    out->data[out->count++] = END_OF_ROLL;
    return true;
}

static size_t bitmap_bytes(int size)
{
    return ((size_t)size + CHAR_BIT - 1) / CHAR_BIT;
}

bool set_write(const struct roll *set, int size, struct bytes *out, bool *is_in_runs)
{
    size_t start = out->count;
    if (!roll_write(set, SIZE_MAX, out))
        return false;
    *is_in_runs = out->count - start < bitmap_bytes(size);
    if (*is_in_runs)
        return true;
    out->count = start + bitmap_bytes(size);
    memset(out->data + start, 0, bitmap_bytes(size));
    roll_each(run, set)
        for (int rank = run->first; rank < run->end; rank++)
            out->data[start + (size_t)rank / CHAR_BIT] |= (uint8_t)(1 << rank % CHAR_BIT);
    return true;
}

/* Zero if it is malformed. */
static int read_length(struct reader *reader)
{
    for (int digits = 0, length = 0; digits < MOST_DIGITS && reader->next < reader->end; digits++) {
        int digit = *reader->next++;
        length |= digit % MORE_DIGITS << digits * DIGIT_BITS;
        if (digit < MORE_DIGITS)
            return length;
    }
    return 0;
}

static bool keep_run(struct reader *reader, int size, struct roll *roll, struct run run)
{
    if (run.end > size)
        return false;
    reader->is_starved = !roll_append(roll, run);
    return !reader->is_starved;
}

bool roll_read(struct reader *reader, int size, struct roll *roll)
{
    for (int rank = 0; reader->next < reader->end;) {
        unsigned code = *reader->next++;
        if (code >= END_OF_ROLL)
            return code == END_OF_ROLL;
        int length = code & HAS_LENGTH ? read_length(reader) : 1;
        if (!length || !keep_run(reader, size, roll, (struct run){rank, rank + length, code % ROLL_MARKS}))
            return false;
        rank += length;
    }
    return false;
}

bool set_read(struct reader *reader, int size, bool is_in_runs, struct roll *set)
{
    if (is_in_runs)
        return roll_read(reader, size, set) && roll_count(set, ~1U) == 0;
    if ((size_t)(reader->end - reader->next) < bitmap_bytes(size))
        return false;
    for (int first = 0; first < size; first += CHAR_BIT)
        for (unsigned bits = *reader->next++; bits; bits &= bits - 1) {
            int rank = first + __builtin_ctz(bits);
            if (!keep_run(reader, size, set, (struct run){rank, rank + 1, 1}))
                return false;
        }
    return true;
}
