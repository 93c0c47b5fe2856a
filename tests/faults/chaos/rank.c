/* A rank of a chaos job: it trains, and shrinks after every failure. */
#include "training.h"

#include "reference.h"

static const double rest_seconds = 0.1;

static void take_failure(struct rank *self)
{
    const struct script *script = self->job->plan.detail;
    struct player *player = player_of(self);
    xylem_status status = self->call.status;
    if (status != XYLEM_ERR_PEER_LOST && status != XYLEM_ERR_TIMEOUT && status != XYLEM_ERR_ABORTED &&
        !(status == XYLEM_ERR_TRANSPORT && script->links_may_break))
        give_up("%s: %s", xylem_status_name(status), self->call.text);
    if (player->has_failed)
        return;
    player->first_failure = self->call;
    player->has_failed = true;
}

static void train_until_broken(struct training *training)
{
    struct rank *self = training->self;
    const struct script *script = self->job->plan.detail;
    struct player *player = player_of(self);
    for (size_t step = 0; self->job->cue < CUE_ABORT; step++) {
        if (player->nap_milliseconds) {
            sleep_for(player->nap_milliseconds * 1e-3);
            player->nap_milliseconds = 0;
        }
        if (script->is_resting)
            sleep_for(rest_seconds);
        if (!training_step(training, step, reference_random(script->seed, player->shrinks, step))) {
            take_failure(self);
            return;
        }
        player->steps++;
    }
}

static unsigned members_after_shrink(const struct rank *self, const xylem_comm *survivors)
{
    struct team old = team_of_rank(self);
    int count = xylem_comm_size(old.comm), last = -1;
    unsigned members = 0;
    for (int rank = 0; rank < xylem_comm_size(survivors); rank++) {
        int previous = xylem_comm_previous_rank(survivors, rank);
        if (previous <= last || previous >= count)
            give_up("the survivors are out of order");
        if ((rank == xylem_comm_rank(survivors)) != (old.ids[previous] == self->id))
            give_up("it has another's place among the survivors");
        members |= 1U << old.ids[previous];
        last = previous;
    }
    return members;
}

static bool shrink(struct training *training)
{
    struct rank *self = training->self;
    struct player *player = player_of(self);
    xylem_comm *survivors;
    RECORD(&self->next_call, xylem_comm_shrink(self->comm, &survivors));
    if (self->next_call.status != XYLEM_OK)
        return false;
    if (player->shrinks + 1 == MOST_SHRINKS)
        give_up("it shrinks without end: %s", self->call.text);
    self->members = members_after_shrink(self, survivors);
    training_destroy_groups(training);
    must(xylem_comm_destroy(self->comm));
    self->comm = survivors;
    player->steps = 0;
    player->members[player->shrinks + 1] = self->members;
    player->shrinks++;
    return true;
}

void play(struct rank *self)
{
    const atomic_int *cue = &self->job->cue;
    player_of(self)->members[0] = self->members;
    struct training training = {.self = self};
    do
        train_until_broken(&training);
    while (*cue < CUE_ABORT && shrink(&training));
    if (*cue < CUE_ABORT) {
        player_of(self)->dropped = true;
    } else {
        training_abort(&training);
        self->stage = STAGE_ABORTED;
        await_count(cue, CUE_DESTROY);
    }
    training_destroy_groups(&training);
}
