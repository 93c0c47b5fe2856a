/* Shows that the checker can fail: each generator here has one flaw, which it must name. */
#include "algorithms/algorithms.h"
#include "checker.h"

#include <criterion/criterion.h>

enum {
    COUNT = 1024
};

static struct scenario job(generator *generate, int ranks)
{
    return (struct scenario){.collective = &as_documented,
                             .generate = generate,
                             .call = {.type = XYLEM_FLOAT32, .count = COUNT},
                             .ranks = ranks,
                             .slices = 1};
}

static struct scenario in_place(struct scenario scenario)
{
    scenario.call.in_place = true;
    return scenario;
}

static void expect(enum fault fault, struct scenario scenario)
{
    struct verdict verdict = check_schedules(&scenario);
    cr_expect_eq(verdict.fault, fault, "fault %d, not %d: %s", verdict.fault, fault, verdict.text);
}

static struct span input(const struct schedule *s)
{
    return message(s, BUFFER_IN);
}

static struct span output(const struct schedule *s)
{
    return message(s, BUFFER_OUT);
}

static int other(const struct schedule *s)
{
    return 1 - s->layout->rank;
}

static struct step *last_step(struct schedule *s)
{
    return &s->steps[s->step_count - 1];
}

/* Sound for two ranks out of place. */
static void exchange(struct schedule *s)
{
    send_to(s, other(s), input(s));
    receive_reduce(s, other(s), output(s), input(s), true);
}

static void detached_exchange(struct schedule *s)
{
    exchange(s);
    s->steps[0].flags |= STEP_DETACHED;
}

Test(checker, finds_the_deadlock_of_an_exchange_in_place)
{
    expect(FAULT_NONE, job(exchange, 2));
    expect(FAULT_DEADLOCK, in_place(job(exchange, 2)));
}

Test(checker, lets_a_detached_send_end_before_its_loan_is_read)
{
    struct scenario scenario = in_place(job(detached_exchange, 2));
    for (scenario.links = 0; scenario.links < LINK_KIND_COUNT; scenario.links++)
        expect(FAULT_NONE, scenario);
}

static void overwrites_before_receiving(struct schedule *s)
{
    struct span own = scratch(s, COUNT);
    copy_to(s, own, input(s));
    send_to(s, other(s), output(s));
    last_step(s)->flags |= STEP_DETACHED;
    receive_from(s, other(s), output(s));
    operand(s, own);
    operand(s, output(s));
    reduce_to(s, output(s), true);
}

Test(checker, holds_a_detached_send_on_a_writing_link_until_its_receive_is_posted)
{
    struct scenario scenario = in_place(job(overwrites_before_receiving, 2));
    expect(FAULT_NONE, scenario);
    scenario.links = LINKS_WRITE;
    expect(FAULT_DEADLOCK, scenario);
}

static void holds_two_loans(struct schedule *s)
{
    struct span loans[2];
    for (int half = 0; half < 2; half++) {
        send_to(s, other(s), part_of(s, input(s), half, 2));
        loans[half] = borrow_from(s, other(s), COUNT / 2);
    }
    for (int half = 1; half >= 0; half--) {
        operand(s, part_of(s, input(s), half, 2));
        operand(s, loans[half]);
        reduce_to(s, part_of(s, output(s), half, 2), true);
    }
}

Test(checker, lets_a_message_pass_an_unread_loan)
{
    expect(FAULT_NONE, job(holds_two_loans, 2));
}

Test(checker, sees_data_change_under_a_send_if_nothing_holds_steps_back)
{
    struct scenario scenario = in_place(job(exchange, 2));
    scenario.ignore_collisions = true;
    expect(FAULT_OVERWRITTEN, scenario);
}

static void counts_itself_twice(struct schedule *s)
{
    operand(s, input(s));
    exchange(s);
}

static void counts_itself_for_its_peer(struct schedule *s)
{
    operand(s, input(s));
    operand(s, input(s));
    reduce_to(s, output(s), true);
}

Test(checker, finds_an_input_counted_twice)
{
    expect(FAULT_WRONG_VALUE, job(counts_itself_twice, 2));
    expect(FAULT_WRONG_VALUE, job(counts_itself_for_its_peer, 2));
}

static void ring_without_last_step(struct schedule *s)
{
    ring_allreduce.generate(s);
    s->step_count -= 2;
}

static void exchanges_one_half(struct schedule *s)
{
    s->plan = &(struct plan){.slices = 2};
    exchange(s);
}

Test(checker, finds_a_missing_block)
{
    expect(FAULT_WRONG_VALUE, job(ring_without_last_step, 5));
    expect(FAULT_UNINITIALISED, job(exchanges_one_half, 2));
}

static void swaps_halves(struct schedule *s)
{
    struct span sum = scratch(s, COUNT);
    send_to(s, other(s), input(s));
    receive_reduce(s, other(s), sum, input(s), true);
    for (int half = 0; half < 2; half++)
        copy_to(s, part_of(s, output(s), half, 2), part_of(s, sum, 1 - half, 2));
}

static void adds_the_wrong_half(struct schedule *s)
{
    for (int half = 0; half < 2; half++) {
        send_to(s, other(s), part_of(s, input(s), 1 - half, 2));
        receive_reduce(s, other(s), part_of(s, output(s), half, 2), part_of(s, input(s), half, 2), true);
    }
}

Test(checker, finds_elements_at_the_wrong_index)
{
    expect(FAULT_WRONG_VALUE, job(swaps_halves, 2));
    expect(FAULT_WRONG_VALUE, job(adds_the_wrong_half, 2));
}

static void writes_input(struct schedule *s)
{
    tree_allreduce.generate(s);
    copy_to(s, input(s), output(s));
}

Test(checker, allows_writing_the_input_only_in_place)
{
    expect(FAULT_INPUT_WRITTEN, job(writes_input, 3));
    expect(FAULT_NONE, in_place(job(writes_input, 3)));
}

static void writes_past_the_end(struct schedule *s)
{
    exchange(s);
    last_step(s)->span.offset++;
}

static void reads_fresh_scratch(struct schedule *s)
{
    operand(s, scratch(s, COUNT));
    exchange(s);
}

Test(checker, finds_memory_out_of_bounds_or_uninitialised)
{
    expect(FAULT_OUT_OF_BOUNDS, job(writes_past_the_end, 2));
    expect(FAULT_UNINITIALISED, job(reads_fresh_scratch, 2));
}

static void sends_once_more(struct schedule *s)
{
    exchange(s);
    send_to(s, other(s), input(s));
}

static void receives_once_more(struct schedule *s)
{
    exchange(s);
    receive_from(s, other(s), output(s));
}

static void sends_too_little(struct schedule *s)
{
    exchange(s);
    s->steps[0].span.count--;
}

static void skips_an_ordinal(struct schedule *s)
{
    exchange(s);
    s->steps[0].ordinal++;
}

Test(checker, finds_transfers_that_do_not_match)
{
    expect(FAULT_UNMATCHED, job(sends_once_more, 2));
    expect(FAULT_UNMATCHED, job(receives_once_more, 2));
    expect(FAULT_UNMATCHED, job(sends_too_little, 2));
    expect(FAULT_UNMATCHED, job(skips_an_ordinal, 2));
}

static void forgets_a_loan(struct schedule *s)
{
    sends_once_more(s);
    borrow_from(s, other(s), COUNT);
}

static void reads_a_loan_again(struct schedule *s)
{
    exchange(s);
    copy_to(s, scratch(s, COUNT), s->steps[1].span);
}

Test(checker, wants_each_loan_read_exactly_once)
{
    expect(FAULT_LOAN, job(forgets_a_loan, 2));
    expect(FAULT_LOAN, job(reads_a_loan_again, 2));
}

static void never_completes(struct schedule *s)
{
    exchange(s);
    last_step(s)->flags = 0;
}

static void completes_everywhere(struct schedule *s)
{
    tree_allreduce.generate(s);
    for (uint32_t i = 0; i < s->step_count; i++)
        if (s->steps[i].kind == STEP_REDUCE)
            s->steps[i].flags |= STEP_COMPLETE;
}

Test(checker, wants_an_average_divided_once_at_the_end)
{
    expect(FAULT_COMPLETION, job(never_completes, 2));
    expect(FAULT_COMPLETION, job(completes_everywhere, 4));
}

static void reduce_all_from(struct schedule *s, int first)
{
    int me = s->layout->rank, n = s->layout->size;
    for (int distance = 1; distance < n; distance++)
        send_to(s, wrap(me + distance, n), input(s));
    for (int i = 0; i < n; i++) {
        int peer = wrap(first + i, n);
        operand(s, peer == me ? input(s) : borrow_from(s, peer, COUNT));
    }
    reduce_to(s, output(s), true);
}

static void reduces_in_rank_order(struct schedule *s)
{
    reduce_all_from(s, 0);
}

static void reduces_itself_first(struct schedule *s)
{
    reduce_all_from(s, s->layout->rank);
}

Test(checker, lets_operands_commute_but_not_associate)
{
    expect(FAULT_NONE, job(reduces_in_rank_order, 3));
    expect(FAULT_NONE, job(reduces_itself_first, 2));
    expect(FAULT_RANKS_DIFFER, job(reduces_itself_first, 3));
}

static void reduces_from_the_second(struct schedule *s)
{
    reduce_all_from(s, 1);
}

static bool keeps_rank_order(generator *generate)
{
    struct scenario scenario = job(generate, 3);
    expect(FAULT_NONE, scenario);
    return check_schedules(&scenario).in_rank_order;
}

static void reduces_in_two_steps(struct schedule *s)
{
    struct span sum = scratch(s, COUNT);
    for (int turn = 1; turn < 3; turn++)
        send_to(s, peer_in_turn(s, turn), input(s));
    for (int rank = 0; rank < 3; rank++) {
        if (rank == 2) {
            reduce_to(s, sum, false);
            operand(s, sum);
        }
        operand(s, rank == s->layout->rank ? input(s) : borrow_from(s, rank, COUNT));
    }
    reduce_to(s, output(s), true);
}

Test(checker, tells_one_fold_in_rank_order_from_other_reductions)
{
    cr_expect(keeps_rank_order(reduces_in_rank_order));
    cr_expect_not(keeps_rank_order(reduces_from_the_second));
    cr_expect_not(keeps_rank_order(reduces_in_two_steps));
}

static void ignores_slices(struct schedule *s)
{
    s->slice = 0;
    s->plan = &(struct plan){.slices = 1};
    exchange(s);
}

Test(checker, finds_slices_that_share_memory)
{
    struct scenario scenario = job(ignores_slices, 2);
    scenario.slices = 2;
    expect(FAULT_SLICES_SHARE, scenario);
}

static void sends_to_itself(struct schedule *s)
{
    send_to(s, s->layout->rank, input(s));
}

static void copies_onto_its_source(struct schedule *s)
{
    copy_to(s, within(output(s), 0, 2), within(output(s), 1, 2));
}

static void reduces_unequal_lengths(struct schedule *s)
{
    operand(s, part_of(s, input(s), 0, 2));
    exchange(s);
}

Test(checker, finds_steps_that_the_engine_cannot_run)
{
    expect(FAULT_MALFORMED, job(sends_to_itself, 2));
    expect(FAULT_MALFORMED, job(copies_onto_its_source, 2));
    expect(FAULT_MALFORMED, job(reduces_unequal_lengths, 2));
}

static void gather_from_peer(struct schedule *s, int own_place)
{
    copy_to(s, share_of(s, BUFFER_OUT, own_place), input(s));
    send_to(s, other(s), input(s));
    receive_from(s, other(s), share_of(s, BUFFER_OUT, 1 - own_place));
}

static void gathers_in_rank_order(struct schedule *s)
{
    gather_from_peer(s, s->layout->rank);
}

static void gathers_itself_first(struct schedule *s)
{
    gather_from_peer(s, 0);
}

Test(checker, follows_a_collective_whose_input_is_a_slice_of_its_output)
{
    struct scenario scenario = job(gathers_in_rank_order, 2);
    scenario.call.operation = OPERATION_ALLGATHER;
    scenario.slices = 3;
    expect(FAULT_NONE, scenario);
    expect(FAULT_NONE, in_place(scenario));
    scenario.generate = gathers_itself_first;
    expect(FAULT_WRONG_VALUE, scenario);
}

static void writes_between_shares(struct schedule *s)
{
    direct_allgather.generate(s);
    copy_to(s, (struct span){COUNT, 1, BUFFER_OUT}, (struct span){COUNT + 1, 1, BUFFER_OUT});
}

Test(checker, finds_a_write_between_uneven_shares)
{
    struct scenario scenario = job(writes_between_shares, 2);
    scenario.call.operation = OPERATION_ALLGATHERV;
    expect(FAULT_OUT_OF_BOUNDS, scenario);
}
