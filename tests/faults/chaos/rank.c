/* A rank of a chaos job: it makes checked calls at random, and shrinks after every failure. */
#include "chaos.h"

#include "reference.h"

static struct player *player_of(const struct rank *self)
{
    return &((struct script *)self->job->plan.detail)->players[self->id];
}

/* One blocking call, or a second on top of one that is in flight. */
static xylem_status make_calls(struct rank *self, uint64_t seed)
{
    int size = xylem_comm_size(self->comm);
    if (seed % 4)
        return work_run(self, work_at_random(seed, size));
    struct work first = work_at_random(seed + 1, size);
    xylem_status status = work_start(self, &first);
    if (status != XYLEM_OK)
        return status;
    status = work_run(self, work_at_random(seed, size));
    xylem_status first_status = work_wait(self, &first);
    return first_status == XYLEM_OK ? status : first_status;
}

static void work_until_broken(struct rank *self)
{
    const struct script *script = self->job->plan.detail;
    struct player *player = player_of(self);
    for (size_t step = 0; self->job->cue < CUE_ABORT; step++) {
        if (player->nap_milliseconds) {
            sleep_for(player->nap_milliseconds * 1e-3);
            player->nap_milliseconds = 0;
        }
        xylem_status status = make_calls(self, reference_random(script->seed, player->shrinks, step));
        if (status == XYLEM_ERR_PEER_LOST || status == XYLEM_ERR_TIMEOUT || status == XYLEM_ERR_ABORTED) {
            outcome_end(&self->call, status);
            return;
        }
        must(status);
        player->calls++;
        player->all_calls++;
    }
}

static unsigned members_after_shrink(const struct rank *self, const xylem_comm *survivors)
{
    int ids[MOST_RANKS] = {0}, count = 0, last = -1;
    for (int id = 0; id < MOST_RANKS; id++)
        if (self->members >> id & 1)
            ids[count++] = id;
    unsigned members = 0;
    for (int rank = 0; rank < xylem_comm_size(survivors); rank++) {
        int previous = xylem_comm_previous_rank(survivors, rank);
        if (previous <= last || previous >= count)
            give_up("the survivors are out of order");
        if ((rank == xylem_comm_rank(survivors)) != (ids[previous] == self->id))
            give_up("it has another's place among the survivors");
        members |= 1U << ids[previous];
        last = previous;
    }
    return members;
}

static bool shrink(struct rank *self)
{
    struct player *player = player_of(self);
    xylem_comm *survivors;
    RECORD(&self->next_call, xylem_comm_shrink(self->comm, &survivors));
    if (self->next_call.status != XYLEM_OK)
        return false;
    if (player->shrinks + 1 == MOST_SHRINKS)
        give_up("it shrinks without end: %s", self->call.text);
    self->members = members_after_shrink(self, survivors);
    must(xylem_comm_destroy(self->comm));
    self->comm = survivors;
    player->calls = 0;
    player->members[player->shrinks + 1] = self->members;
    player->shrinks++;
    return true;
}

void play(struct rank *self)
{
    const atomic_int *cue = &self->job->cue;
    player_of(self)->members[0] = self->members;
    do
        work_until_broken(self);
    while (*cue < CUE_ABORT && shrink(self));
    if (*cue < CUE_ABORT) {
        player_of(self)->dropped = true;
        return;
    }
    xylem_comm_abort(self->comm);
    self->stage = STAGE_ABORTED;
    await_count(cue, CUE_DESTROY);
}
