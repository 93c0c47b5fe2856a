/* Finds the longest chain of messages in a slice, by playing all ranks' steps with a clock that ticks once a
 * message. A rank waits for a message only when a step reads what it brings, as in the engine. */
#include "plan.h"

#include "util/numbers.h"

#include <stdlib.h>

/* All that matters of a step here. A thousand ranks have millions. */
struct event {
    int peer;
    uint16_t ordinal;
    bool sends; /* or else waits */
};

struct player {
    struct event *events;
    uint32_t event_count, next_event, clock;
    uint32_t *first_send; /* by peer: where its messages start in `arrivals` */
    uint32_t *arrivals;   /* when each message that this rank sends gets there; 0 until it is sent */
};

/* Receives that no step has waited for yet. */
struct unread {
    const struct step **steps;
    uint32_t count;
};

static void add_event(struct player *player, const struct step *step)
{
    player->events[player->event_count++] =
        (struct event){step->peer, step->ordinal, step->kind == STEP_SEND};
}

static bool overlap(struct span a, struct span b)
{
    return a.buffer == b.buffer &&
           larger(a.offset, b.offset) < smaller(a.offset + a.count, b.offset + b.count);
}

static void wait_to_read(struct player *player, const struct schedule *s, struct unread *unread,
                         struct span span)
{
    if (span.buffer == BUFFER_LOAN) {
        add_event(player, &s->steps[span.offset]);
        return;
    }
    for (uint32_t i = unread->count; i-- > 0;)
        if (overlap(unread->steps[i]->span, span)) {
            add_event(player, unread->steps[i]);
            unread->steps[i] = unread->steps[--unread->count];
        }
}

static struct player player_for(const struct schedule *s)
{
    size_t ranks = (size_t)s->layout->size;
    struct player player = {.events = allocate(s->step_count, sizeof(struct event)),
                            .first_send = allocate(ranks + 1, sizeof(uint32_t))};
    struct unread unread = {.steps = allocate(s->step_count, sizeof(struct step *))};
    for (const struct step *step = s->steps; step < s->steps + s->step_count; step++) {
        for (uint32_t i = 0; i < step->operand_count; i++)
            wait_to_read(&player, s, &unread, s->operands[step->first_operand + i]);
        if (step->kind == STEP_RECEIVE)
            unread.steps[unread.count++] = step;
        if (step->kind == STEP_SEND) {
            wait_to_read(&player, s, &unread, step->span);
            add_event(&player, step);
            player.first_send[step->peer + 1]++;
        }
    }
    free(unread.steps);
    for (size_t peer = 0; peer < ranks; peer++)
        player.first_send[peer + 1] += player.first_send[peer];
    player.arrivals = allocate(player.first_send[ranks], sizeof(uint32_t));
    return player;
}

static uint32_t *arrival(const struct player *sender, int receiver, uint16_t ordinal)
{
    return &sender->arrivals[sender->first_send[receiver] + ordinal];
}

/* Goes as far as it can, and says whether it sent anything. */
static bool play(struct player *players, int rank, uint32_t *latest)
{
    struct player *player = &players[rank];
    bool sent = false;
    for (; player->next_event < player->event_count; player->next_event++) {
        struct event event = player->events[player->next_event];
        if (event.sends) {
            *arrival(player, event.peer, event.ordinal) = player->clock + 1;
            *latest = (uint32_t)larger(*latest, player->clock + 1);
            sent = true;
            continue;
        }
        uint32_t time = *arrival(&players[event.peer], rank, event.ordinal);
        if (!time)
            break;
        player->clock = (uint32_t)larger(player->clock, time);
    }
    return sent;
}

double count_steps(const struct layout *layout, const struct call *call, generator *generate, uint64_t slices,
                   uint64_t slice)
{
    /* A small message takes as many steps, but its empty parts would hide who waits for whom. */
    struct call full = *call;
    full.count = slices * (uint64_t)layout->size * (uint64_t)layout->most_on_a_host;
    const struct plan plan = {generate, slices, .chunk = full.count / slices};

    struct player *players = allocate((size_t)layout->size, sizeof *players);
    struct schedule s = {0};
    struct layout own = *layout;
    for (own.rank = 0; own.rank < layout->size; own.rank++) {
        generate_or_exit(&s, &own, &full, &plan, slice);
        players[own.rank] = player_for(&s);
    }
    schedule_destroy(&s);

    uint32_t latest = 0;
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < layout->size; rank++)
            moved |= play(players, rank, &latest);
    }
    for (int rank = 0; rank < layout->size; rank++) {
        free(players[rank].events);
        free(players[rank].first_send);
        free(players[rank].arrivals);
    }
    free(players);
    return latest;
}
