/* Sorts sends and receives by the kind of deadline that they have.
 *
 * A receive may be posted long before its send, or the other way round. So only a call that is waited for, or
 * whose body runs, always has a deadline, and those are few. One that is watched has it only while the job
 * does nothing else. Those may be many, so they are kept in the order in which they last moved. */
#include "engine/timing.h"

static struct xylem_request *request_at(struct list *node)
{
    return container_of(node, struct xylem_request, timing_node);
}

static struct list *list_for(struct trouble *trouble, const struct xylem_request *p2p)
{
    if (p2p->phase == PHASE_ANNOUNCED && p2p->call.operation == OPERATION_RECV)
        return NULL; /* it waits its turn behind other messages */
    if (p2p->phase == PHASE_GATED)
        return NULL;
    if (p2p->phase == PHASE_BODY || p2p->attention == ATTENTION_WAITING)
        return &trouble->timed;
    return p2p->attention == ATTENTION_WATCHING ? &trouble->watched : NULL;
}

void timing_restart(struct engine *engine, struct xylem_request *p2p)
{
    struct list *list = list_for(&engine->trouble, p2p);
    p2p->moved = true;
    list_remove(&p2p->timing_node);
    if (list)
        list_append(list, &p2p->timing_node);
    else
        list_init(&p2p->timing_node);
}

static void excuse_in(struct engine *engine, struct list *list, int peer)
{
    const struct list *last = list->previous;
    for (struct list *node = list, *next = list->next; node != last;) {
        node = next;
        next = node->next;
        if (request_at(node)->phase == PHASE_ANNOUNCED && request_peer(request_at(node)) == peer)
            timing_restart(engine, request_at(node));
    }
}

void timing_excuse_sends_to(struct engine *engine, int peer)
{
    excuse_in(engine, &engine->trouble.timed, peer);
    excuse_in(engine, &engine->trouble.watched, peer);
}

static struct xylem_request *longest_watched(struct engine *engine, double now)
{
    struct trouble *trouble = &engine->trouble;
    if (trouble->p2p_ended || trouble->sequence_seen != engine->sequence)
        trouble->went_on_at = now;
    trouble->p2p_ended = false;
    trouble->sequence_seen = engine->sequence;

    struct list *watched = &trouble->watched;
    for (struct list *node = watched->previous; node != watched && request_at(node)->moved;
         node = node->previous)
        timing_note_movement(request_at(node), now);
    if (list_empty(watched))
        return NULL;
    struct xylem_request *first = request_at(watched->next);
    first->still_since = fmax(first->still_since, trouble->went_on_at);
    return first;
}

struct xylem_request *timing_longest_still(struct engine *engine, double now)
{
    struct xylem_request *longest = longest_watched(engine, now);
    struct list *timed = &engine->trouble.timed;
    for (struct list *node = timed->next; node != timed; node = node->next) {
        struct xylem_request *request = timing_note_movement(request_at(node), now);
        if (!longest || request->still_since < longest->still_since)
            longest = request;
    }
    return longest;
}
