/* What a chaos rank does between failures: checked calls in overlapping groups that come and go. */
#include "training.h"

#include "reference.h"

#include <stdio.h>

enum {
    MOST_COLORS = 3
};

/* What a step draws from its seed. */
enum choice {
    CHOICE_KIND,
    CHOICE_TEAM,
    CHOICE_WORK,
    CHOICE_COLORS,
    CHOICE_ORDER
};

static uint64_t choose(uint64_t seed, enum choice choice)
{
    return reference_random(seed, NOBODY, choice);
}

void training_abort(struct training *training)
{
    for (int group = 0; group < GROUPS; group++)
        if (training->groups[group].comm)
            xylem_comm_abort(training->groups[group].comm);
    xylem_comm_abort(training->self->comm);
}

static void destroy(struct team *group)
{
    if (group->comm)
        must(xylem_comm_destroy(group->comm));
    group->comm = NULL;
}

void training_destroy_groups(struct training *training)
{
    for (int group = 0; group < GROUPS; group++)
        destroy(&training->groups[group]);
}

/* The abort frees the ranks that wait for this one in its other groups. */
bool training_take_status(struct training *training, xylem_status status)
{
    if (status == XYLEM_OK) {
        player_of(training->self)->calls++;
        return true;
    }
    outcome_end(&training->self->call, status);
    training_abort(training);
    return false;
}

/* Fills `order` with the ranks below `size`, shuffled. */
static void shuffle(int *order, int size, uint64_t seed)
{
    for (int rank = 0; rank < size; rank++) {
        int place = (int)(reference_random(seed, rank, 0) % (unsigned)(rank + 1));
        order[rank] = rank;
        order[rank] = order[place];
        order[place] = rank;
    }
}

/* About one rank in eight joins no group. */
static int color_of(int rank, uint64_t seed)
{
    uint64_t random = reference_random(seed, rank, 0);
    return random % 8 ? (int)(random / 8 % (1 + seed % MOST_COLORS)) : -1;
}

/* Deals the ranks of the whole job into groups, by a split or by a subgroup for each color. */
static bool remake(struct training *training, struct team *group, uint64_t seed)
{
    struct team whole = team_of_rank(training->self);
    int own = xylem_comm_rank(whole.comm), size = xylem_comm_size(whole.comm);
    int color = color_of(own, choose(seed, CHOICE_COLORS));
    int order[MOST_RANKS], ranks[MOST_RANKS], count = 0, key = 0;
    shuffle(order, size, choose(seed, CHOICE_ORDER));
    destroy(group);
    for (int place = 0; place < size; place++) {
        if (order[place] == own)
            key = count;
        if (color_of(order[place], choose(seed, CHOICE_COLORS)) != color)
            continue;
        group->ids[count] = whole.ids[order[place]];
        ranks[count++] = order[place];
    }
    char name[16];
    snprintf(name, sizeof name, "stage %d", color);
    xylem_status status = XYLEM_OK;
    if (choose(seed, CHOICE_KIND) % 2)
        status = xylem_comm_split(whole.comm, color, key, &group->comm);
    else if (color >= 0)
        status = xylem_comm_subgroup(whole.comm, ranks, count, name, &group->comm);
    if (status != XYLEM_OK)
        return training_take_status(training, status);
    if (color < 0 ? group->comm != NULL
                  : xylem_comm_size(group->comm) != count || xylem_comm_rank(group->comm) != key)
        give_up("it has the wrong place in a new group");
    player_of(training->self)->groups += color >= 0;
    return true;
}

static struct team choose_team(const struct training *training, uint64_t seed)
{
    size_t group = choose(seed, CHOICE_TEAM) % (GROUPS + 2);
    return group < GROUPS ? training->groups[group] : team_of_rank(training->self);
}

static struct work choose_work(struct team team, uint64_t seed)
{
    struct work work = work_at_random(choose(seed, CHOICE_WORK), xylem_comm_size(team.comm));
    work.team = team;
    return work;
}

/* A blocking collective, or an exchange of messages. */
static bool call(struct training *training, uint64_t seed)
{
    struct team team = choose_team(training, seed);
    if (!team.comm)
        return true;
    if (choose(seed, CHOICE_KIND) % 4 == 0)
        return training_take_status(training,
                                    work_exchange(training->self, &team, choose(seed, CHOICE_WORK)));
    return training_take_status(training, work_run(training->self, choose_work(team, seed)));
}

/* The two may be in different groups, as when gradients are reduced during a pipeline's step. */
static bool call_on_top_of_another(struct training *training, uint64_t seed)
{
    struct team team = choose_team(training, seed + 1);
    if (!team.comm)
        return call(training, seed);
    struct work first = choose_work(team, seed + 1);
    xylem_status status = work_start(training->self, &first);
    if (status != XYLEM_OK)
        return training_take_status(training, status);
    bool has_succeeded = call(training, seed);
    status = work_wait(training->self, &first);
    return has_succeeded && training_take_status(training, status);
}

bool training_step(struct training *training, size_t step, uint64_t seed)
{
    /* The first step opens links, as the count of queue pairs expects. */
    if (step == 0)
        return training_take_status(training,
                                    work_run(training->self, (struct work){ALLREDUCE, SMALL, .seed = seed}));
    if (step % STEPS_FOR_A_GROUP == 1)
        return remake(training, &training->groups[step / STEPS_FOR_A_GROUP % GROUPS], seed);
    return seed % 4 ? call(training, seed) : call_on_top_of_another(training, seed);
}
