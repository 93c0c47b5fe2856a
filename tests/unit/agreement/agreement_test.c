/* What the agreement on survivors comes to under each misfortune, and what it makes of bad messages. */
#include "simulator.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#define for_each_run(seeds)                                                                                  \
    for_each_fan_out()                                                                                       \
        for (int size = 1; size <= MOST_RANKS; size++)                                                       \
            for (unsigned seed = 0; seed < seeds_for(size, fan_out, seeds); seed++)

static unsigned ranks_with(const struct ending *ending, int size, enum agreement_outcome outcome)
{
    unsigned ranks = 0;
    for (int rank = 0; rank < size; rank++)
        ranks |= (unsigned)(ending->outcomes[rank] == outcome) << rank;
    return ranks & ~ending->crashed;
}

static void expect_ranks(unsigned got, unsigned wanted, int size, int fan_out, unsigned seed)
{
    if (got != wanted)
        cr_assert_fail("ranks %#x, not %#x (%d ranks, fan-out %d, seed %u)", got, wanted, size, fan_out,
                       seed);
}

Test(agreement, ranks_that_join_late_are_waited_for)
{
    for_each_run(100)
    {
        struct ending ending = simulate(size, fan_out, LATE_JOINERS, seed);
        expect_ranks(ranks_with(&ending, size, AGREEMENT_SURVIVED), (1U << size) - 1, size, fan_out, seed);
    }
}

Test(agreement, ranks_that_are_held_up_in_other_calls_are_waited_for)
{
    for_each_run(50)
    {
        struct ending ending = simulate(size, fan_out, HELD_UP, seed);
        expect_ranks(ranks_with(&ending, size, AGREEMENT_SURVIVED), (1U << size) - 1, size, fan_out, seed);
    }
}

Test(agreement, one_rank_of_each_cut_pair_is_left_out_and_no_other)
{
    bool leader_was_cut[MOST_RANKS + 1] = {false};
    for_each_run(200)
    {
        struct ending ending = simulate(size, fan_out, CUT_PAIRS, seed);
        unsigned survivors = ranks_with(&ending, size, AGREEMENT_SURVIVED), unopposed = 0;
        for (int rank = 0; rank < size; rank++)
            unopposed |= (unsigned)!(ending.unreachable[rank] & survivors) << rank;
        expect_ranks(survivors, unopposed, size, fan_out, seed);
        expect_ranks(ending.decisions[__builtin_ctz(survivors)], survivors, size, fan_out, seed);
        leader_was_cut[size] |= ending.unreachable[0] != 0;
    }
    for (int size = 2; size <= MOST_RANKS; size++)
        cr_assert(leader_was_cut[size], "no run of %d ranks cut the leader off", size);
}

Test(agreement, every_live_rank_goes_on_however_many_are_proved_dead)
{
    for_each_run(1000)
    {
        struct ending ending = simulate(size, fan_out, CRASHES | (seed % 4 ? 0 : LATE_JOINERS), seed);
        expect_ranks(ranks_with(&ending, size, AGREEMENT_SURVIVED), ((1U << size) - 1) & ~ending.crashed,
                     size, fan_out, seed);
    }
}

Test(agreement, just_the_side_of_a_partition_that_has_the_quorum_goes_on)
{
    for_each_run(100)
    {
        struct ending ending = simulate(size, fan_out, PARTITION, seed);
        unsigned all = (1U << size) - 1;
        unsigned winners = is_quorum(ending.cut_off, 0, size) ? ending.cut_off : all & ~ending.cut_off;
        expect_ranks(ranks_with(&ending, size, AGREEMENT_SURVIVED), winners, size, fan_out, seed);
        expect_ranks(ranks_with(&ending, size, AGREEMENT_EXPIRED), all & ~winners, size, fan_out, seed);
        expect_ranks(ending.decisions[__builtin_ctz(winners)], winners, size, fan_out, seed);
    }
}

Test(agreement, live_ranks_never_differ_under_any_mix_of_misfortunes)
{
    bool seen[AGREEMENT_EXPIRED + 1] = {false};
    for_each_run(2000)
    {
        struct ending ending = simulate(size, fan_out, seed % MIXES_OF_MISFORTUNES, seed);
        for (int rank = 0; rank < size; rank++) {
            seen[ending.outcomes[rank]] = true;
            if (ranks_with(&ending, size, AGREEMENT_SURVIVED) >> rank & 1)
                expect_ranks(ending.decisions[rank] & 1U << rank, 1U << rank, size, fan_out, seed);
        }
    }
    for (int outcome = AGREEMENT_SURVIVED; outcome <= AGREEMENT_EXPIRED; outcome++)
        cr_assert(seen[outcome], "no run had outcome %d", outcome);
}

enum {
    RANKS = 4,
    PATIENCE = 100,
    MESSAGE_BYTES = sizeof(struct agreement_message) + 2
};

union letter {
    struct agreement_message message;
    uint8_t bytes[MESSAGE_BYTES + 1];
};

/* Ranks whose latest message to each other is delivered only when the test says so. */
static struct agreement *ranks[RANKS];
static union letter letters[RANKS][RANKS];

static void keep_letter(void *row, int rank, const void *message, size_t bytes)
{
    cr_assert_eq(bytes, MESSAGE_BYTES);
    memcpy((union letter *)row + rank, message, bytes);
}

static void create_ranks(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        ranks[rank] = agreement_create(
            (struct agreement_setup){rank, RANKS, 1, PATIENCE, keep_letter, letters[rank], 0});
        agreement_join(ranks[rank], 0);
    }
}

static void destroy_ranks(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        agreement_destroy(ranks[rank]);
}

TestSuite(scripted, .init = create_ranks, .fini = destroy_ranks);

static enum agreement_outcome advance(int rank, double now)
{
    double due;
    return agreement_advance(ranks[rank], now, &due);
}

static void deliver(int from, int to, double now)
{
    cr_assert(agreement_receive(ranks[to], from, &letters[from][to], MESSAGE_BYTES, now));
}

static enum agreement_outcome consult(int leader, int voter, double now)
{
    deliver(leader, voter, now);
    deliver(voter, leader, now);
    return advance(leader, now);
}

Test(scripted, a_decision_that_died_with_its_quorum_is_ignored)
{
    /* Ranks 0 and 1 decide on all four, and die before the others have accepted that. */
    advance(0, 0);
    for (int voter = 1; voter < RANKS; voter++)
        consult(0, voter, 0);
    cr_assert_eq(consult(0, 1, 0), AGREEMENT_SURVIVED);
    agreement_note_death(ranks[2], 0);
    agreement_note_death(ranks[2], 1);
    advance(2, 0);
    consult(2, 3, 0);

    deliver(0, 3, 0);
    cr_assert_null(agreement_survivors(ranks[3]));
    cr_assert_eq(consult(2, 3, 0), AGREEMENT_SURVIVED);
    deliver(2, 3, 0);
    cr_assert_eq(advance(3, 0), AGREEMENT_SURVIVED);
    cr_assert_eq(decision_of(ranks[3]), 1 << 2 | 1 << 3);
}

Test(scripted, a_rank_whose_peers_have_left_fails_at_once)
{
    agreement_note_leaving(ranks[3], 0);
    agreement_note_death(ranks[3], 1);
    cr_assert_eq(advance(3, 0), AGREEMENT_DESERTED);
}

/* The leader hears from all, while the last rank answers but never joins. */
static void expect_late_rank_is_waited_for(bool is_held_up, double seconds)
{
    agreement_withdraw(ranks[3]);
    agreement_set_held_up(ranks[3], is_held_up);
    for (int half_seconds = 0; half_seconds <= 2 * seconds; half_seconds++) {
        cr_assert_null(agreement_survivors(ranks[0]), "it was over before %d s", half_seconds / 2);
        advance(0, half_seconds / 2.0);
        for (int voter = 1; voter < RANKS; voter++)
            consult(0, voter, half_seconds / 2.0);
    }
    cr_assert_eq(advance(0, seconds), AGREEMENT_SURVIVED);
    cr_assert_eq(decision_of(ranks[0]), 1 << 0 | 1 << 1 | 1 << 2);
}

Test(scripted, a_late_rank_is_left_out_when_patience_ends)
{
    expect_late_rank_is_waited_for(false, PATIENCE);
}

Test(scripted, a_rank_that_is_held_up_is_waited_for_twice_as_long)
{
    expect_late_rank_is_waited_for(true, 2 * PATIENCE);
}

/* A cut counts only once the leader has been hearing from the voters for a silence. */
static unsigned survivors_after_a_silence(void)
{
    for (int eighths = 0; eighths <= 8; eighths++) {
        cr_assert_null(agreement_survivors(ranks[0]));
        advance(0, eighths / 8.0);
        for (int voter = 1; voter < RANKS; voter++)
            consult(0, voter, eighths / 8.0);
    }
    cr_assert_not_null(agreement_survivors(ranks[0]));
    return decision_of(ranks[0]);
}

Test(scripted, the_rank_with_the_most_cuts_goes_first_even_if_it_leads)
{
    agreement_set_cuts(ranks[0], false, (struct cuts){2, {2, 3}}, 0);
    cr_assert_eq(survivors_after_a_silence(), 1 << 1 | 1 << 2 | 1 << 3);
    cr_assert_eq(advance(0, 1), AGREEMENT_DROPPED);
}

Test(scripted, a_cut_that_one_end_reports_costs_the_other_end_its_place)
{
    agreement_set_cuts(ranks[3], false, (struct cuts){1, {1}}, 0);
    cr_assert_eq(survivors_after_a_silence(), 1 << 0 | 1 << 2 | 1 << 3);
}

Test(scripted, rank_0_is_spared_when_half_is_no_quorum_without_it)
{
    agreement_set_cuts(ranks[1], false, (struct cuts){1, {0}}, 0);
    agreement_set_cuts(ranks[3], false, (struct cuts){1, {2}}, 0);
    cr_assert_eq(survivors_after_a_silence(), 1 << 0 | 1 << 2);
}

Test(scripted, malformed_cuts_are_refused)
{
    advance(0, 0);
    union letter letter = letters[0][1];
    struct cuts full = {.count = MOST_CUTS};
    for (int i = 0; i < MOST_CUTS; i++)
        full.ranks[i] = RANKS - 1;
    struct cuts bad[] = {{1, {-1}}, {1, {RANKS}}, {2, {2, 0 /* the sender */}}, full, full};
    bad[3].count = MOST_CUTS + 1;
    bad[4].count = UINT32_MAX;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        letter.message.cuts = bad[i];
        cr_assert_not(agreement_receive(ranks[1], 0, &letter, MESSAGE_BYTES, 0), "cuts %zu were taken", i);
    }
    letter.message.cuts = full;
    cr_assert(agreement_receive(ranks[1], 0, &letter, MESSAGE_BYTES, 0));
}

Test(scripted, malformed_messages_are_refused)
{
    advance(0, 0);
    const union letter *sound = &letters[0][1];
    union letter bad[11];
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        bad[i] = *sound;
    size_t value = offsetof(struct agreement_message, sets), dead = value + 1;
    bad[0].message.request = AGREEMENT_ACCEPT + 1;
    bad[1].message.request = AGREEMENT_ACCEPT; /* of nothing */
    bad[2].message.stage = STAGE_DONE + 1;
    bad[3].message.waited = NAN;
    bad[4].message.decided = sound->message.promised;  /* but not accepted */
    bad[5].message.accepted = sound->message.promised; /* with no survivors */
    bad[6].message.accepted = sound->message.promised;
    bad[6].bytes[value] = 1 << RANKS;
    bad[7].bytes[dead] = 1 << RANKS;
    bad[8].bytes[dead] = 1 << 1;                   /* the receiver */
    bad[9].message.promised += 2;                  /* another's ballot */
    bad[10].message.promised |= UINT64_C(1) << 60; /* more deaths than it names */
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        cr_assert_not(agreement_receive(ranks[1], 0, &bad[i], MESSAGE_BYTES, 0), "message %zu was taken", i);
    for (size_t bytes = 0; bytes <= MESSAGE_BYTES + 1; bytes++)
        cr_assert_eq(agreement_receive(ranks[1], 0, sound, bytes, 0), bytes == MESSAGE_BYTES);
    for (int from = -1; from <= RANKS; from++)
        cr_assert_eq(agreement_receive(ranks[1], from, sound, MESSAGE_BYTES, 0), from == 0);
}
