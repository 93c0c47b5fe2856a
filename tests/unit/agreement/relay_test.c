/* What a group with relays makes of garbled messages, and of memory that runs out. */
#include "simulator.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    FAN_OUT = 2,
    SILENT_RELAY = 4,
    MOST_LETTERS = 4096,
    TICKS_IN_A_SILENCE = 64,
    LAST_TICK = 12 * TICKS_IN_A_SILENCE
};

static struct letter {
    int from, to;
    size_t bytes;
    _Alignas(uint64_t) uint8_t body[512];
} letters[MOST_LETTERS];

static int letter_count;
static long reallocs_left = -1; /* until one fails */

/* The linker sends the library's calls of realloc here. */
void *real_realloc(void *memory, size_t bytes) __asm__("__real_realloc");
void *realloc_or_fail(void *memory, size_t bytes) __asm__("__wrap_realloc");

void *realloc_or_fail(void *memory, size_t bytes)
{
    return reallocs_left >= 0 && reallocs_left-- == 0 ? NULL : real_realloc(memory, bytes);
}

static void post_letter(void *sender, int to, const void *message, size_t bytes)
{
    if (letter_count == MOST_LETTERS || bytes > sizeof letters->body || to < 0 || to >= MOST_RANKS ||
        to == *(int *)sender)
        cr_assert_fail("a bad send");
    letters[letter_count] = (struct letter){.from = *(int *)sender, .to = to, .bytes = bytes};
    memcpy(letters[letter_count++].body, message, bytes);
}

struct story {
    unsigned short *garbling; /* the state of a generator, or null */
    int refused, starved;
    enum agreement_outcome outcomes[MOST_RANKS];
    unsigned decisions[MOST_RANKS];
};

/* Mostly past the fixed part, which the tests of groups with no relays cover. */
static void garble(struct letter *letter, unsigned short *random)
{
    size_t first = nrand48(random) % 4 ? sizeof(struct agreement_message) : 0;
    letter->body[first + (size_t)nrand48(random) % (letter->bytes - first)] ^= 1U << nrand48(random) % 8;
    if (nrand48(random) % 8 == 0)
        letter->bytes = (size_t)nrand48(random) % letter->bytes;
}

static void deliver_letters(struct story *story, struct agreement **agreements, double now)
{
    int count = letter_count;
    for (struct letter *letter = letters; letter < letters + count; letter++) {
        if (story->garbling && nrand48(story->garbling) % 16 == 0)
            garble(letter, story->garbling);
        /* A block of just that size lets a sanitizer see a read past its end. */
        void *body = malloc(letter->bytes + !letter->bytes);
        if (body && letter->to != SILENT_RELAY)
            story->refused +=
                !agreement_receive(agreements[letter->to], letter->from,
                                   memcpy(body, letter->body, letter->bytes), letter->bytes, now);
        free(body);
    }
    letter_count -= count;
    memmove(letters, letters + count, (size_t)letter_count * sizeof *letters);
}

/* Returns whether the rank's outcome is still open. One that runs out of memory calls shrink again. */
static bool advance(struct story *story, struct agreement *agreement, int rank, double now)
{
    double due;
    if (rank == SILENT_RELAY || story->outcomes[rank] != AGREEMENT_OPEN)
        return false;
    if (now == 0)
        agreement_join(agreement, now);
    agreement_set_cuts(agreement, false, (struct cuts){1, {SILENT_RELAY}}, now);
    enum agreement_outcome outcome = agreement_advance(agreement, now, &due);
    story->starved += outcome == AGREEMENT_STARVED;
    if (outcome == AGREEMENT_STARVED)
        agreement_join(agreement, now);
    else
        story->outcomes[rank] = outcome;
    return story->outcomes[rank] == AGREEMENT_OPEN;
}

static struct story tell_story(unsigned short *garbling)
{
    struct story story = {.garbling = garbling};
    struct agreement *agreements[MOST_RANKS];
    int ranks[MOST_RANKS], open = MOST_RANKS;
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        ranks[rank] = rank;
        agreements[rank] = agreement_create(
            (struct agreement_setup){rank, MOST_RANKS, 1, 2, post_letter, &ranks[rank], FAN_OUT});
    }
    letter_count = 0;
    for (int tick = 0; open; tick++) {
        if (tick == LAST_TICK)
            cr_assert_fail("a rank has no outcome");
        open = 0;
        for (int rank = 0; rank < MOST_RANKS; rank++)
            open += advance(&story, agreements[rank], rank, (double)tick / TICKS_IN_A_SILENCE);
        deliver_letters(&story, agreements, (double)tick / TICKS_IN_A_SILENCE);
    }
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        story.decisions[rank] = decision_of(agreements[rank]);
        agreement_destroy(agreements[rank]);
    }
    return story;
}

Test(relays, garbled_messages_are_refused_or_at_least_end_in_an_outcome)
{
    int refused = 0;
    for (unsigned short seed = 0; seed < 200; seed++)
        refused += tell_story((unsigned short[3]){seed, seed, seed}).refused;
    cr_assert_gt(refused, 0);
}

Test(relays, a_rank_that_runs_out_of_memory_and_tries_again_keeps_its_place)
{
    const unsigned answering = (1U << MOST_RANKS) - 1 - (1U << SILENT_RELAY);
    int starved = 0;
    for (long turn = 0; reallocs_left < 0; turn += 1 + turn / 100) {
        reallocs_left = turn;
        struct story story = tell_story(NULL);
        starved += story.starved;
        for (int rank = 0; rank < MOST_RANKS; rank++)
            if (rank != SILENT_RELAY && (story.decisions[rank] != answering || story.refused))
                cr_assert_fail("rank %d decided on %#x when realloc %ld failed", rank, story.decisions[rank],
                               turn);
    }
    reallocs_left = -1;
    cr_assert_gt(starved, 100);
}
