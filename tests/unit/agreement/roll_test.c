/* Rolls against plain arrays, and what is made of malformed ones. */
#include "control/roll.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
    LARGEST_JOB = 1 << 20
};

static struct roll draw_roll(uint8_t *marks, int size, int longest_run, unsigned kinds,
                             unsigned short *random)
{
    struct roll roll = {0};
    bool fits = true;
    for (int rank = 0; rank < size;) {
        unsigned mark = (unsigned)nrand48(random) % kinds;
        for (long left = 1 + nrand48(random) % longest_run; left > 0 && rank < size; left--, rank++) {
            marks[rank] = (uint8_t)mark;
            fits &= roll_append(&roll, (struct run){rank, rank + 1, mark});
        }
    }
    cr_assert(fits);
    return roll;
}

static unsigned exclusive(unsigned own, unsigned other)
{
    return own ^ other;
}

Test(roll, a_blend_gives_each_rank_what_its_two_marks_make)
{
    for (unsigned short size = 1; size < 200; size++) {
        unsigned short random[3] = {size};
        uint8_t own[200], other[200];
        struct roll roll = draw_roll(own, size, 9, 4, random), second = draw_roll(other, size, 5, 4, random);
        cr_assert(roll_blend(&roll, &second, exclusive));
        for (int rank = 0; rank < size; rank++)
            if (roll_mark(&roll, rank) != exclusive(own[rank], other[rank]))
                cr_assert_fail("rank %d of %d", rank, size);
        roll_free(&roll);
        roll_free(&second);
    }
}

Test(roll, a_set_travels_in_the_shorter_form_even_in_the_largest_job)
{
    static uint8_t marks[LARGEST_JOB];
    for (int longest_run = 1; longest_run <= LARGEST_JOB; longest_run *= 32) {
        unsigned short random[3] = {1, 2, 3};
        struct roll set = draw_roll(marks, LARGEST_JOB, longest_run, 2, random), copy = {0};
        struct bytes out = {0};
        bool is_in_runs;
        cr_assert(set_write(&set, LARGEST_JOB, &out, &is_in_runs));
        cr_assert_eq(is_in_runs, out.count < LARGEST_JOB / 8);
        cr_assert_leq(out.count, LARGEST_JOB / 8);
        cr_assert_leq(out.count, 8 * (size_t)set.count + 1);
        struct reader reader = {.next = out.data, .end = out.data + out.count};
        cr_assert(set_read(&reader, LARGEST_JOB, is_in_runs, &copy));
        cr_assert(reader.next == reader.end && roll_equals(&set, &copy));
        roll_free(&set);
        roll_free(&copy);
        bytes_free(&out);
    }
}

Test(roll, one_that_is_too_long_loses_only_its_end)
{
    uint8_t marks[1000];
    struct roll roll = draw_roll(marks, sizeof marks, 2, ROLL_MARKS, (unsigned short[3]){0}), copy = {0};
    struct bytes out = {0};
    cr_assert(roll_write(&roll, 100, &out));
    cr_assert_leq(out.count, 100);
    cr_assert(
        roll_read(&(struct reader){.next = out.data, .end = out.data + out.count}, sizeof marks, &copy));
    cr_assert_gt(copy.count, 10);
    roll.count = copy.count;
    cr_assert(roll_equals(&roll, &copy));
    roll_free(&roll);
    roll_free(&copy);
    bytes_free(&out);
}

static bool is_a_set_of_ten(const uint8_t *bytes, size_t count)
{
    struct roll set = {0};
    bool is_sound = set_read(&(struct reader){.next = bytes, .end = bytes + count}, 10, true, &set);
    roll_free(&set);
    return is_sound;
}

#define reads(...) is_a_set_of_ten((uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

Test(roll, malformed_runs_are_refused)
{
    cr_assert(reads(0x41, 10, 0x80));
    cr_assert_not(reads(0x41, 11, 0x80), "past the last rank");
    cr_assert_not(reads(0x41, 0, 0x80), "an empty run");
    cr_assert_not(reads(0x42, 10, 0x80), "a mark that no set has");
    cr_assert_not(reads(0x41, 10), "no end");
    cr_assert_not(reads(0x41), "no length");
    cr_assert_not(reads(0x41, 0x81, 0x80, 0x80, 0, 0x80), "too many digits");
    cr_assert_not(reads(0x41, 10, 0x81), "an unknown code");
}
