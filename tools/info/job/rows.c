/* Folds a snapshot's stalls into a few rows of stalls that are alike. */
#include "rows.h"

#include "../allocation.h"

#include <math.h>

/* What the stalls of one row share. Each is coarser than the one before. */
enum likeness {
    SAME_CALL_AND_PEER,
    SAME_CALL,
    SAME_BUT_FOR_NUMBERS, /* such as "recv from rank 7" in "stage 3" and "recv from rank 8" in "stage 4" */
    SAME_OPERATION,
    LIKENESS_COUNT
};

static size_t digits_at(const char *text)
{
    return strspn(text, "0123456789");
}

static int compare_but_for_numbers(const char *a, const char *b)
{
    for (;;) {
        bool numbers = digits_at(a) > 0 && digits_at(b) > 0;
        if (!numbers && (*a != *b || !*a))
            return (unsigned char)*a - (unsigned char)*b;
        a += numbers ? digits_at(a) : 1;
        b += numbers ? digits_at(b) : 1;
    }
}

static struct phrase first_word(const char *text)
{
    return phrase("%.*s", (int)strcspn(text, " "), text);
}

static int compare_groups(const struct stall *a, const struct stall *b)
{
    int order = strverscmp(a->group_name, b->group_name);
    return order ? order : strcmp(a->group_id, b->group_id);
}

static int compare_at(const struct stall *a, const struct stall *b, enum likeness likeness)
{
    int order = (int)b->need - (int)a->need;
    if (order || likeness == SAME_OPERATION)
        return order ? order : strcmp(first_word(a->what).text, first_word(b->what).text);
    if (likeness == SAME_BUT_FOR_NUMBERS) {
        order = compare_but_for_numbers(a->what, b->what);
        return order ? order : compare_but_for_numbers(a->group_name, b->group_name);
    }
    order = compare_groups(a, b);
    order = order ? order : strverscmp(a->what, b->what);
    return order || likeness == SAME_CALL ? order : a->awaited - b->awaited;
}

static int by_row(const void *first, const void *second, void *likeness)
{
    const struct stall *a = *(const struct stall *const *)first, *b = *(const struct stall *const *)second;
    int order = compare_at(a, b, *(enum likeness *)likeness);
    order = order ? order : compare_groups(a, b);
    return order ? order : a->rank - b->rank;
}

static void cut_into_rows(struct rows *rows, size_t stall_count, enum likeness likeness)
{
    qsort_r((void *)rows->stalls, stall_count, sizeof(void *), by_row, &likeness);
    rows->count = 0;
    for (size_t i = 0; i < stall_count; i++) {
        if (i == 0 || compare_at(rows->stalls[i - 1], rows->stalls[i], likeness) != 0)
            rows->items[rows->count++] = (struct row){.stalls = rows->stalls + i};
        struct row *row = &rows->items[rows->count - 1];
        row->count++;
        row->longest_seconds = fmax(row->longest_seconds, rows->stalls[i]->seconds);
    }
}

static int longest_first(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    /* Rows whose times differ only by noise keep the order of their groups. */
    double a_seconds = round(a->longest_seconds), b_seconds = round(b->longest_seconds);
    int order = stall_is_harmless(a->stalls[0]) - stall_is_harmless(b->stalls[0]);
    if (order == 0)
        order = (a_seconds < b_seconds) - (a_seconds > b_seconds);
    return order ? order : (a->stalls > b->stalls) - (a->stalls < b->stalls);
}

struct rows rows_fold(const struct snapshot *snapshot, bool failures, size_t most)
{
    struct rows rows = {0};
    size_t count = 0;
    for (int rank = 0; rank < snapshot->size; rank++) {
        each_stall(stall, &snapshot->ranks[rank]) {
            if (stall->is_failure != failures)
                continue;
            rows.stalls = with_room_for_one_more((void *)rows.stalls, count, sizeof(void *));
            rows.stalls[count++] = stall;
        }
    }
    if (count == 0)
        return rows;
    rows.items = zeroed(count, sizeof *rows.items);
    for (int likeness = 0; likeness < LIKENESS_COUNT && (likeness == 0 || rows.count > most); likeness++)
        cut_into_rows(&rows, count, likeness);
    qsort(rows.items, rows.count, sizeof *rows.items, longest_first);
    return rows;
}

void rows_destroy(struct rows *rows)
{
    free(rows->items);
    free((void *)rows->stalls);
}

size_t row_group_count(const struct row *row)
{
    size_t count = 1;
    for (size_t i = 1; i < row->count; i++)
        count += compare_groups(row->stalls[i - 1], row->stalls[i]) != 0;
    return count;
}

/* The pattern may hold stars already. */
static struct phrase widen_pattern(const char *pattern, const char *text)
{
    struct phrase wider = {""};
    while (*pattern && *text) {
        size_t ours = *pattern == '*' ? 1 : digits_at(pattern), theirs = digits_at(text);
        if (ours == 0 || theirs == 0) {
            if (*pattern != *text)
                return (struct phrase){""};
            ours = theirs = 1;
        }
        bool same = ours == theirs && strncmp(pattern, text, ours) == 0;
        text_append(wider.text, sizeof wider.text, "%.*s", same ? (int)ours : 1, same ? pattern : "*");
        pattern += ours;
        text += theirs;
    }
    return *pattern || *text ? (struct phrase){""} : wider;
}

struct phrase row_what(const struct row *row)
{
    struct phrase pattern = phrase("%s", row->stalls[0]->what);
    for (size_t i = 1; i < row->count; i++)
        pattern = widen_pattern(pattern.text, phrase("%s", row->stalls[i]->what).text);
    return pattern.text[0] ? pattern : first_word(row->stalls[0]->what);
}

struct phrase row_group_name(const struct row *row)
{
    struct phrase pattern = phrase("%s", row->stalls[0]->group_name);
    for (size_t i = 1; i < row->count; i++)
        pattern = widen_pattern(pattern.text, phrase("%s", row->stalls[i]->group_name).text);
    return pattern;
}
