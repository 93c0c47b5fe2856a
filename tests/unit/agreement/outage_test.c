/* What the agreement on survivors makes of an outage that ends while it is under way. */
#include "simulator.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_LETTERS = 1 << 16,
    TICKS_IN_A_SECOND = 20,
    LAST_TICK = 20 * TICKS_IN_A_SECOND
};

static const double silence = 3, patience = 3, longest_redial = 2.25;

struct outage {
    int size;
    double joins_at[MOST_RANKS];
    double opens_at[MOST_RANKS][MOST_RANKS]; /* the way from one rank to another */
    unsigned contacts[MOST_RANKS];           /* whom each rank tries when it joins */
};

/* Messages wait until the way between sender and receiver is open. */
static struct letter {
    int from, to;
    size_t bytes;
    _Alignas(struct agreement_message) uint8_t body[sizeof(struct agreement_message) + 432];
} letters[MOST_LETTERS];
static int letter_count;

static void post_letter(void *sender, int to, const void *message, size_t bytes)
{
    if (letter_count == MOST_LETTERS || bytes > sizeof letters->body)
        cr_assert_fail("no room for a message");
    letters[letter_count] = (struct letter){.from = *(int *)sender, .to = to, .bytes = bytes};
    memcpy(letters[letter_count++].body, message, bytes);
}

static void deliver_letters(const struct outage *outage, struct agreement **agreements, double now)
{
    int kept = 0;
    for (const struct letter *letter = letters; letter < letters + letter_count; letter++)
        if (now >= outage->opens_at[letter->from][letter->to])
            agreement_receive(agreements[letter->to], letter->from, letter->body, letter->bytes, now);
        else
            letters[kept++] = *letter;
    letter_count = kept;
}

static void report_cuts(const struct outage *outage, int rank, struct agreement *agreement, double now)
{
    struct cuts silent = {0};
    for (int other = 0; other < outage->size; other++)
        if (outage->contacts[rank] >> other & 1 &&
            now < fmax(outage->opens_at[rank][other], outage->opens_at[other][rank]))
            silent.ranks[silent.count++] = other;
    bool is_overdue = now >= outage->joins_at[rank] + silence;
    agreement_set_cuts(agreement, silent.count > 0 && !is_overdue, is_overdue ? silent : (struct cuts){0},
                       now);
}

static unsigned survivors_of(const struct outage *outage, int fan_out)
{
    int ranks[MOST_RANKS];
    struct agreement *agreements[MOST_RANKS];
    for (int rank = 0; rank < outage->size; rank++) {
        ranks[rank] = rank;
        agreements[rank] = agreement_create((struct agreement_setup){rank, outage->size, silence, patience,
                                                                     post_letter, &ranks[rank], fan_out});
    }
    letter_count = 0;
    unsigned joined = 0, ended = 0, survivors = 0;
    for (int tick = 0; tick <= LAST_TICK; tick++) {
        double now = (double)tick / TICKS_IN_A_SECOND, due;
        for (int rank = 0; rank < outage->size; rank++) {
            if (now < outage->joins_at[rank] || ended >> rank & 1)
                continue;
            report_cuts(outage, rank, agreements[rank], now);
            if (!(joined >> rank & 1))
                agreement_join(agreements[rank], now);
            joined |= 1U << rank;
            enum agreement_outcome outcome = agreement_advance(agreements[rank], now, &due);
            ended |= (unsigned)(outcome != AGREEMENT_OPEN) << rank;
            survivors |= (unsigned)(outcome == AGREEMENT_SURVIVED) << rank;
        }
        deliver_letters(outage, agreements, now);
    }
    for (int rank = 0; rank < outage->size; rank++)
        agreement_destroy(agreements[rank]);
    return survivors;
}

Test(agreement, an_outage_that_ends_unevenly_costs_the_majority_nobody)
{
    /* Rank 0 is cut off, and is back in touch with rank 1 just before a silence ends, and with rank 2 just
     * after. */
    struct outage outage = {.size = 3, .opens_at = {{0, 2.8, 3.6}, {2.8, 0, 0}, {3.6, 0, 0}}};
    cr_expect_eq(survivors_of(&outage, AGREEMENT_FAN_OUT), 1 << 0 | 1 << 1 | 1 << 2);
}

static struct outage draw_outage(int size, unsigned side, unsigned short *random)
{
    struct outage outage = {.size = size};
    double heals_at = erand48(random) * (patience + 2 * silence);
    for (int from = 0; from < size; from++) {
        outage.joins_at[from] = erand48(random) * erand48(random) * 0.9 * patience;
        outage.contacts[from] = (unsigned)nrand48(random);
        for (int to = 0; to < size; to++)
            if ((side >> from ^ side >> to) & 1)
                outage.opens_at[from][to] = heals_at + erand48(random) * longest_redial;
    }
    return outage;
}

static void heal_partitions(int fan_out)
{
    for (int size = 2; size <= MOST_RANKS; size++) {
        for (unsigned seed = 0; seed < seeds_for(size, fan_out, 1000); seed++) {
            unsigned short random[3] = {(unsigned short)seed, (unsigned short)seed, (unsigned short)size};
            unsigned all = (1U << size) - 1, side = (unsigned)nrand48(random) & all;
            unsigned quorum = is_quorum(side, 0, size) ? side : all & ~side;
            struct outage outage = draw_outage(size, side, random);
            unsigned survivors = survivors_of(&outage, fan_out);
            if (quorum & ~survivors)
                cr_assert_fail("ranks %#x went on, and %#x were a quorum (%d ranks, fan-out %d, seed %u)",
                               survivors, quorum, size, fan_out, seed);
        }
    }
}

Test(agreement, a_partition_that_heals_at_any_moment_costs_the_side_with_the_quorum_nobody)
{
    for_each_fan_out()
        heal_partitions(fan_out);
}
