/* A network for a crowd of ranks. Time moves in ticks, and a message takes one. */
#include "crowd.h"

#include "control/agreement_tree.h"
#include "util/numbers.h"

#include <criterion/criterion.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Criterion reports even an assertion that holds, which is too slow for this many. */
#define require(condition, what)                                                                             \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            cr_assert_fail("%s: %s (%d ranks)", scene.name, what, scene.size);                               \
    } while (0)

enum {
    JOINING_TICKS = 8,
    FRAME_BYTES = 48 /* what the mesh and the group add to a message */
};

static const double tick_seconds = 0.005, end_of_time = 60, idle_seconds = 0.5;

struct envelope {
    int from, to;
    size_t bytes; /* none if the sender has left */
};

struct person {
    struct agreement *agreement;
    enum lot lot;
    enum agreement_outcome outcome;
    bool has_joined, is_checking;
    size_t bytes_sent;
    struct roll dialled; /* those that are not neighbours */
};

static struct scene scene;
static struct bill bill;
static struct person *people;
static double *wakes_at;
static struct bytes in_flight;
static int doomed_rank;
static bool is_idle;

static bool are_neighbours(int rank, int other)
{
    int ahead = (other - rank + scene.size) % scene.size, behind = scene.size - ahead;
    return tree_distance_under(ahead + 1) == ahead || tree_distance_under(behind + 1) == behind;
}

static bool is_running(int rank)
{
    return people[rank].lot != LOT_DEAD && people[rank].lot != LOT_STOPPED && people[rank].lot != LOT_LEFT;
}

static bool can_reach(int rank, int other)
{
    bool is_cut = (rank == scene.cut.reporter && other == scene.cut.rank) ||
                  (other == scene.cut.reporter && rank == scene.cut.rank);
    return is_running(other) && !is_cut &&
           (people[rank].lot == LOT_BEYOND) == (people[other].lot == LOT_BEYOND);
}

static size_t padded(size_t bytes)
{
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static void send_message(void *context, int rank, const void *message, size_t bytes)
{
    struct person *sender = context;
    struct envelope envelope = {(int)(sender - people), rank, bytes};
    if (sender->lot == LOT_DOOMED && ((const struct agreement_message *)message)->accepted)
        doomed_rank = envelope.from;
    sender->bytes_sent += FRAME_BYTES + bytes;
    bill.messages++;
    bill.longest_idle_message = larger(bill.longest_idle_message, is_idle ? bytes : 0);
    bill.longest_message = larger(bill.longest_message, bytes);
    require(are_neighbours(envelope.from, rank) || set_add(&sender->dialled, rank), "out of memory");
    if (people[rank].lot == LOT_LEFT)
        require(bytes_append(&in_flight, &(struct envelope){rank, envelope.from, 0}, sizeof envelope),
                "out of memory");
    if (!can_reach(envelope.from, rank) || doomed_rank == envelope.from)
        return;
    require(bytes_append(&in_flight, &envelope, sizeof envelope) &&
                bytes_reserve(&in_flight, in_flight.count + padded(bytes)),
            "out of memory");
    memcpy(in_flight.data + in_flight.count, message, bytes);
    in_flight.count += padded(bytes);
}

static int list_neighbours(int rank, int *neighbours)
{
    int count = 0;
    for (int distance = 1; distance < scene.size; distance = tree_next_distance(distance)) {
        neighbours[count++] = (rank + distance) % scene.size;
        neighbours[count++] = (rank + scene.size - distance) % scene.size;
    }
    return count;
}

static void wake(int rank)
{
    if (people[rank].has_joined && people[rank].outcome == AGREEMENT_OPEN)
        wakes_at[rank] = 0;
}

/* News of a death reaches everyone through the job's own mail. */
static void prove_deaths(int first, int end)
{
    struct roll dead = {0};
    for (int rank = first; rank < end; rank++)
        require(people[rank].lot != LOT_DEAD || roll_append(&dead, (struct run){rank, rank + 1, 1}),
                "out of memory");
    for (int rank = 0; dead.count && rank < scene.size; rank++) {
        if (!is_running(rank))
            continue;
        roll_each(run, &dead)
            for (int other = run->first; other < run->end; other++)
                agreement_note_death(people[rank].agreement, other);
        wake(rank);
    }
    roll_free(&dead);
}

/* As in a real shrink, a rank tries its neighbours, and gives up on those that are silent. */
static void check_neighbours(int rank, double now)
{
    struct person *person = &people[rank];
    struct cuts cuts = {0};
    int neighbours[2 * CHAR_BIT * sizeof rank];
    for (int i = list_neighbours(rank, neighbours) - 1; i >= 0 && cuts.count < MOST_CUTS; i--)
        if (people[neighbours[i]].lot != LOT_DEAD && people[neighbours[i]].lot != LOT_LEFT &&
            !can_reach(rank, neighbours[i]))
            cuts.ranks[cuts.count++] = neighbours[i];
    person->is_checking = cuts.count && now < crowd_silence;
    agreement_set_cuts(person->agreement, person->is_checking, person->is_checking ? (struct cuts){0} : cuts,
                       now);
}

/* Returns whether the rank has an outcome. */
static bool attend(int rank, double now)
{
    struct person *person = &people[rank];
    if (!person->has_joined || (person->is_checking && now >= crowd_silence))
        check_neighbours(rank, now);
    if (!person->has_joined)
        agreement_join(person->agreement, now);
    person->has_joined = true;
    person->outcome = agreement_advance(person->agreement, now, &wakes_at[rank]);
    if (person->outcome == AGREEMENT_SURVIVED || person->outcome == AGREEMENT_DESERTED)
        bill.decided_at = now;
    if (person->outcome != AGREEMENT_OPEN)
        wakes_at[rank] = INFINITY;
    return person->outcome != AGREEMENT_OPEN;
}

static void deliver(struct bytes *arriving, double now)
{
    for (size_t at = 0; at < arriving->count;) {
        const struct envelope *envelope = (const struct envelope *)(arriving->data + at);
        at += sizeof *envelope + padded(envelope->bytes);
        if (!is_running(envelope->to))
            continue;
        if (!envelope->bytes)
            agreement_note_leaving(people[envelope->to].agreement, envelope->from);
        else
            require(agreement_receive(people[envelope->to].agreement, envelope->from, envelope + 1,
                                      envelope->bytes, now),
                    "a sound message was refused");
        wake(envelope->to);
    }
    arriving->count = 0;
}

static void run_ticks(int undecided)
{
    struct bytes arriving = {0};
    for (int tick = 0; undecided > 0; tick++) {
        double now = tick * tick_seconds;
        require(now < end_of_time, "a live rank has no outcome");
        is_idle = now >= crowd_patience - idle_seconds && now < crowd_patience;
        struct bytes emptied = arriving;
        arriving = in_flight;
        in_flight = emptied;
        deliver(&arriving, now);
        for (int rank = 0; rank < scene.size; rank++)
            undecided -= now >= wakes_at[rank] && attend(rank, now);
        if (doomed_rank >= 0 && is_running(doomed_rank)) {
            people[doomed_rank].lot = LOT_DEAD;
            wakes_at[doomed_rank] = INFINITY;
            undecided--;
            prove_deaths(doomed_rank, doomed_rank + 1);
        }
    }
    bytes_free(&arriving);
    bytes_free(&in_flight);
}

static void count_contacts(void)
{
    int *callers = calloc((size_t)scene.size, 2 * sizeof *callers), *one_way = callers + scene.size;
    require(callers, "out of memory");
    for (int rank = 0; rank < scene.size; rank++)
        roll_each(run, &people[rank].dialled)
            for (int other = run->first; other < run->end; other++) {
                callers[other] += can_reach(rank, other);
                one_way[other] += can_reach(rank, other) && !set_has(&people[other].dialled, rank);
            }
    for (int rank = 0, neighbours[2 * CHAR_BIT * sizeof rank]; rank < scene.size; rank++) {
        int dialled = set_count(&people[rank].dialled);
        /* The mesh answers each caller on a connection of its own. */
        int connections = 2 * list_neighbours(rank, neighbours) + dialled + callers[rank] + one_way[rank];
        roll_each(run, &people[rank].dialled)
            for (int other = run->first; other < run->end; other++)
                connections += can_reach(rank, other) && !set_has(&people[other].dialled, rank);
        bill.connections = (int)larger((size_t)bill.connections, (size_t)connections);
        bill.further_contacts =
            (int)larger((size_t)bill.further_contacts, (size_t)dialled + (size_t)one_way[rank]);
    }
    free(callers);
}

static void check_decisions(void)
{
    const struct roll *first = NULL;
    for (int rank = 0; rank < scene.size; rank++) {
        const struct person *person = &people[rank];
        bill.bytes_sent = larger(bill.bytes_sent, person->bytes_sent);
        if (!is_running(rank) || !person->has_joined)
            continue;
        bill.outcomes[person->outcome]++;
        const struct roll *decision = agreement_survivors(person->agreement);
        first = first ? first : decision;
        require(!decision || roll_equals(first, decision), "two live ranks decided differently");
        require(person->outcome != AGREEMENT_SURVIVED || person->lot == LOT_SOUND,
                "a rank went on that should not");
    }
    bill.survivors = first ? set_count(first) : 0;
}

struct bill crowd_run(struct scene wanted)
{
    scene = wanted;
    bill = (struct bill){0};
    doomed_rank = -1;
    people = calloc((size_t)scene.size, sizeof *people);
    wakes_at = calloc((size_t)scene.size, sizeof *wakes_at);
    require(people && wakes_at, "out of memory");
    int joiners = 0;
    for (int rank = 0; rank < scene.size; rank++) {
        struct person *person = &people[rank];
        person->lot = scene.lot_of(rank, scene.size);
        person->agreement = agreement_create((struct agreement_setup){
            rank, scene.size, crowd_silence, crowd_patience, send_message, person, 0});
        require(person->agreement, "out of memory");
        bool joins = is_running(rank) && person->lot != LOT_LATE;
        wakes_at[rank] =
            joins
                ? tick_seconds * (double)(hash_number(HASH_START, (uint64_t)rank) >> 32 & (JOINING_TICKS - 1))
                : INFINITY;
        joiners += joins;
    }
    prove_deaths(0, scene.size);
    run_ticks(joiners);
    check_decisions();
    count_contacts();
    for (int rank = 0; rank < scene.size; rank++) {
        agreement_destroy(people[rank].agreement);
        roll_free(&people[rank].dialled);
    }
    free(wakes_at);
    free(people);
    return bill;
}
