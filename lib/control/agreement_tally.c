/* Merges what a rank has heard from its branches and wards into one account of votes, standings and cuts. */
#include "control/agreement_state.h"

static unsigned merge_marks(unsigned own, unsigned other)
{
    unsigned state = (own & MARK_STATE) > (other & MARK_STATE) ? own & MARK_STATE : other & MARK_STATE;
    return state | ((own | other) & ~(unsigned)MARK_STATE);
}

static unsigned merge_without_votes(unsigned own, unsigned other)
{
    return merge_marks(own, other & ~(unsigned)MARK_VOTE);
}

static unsigned mark_gone(unsigned own, unsigned is_gone)
{
    return is_gone ? merge_marks(own, MARK_GONE) : own;
}

static void add_run(struct agreement *a, struct tally *tally, struct run run)
{
    struct roll *roll = &tally->roll;
    bool is_last = !roll->count || roll->runs[roll->count - 1].end <= run.first;
    has_memory(a, is_last
                      ? roll_append(roll, run)
                      : run.first == run.end || roll_blend(roll, &(struct roll){&run, 1, 1}, merge_marks));
}

static void add_cuts(struct agreement *a, struct tally *tally, int reporter, const struct cuts *cuts)
{
    for (uint32_t i = 0; i < cuts->count; i++)
        has_memory(a,
                   bytes_append(&tally->cuts, &(struct cut){reporter, cuts->ranks[i]}, sizeof(struct cut)));
}

static void add_branch(struct agreement *a, struct tally *tally, struct span branch, double now)
{
    int rank = tree_head(branch);
    if (rank == a->setup.rank)
        return;
    const struct voter *head = voter_of(a, rank);
    /* Another rank may reach a head that this one cannot, so its silence here does not count. */
    if (a->has_relays && (set_has(&a->gone, rank) || is_overdue(a, head->called_at, now))) {
        add_run(a, tally, (struct run){branch.first, rank, MARK_STRAY});
        add_run(a, tally,
                (struct run){rank, branch.end, MARK_STRAY | (set_has(&a->gone, rank) ? MARK_GONE : 0)});
        return;
    }
    if (head->tally.roll.count)
        has_memory(a, roll_blend(&tally->roll, &head->tally.roll,
                                 head->motion == motion_of(a->own) ? merge_marks : merge_without_votes));
    add_run(a, tally, (struct run){rank, branch.end, voter_mark(a, rank, now)});
    add_cuts(a, tally, rank, &head->cuts);
    has_memory(a, bytes_append(&tally->cuts, head->tally.cuts.data, head->tally.cuts.count));
    tally->mending_until = fmax(tally->mending_until, fmax(head->mending_until, head->tally.mending_until));
    tally->is_settled &= head->tally.is_settled && head->edition == a->edition;
}

static void add_branches(struct agreement *a, struct tally *tally, struct span span, double now)
{
    int count = tree_branch_count(span, a->setup.fan_out);
    for (int index = 0; index < count; index++)
        add_branch(a, tally, tree_branch(span, count, index), now);
}

/* Fills an empty tally with the ranks that this one answers for. */
void tally_below(struct agreement *a, struct tally *tally, double now)
{
    tally->mending_until = -INFINITY;
    tally->is_settled = true;
    for (int i = 0; a->wards && i < a->voter_count; i++) {
        const struct voter *ward = &a->voters[i];
        if (!ward->is_ward)
            continue;
        add_run(a, tally, (struct run){ward->rank, ward->rank + 1, voter_mark(a, ward->rank, now)});
        add_cuts(a, tally, ward->rank, &ward->cuts);
        tally->mending_until = fmax(tally->mending_until, ward->mending_until);
        tally->is_settled &= set_has(&a->gone, ward->rank) || is_overdue(a, ward->asked_at, now) ||
                             (ward->edition == a->edition && !ward->owes_root);
    }
    add_branches(a, tally, a->below, now);
}

void tally_whole(struct agreement *a, double now)
{
    struct tally *whole = &a->whole;
    int self = a->setup.rank;
    whole->roll.count = 0;
    whole->cuts.count = 0;
    tally_below(a, whole, now);
    add_branch(a, whole, (struct span){0, 1}, now);
    add_branches(a, whole, (struct span){1, a->setup.size}, now);
    add_run(a, whole, (struct run){self, self + 1, voter_mark(a, self, now)});
    add_cuts(a, whole, self, &a->own->cuts);
    has_memory(a, roll_blend(&whole->roll, &a->gone, mark_gone));
}

void tally_free(struct tally *tally)
{
    roll_free(&tally->roll);
    bytes_free(&tally->cuts);
}
