/* Runs the real agreement among simulated ranks, through a seeded series of misfortunes. */
#include "simulator.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double silence = 1, patience = 4, latency = 0.01, end_of_time = 100;

/* Criterion reports even an assertion that holds, which is too slow for this many. */
#define require(world, condition, what)                                                                      \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            cr_assert_fail("%s (%d ranks, fan-out %d, seed %" PRIu64 ")", what, (world)->size,               \
                           (world)->fan_out, (world)->seed);                                                 \
    } while (0)

enum event_kind {
    JOIN,
    END_OF_CHECK,
    WAKE,
    MESSAGE,
    PROOF,
    LEAVING
};

struct event {
    struct event *next;
    double at;
    enum event_kind kind;
    int from, to;
    size_t bytes;
    const void *body; /* a posted event has its own copy, right behind it */
};

struct node {
    struct world *world;
    struct agreement *agreement;
    int rank;
    int sends_left; /* until it crashes; negative for never */
    bool left;
    double stopped_from, stopped_until, wakes_at;
    double link_free_at[MOST_RANKS];
};

struct world {
    int size, fan_out;
    unsigned misfortunes, joined;
    uint64_t seed, random;
    double now, partition_at;
    struct event *events; /* in order of time, and then of posting */
    struct node nodes[MOST_RANKS];
    struct ending ending;
};

static double uniform(struct world *world)
{
    world->random = world->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(world->random >> 11) * 0x1p-53;
}

static bool befalls(struct world *world, enum misfortune misfortune, double chance)
{
    return world->misfortunes & misfortune && uniform(world) < chance;
}

bool is_quorum(unsigned ranks, unsigned dead, int size)
{
    int twice = 2 * __builtin_popcount(ranks);
    return twice > size || (twice == size && ranks & 1) || (ranks | dead) == (1U << size) - 1;
}

static void post(struct world *world, struct event event)
{
    const struct node *to = &world->nodes[event.to];
    if (event.at >= to->stopped_from && event.at < to->stopped_until)
        event.at = to->stopped_until;
    struct event **place = &world->events;
    while (*place && (*place)->at <= event.at)
        place = &(*place)->next;
    event.next = *place;
    *place = malloc(sizeof event + event.bytes);
    require(world, *place, "out of memory");
    if (event.bytes)
        event.body = memcpy(*place + 1, event.body, event.bytes);
    **place = event;
}

static bool has_crashed(const struct node *node)
{
    return node->world->ending.crashed >> node->rank & 1;
}

static bool are_cut_apart(const struct world *world, int a, int b)
{
    return world->ending.unreachable[a] >> b & 1 ||
           (world->now >= world->partition_at &&
            (world->ending.cut_off >> a ^ world->ending.cut_off >> b) & 1);
}

static void carry(struct node *node, struct event event)
{
    struct world *world = node->world;
    if (are_cut_apart(world, node->rank, event.to))
        return;
    double delay = uniform(world) * (befalls(world, STALLS, 0.1) ? 3 * silence : latency);
    event.from = node->rank;
    event.at = node->link_free_at[event.to] = fmax(node->link_free_at[event.to], world->now + delay);
    post(world, event);
}

/* The proof may come by gossip, and so overtake the rank's last messages. */
static void crash(struct node *node)
{
    struct world *world = node->world;
    world->ending.crashed |= 1U << node->rank;
    for (int rank = 0; rank < world->size; rank++)
        if (!are_cut_apart(world, node->rank, rank) && !befalls(world, LOST_PROOFS, 0.3))
            post(world, (struct event){.at = world->now + uniform(world) * latency,
                                       .kind = PROOF,
                                       .from = node->rank,
                                       .to = rank});
}

static void send_message(void *context, int rank, const void *message, size_t bytes)
{
    struct node *node = context;
    struct event event = {.kind = MESSAGE, .to = rank, .bytes = bytes, .body = message};
    require(node->world, bytes <= AGREEMENT_MOST_BYTES && rank >= 0 && rank < node->world->size,
            "a bad send");
    if (node->sends_left-- == 0)
        crash(node);
    if (!has_crashed(node))
        carry(node, event);
}

unsigned decision_of(const struct agreement *agreement)
{
    const struct roll *survivors = agreement_survivors(agreement);
    unsigned decision = 0;
    for (int rank = 0; survivors && rank < MOST_RANKS; rank++)
        decision |= (unsigned)set_has(survivors, rank) << rank;
    return decision;
}

static void check_decision(struct world *world, const struct node *node)
{
    unsigned decision = decision_of(node->agreement), *decisions = world->ending.decisions;
    if (decision == decisions[node->rank] || has_crashed(node))
        return;
    require(world, !decisions[node->rank], "a decision changed");
    require(world, !(decision & ~world->joined), "a survivor never joined");
    require(world, is_quorum(decision, world->ending.crashed, world->size), "the survivors are no quorum");
    for (int rank = 0; rank < world->size; rank++)
        require(world, !(decision >> rank & 1 && decision & world->ending.unreachable[rank]),
                "two survivors cannot reach each other");
    decisions[node->rank] = decision;
    for (int rank = 0; rank < world->size; rank++)
        require(world, has_crashed(&world->nodes[rank]) || !decisions[rank] || decisions[rank] == decision,
                "two live ranks decided differently");
}

static void advance(struct world *world, struct node *node)
{
    double due;
    enum agreement_outcome outcome = agreement_advance(node->agreement, world->now, &due);
    world->ending.outcomes[node->rank] = outcome;
    if (outcome == AGREEMENT_OPEN && due != node->wakes_at) {
        node->wakes_at = due;
        post(world, (struct event){.at = due, .kind = WAKE, .to = node->rank});
    }
    node->left = outcome != AGREEMENT_OPEN && !has_crashed(node) && befalls(world, DEPARTURES, 0.5);
    for (int rank = 0; node->left && rank < world->size; rank++)
        carry(node, (struct event){.kind = LEAVING, .to = rank});
}

/* A rank learns that all the others answer at once, and that one does not only after a silence. */
static void join(struct world *world, const struct node *node)
{
    double check = world->ending.unreachable[node->rank] ? silence : uniform(world) * latency;
    post(world, (struct event){.at = world->now + check, .kind = END_OF_CHECK, .to = node->rank});
    world->joined |= 1U << node->rank;
    agreement_set_held_up(node->agreement, false);
    agreement_set_cuts(node->agreement, world->misfortunes & CUT_PAIRS, (struct cuts){0}, world->now);
    agreement_join(node->agreement, world->now);
}

static void report_cuts(const struct world *world, const struct node *node)
{
    struct cuts cuts = {0};
    for (int rank = 0; rank < world->size; rank++)
        if (world->ending.unreachable[node->rank] >> rank & 1)
            cuts.ranks[cuts.count++] = rank;
    agreement_set_cuts(node->agreement, false, cuts, world->now);
}

static void happen(struct world *world, const struct event *event)
{
    struct node *node = &world->nodes[event->to];
    if (has_crashed(node) || node->left)
        return;
    if (event->kind == JOIN) {
        join(world, node);
    } else if (event->kind == END_OF_CHECK) {
        report_cuts(world, node);
    } else if (event->kind == MESSAGE) {
        require(world, agreement_receive(node->agreement, event->from, event->body, event->bytes, world->now),
                "a sound message was refused");
    } else if (event->kind == PROOF) {
        agreement_note_death(node->agreement, event->from);
    } else if (event->kind == LEAVING) {
        agreement_note_leaving(node->agreement, event->from);
    }
    if (world->joined >> node->rank & 1 && world->ending.outcomes[node->rank] == AGREEMENT_OPEN)
        advance(world, node);
    check_decision(world, node);
}

static void add_node(struct world *world, int rank, double crash_chance)
{
    struct node *node = &world->nodes[rank];
    *node = (struct node){.world = world, .rank = rank, .sends_left = -1};
    node->agreement = agreement_create(
        (struct agreement_setup){rank, world->size, silence, patience, send_message, node, world->fan_out});
    require(world, node->agreement, "out of memory");
    if (befalls(world, CRASHES, crash_chance))
        node->sends_left = (int)(uniform(world) * uniform(world) * 5 * world->size);
    if (befalls(world, STALLS, 0.2)) {
        node->stopped_from = uniform(world) * 4 * latency;
        node->stopped_until = uniform(world) * 2 * patience;
    }
    if (befalls(world, PARTITION, 0.5))
        world->ending.cut_off |= 1U << rank;
    double joins_at = uniform(world) * (befalls(world, LATE_JOINERS, 0.3) ? 0.9 * patience : latency);
    if (befalls(world, HELD_UP, 0.3)) {
        agreement_set_held_up(node->agreement, true);
        joins_at = (1.1 + 0.8 * uniform(world)) * patience;
    }
    post(world, (struct event){.at = joins_at, .kind = JOIN, .to = rank});
}

static void cut_pairs(struct world *world)
{
    unsigned *unreachable = world->ending.unreachable;
    for (int tries = 1 + (int)(uniform(world) * world->size); tries > 0; tries--) {
        int a = (int)(uniform(world) * world->size), b = (int)(uniform(world) * world->size);
        if (a == b || (world->misfortunes == CUT_PAIRS && (unreachable[a] || unreachable[b])))
            continue;
        unreachable[a] |= 1U << b;
        unreachable[b] |= 1U << a;
    }
}

struct ending simulate(int size, int fan_out, unsigned misfortunes, uint64_t seed)
{
    struct world world = {.size = size, .fan_out = fan_out, .misfortunes = misfortunes, .seed = seed};
    world.random = (seed * MOST_RANKS + (uint64_t)size) * 0x9e3779b97f4a7c15U;
    /* With nothing else amiss the partition is there from the start, so that its outcome is known. */
    world.partition_at = misfortunes == PARTITION ? 0 : uniform(&world) * 6 * latency;
    double crash_chance = uniform(&world);
    for (int rank = 0; rank < size; rank++)
        add_node(&world, rank, crash_chance);
    if (misfortunes & CUT_PAIRS)
        cut_pairs(&world);
    for (struct event *event; (event = world.events); free(event)) {
        world.events = event->next;
        world.now = event->at;
        require(&world, world.now < end_of_time, "the ranks never fall quiet");
        happen(&world, event);
    }
    for (int rank = 0; rank < size; rank++) {
        require(&world, has_crashed(&world.nodes[rank]) || world.ending.outcomes[rank] != AGREEMENT_OPEN,
                "a live rank has no outcome");
        agreement_destroy(world.nodes[rank].agreement);
    }
    return world.ending;
}
