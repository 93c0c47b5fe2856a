/* A rank of a chaos job: it trains, shrinks after every failure, and takes newcomers in. */
#include "training.h"

#include "reference.h"

#include <stdlib.h>

static const double rest_seconds = 0.1, lobby_seconds = 0.2;
static const double start_up_seconds = 30; /* which a busy machine may need */

static void begin_generation(struct rank *self, int number)
{
    struct player *player = player_of(self);
    if (number == MOST_SHRINKS)
        give_up("it shrinks without end: %s", self->call.text);
    player->steps = 0;
    player->members[number] = self->members;
    player->shrinks = number;
}

/* The newcomer learns from the script who the others are, since it cannot miss that as it could a call. */
static void enter_as_newcomer(struct rank *self)
{
    const struct script *script = self->job->plan.detail;
    int last = xylem_comm_size(self->comm) - 1;
    if (xylem_comm_rank(self->comm) != last || xylem_comm_previous_rank(self->comm, last) != -1 ||
        xylem_comm_previous_rank(self->comm, last - 1) != last - 1)
        give_up("it is not the only newcomer, after the others");
    player_of(self)->job_members = self->members = script->members_before_newcomer | 1U << self->id;
    begin_generation(self, script->shrinks_before_newcomer + 1);
}

/* Rank 0 says whether there is one. False, as for a step, if the communicator has failed. */
static bool look_for_newcomer(struct training *training)
{
    struct rank *self = training->self;
    struct script *script = self->job->plan.detail;
    int32_t newcomer = script->newcomer;
    xylem_status status = xylem_broadcast(self->comm, &newcomer, 1, XYLEM_INT32, 0, NULL);
    if (status != XYLEM_OK || !newcomer || self->members >> newcomer & 1)
        return training_take_status(training, status);
    xylem_comm *grown;
    int control_port = script->network.control_ports[self->id];
    double timeout = strtod(self->job->plan.timeout, NULL);
    script->members_before_newcomer = self->members;
    script->shrinks_before_newcomer = player_of(self)->shrinks;
    must(xylem_comm_set_timeout(self->comm, start_up_seconds));
    status = xylem_comm_grow(self->comm, NULL, 1, lobby_seconds, &grown);
    if (grown) {
        if (xylem_comm_rank(grown) != xylem_comm_rank(self->comm))
            give_up("growing has changed its rank");
        training_destroy_groups(training);
        must(xylem_comm_destroy(self->comm));
        self->comm = grown;
        player_of(self)->job_members = self->members |= 1U << newcomer;
        begin_generation(self, player_of(self)->shrinks + 1);
    } else {
        script->network.control_ports[self->id] = control_port;
        must(status); /* no newcomer may harm the old communicator */
    }
    must(xylem_comm_set_timeout(self->comm, timeout));
    return true;
}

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
    while (self->job->cue < CUE_ABORT) {
        size_t step = (size_t)player->steps;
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
        if (++player->steps % STEPS_FOR_A_GROUP == 0 && !look_for_newcomer(training)) {
            take_failure(self);
            return;
        }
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
    self->members = members_after_shrink(self, survivors);
    training_destroy_groups(training);
    must(xylem_comm_destroy(self->comm));
    self->comm = survivors;
    begin_generation(self, player->shrinks + 1);
    return true;
}

void play(struct rank *self)
{
    const atomic_int *cue = &self->job->cue;
    if (self->is_newcomer)
        enter_as_newcomer(self);
    else
        player_of(self)->job_members = player_of(self)->members[0] = self->members;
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
