/* Writes the agreement's messages, and reads and checks those of others. */
#include "control/agreement_state.h"

#include <string.h>

static bool write_postscript(struct agreement *a, struct enclosure enclosure, double now)
{
    const struct tally *tally = enclosure.tally;
    struct agreement_postscript postscript = {a->bulletin_digest, enclosure.roll_digest, a->deaths,
                                              enclosure.is_for_root ? a->root : -1,
                                              tally ? (float)fmax(0, tally->mending_until - now) : 0};
    if (!bytes_append(&a->outgoing, &postscript, sizeof postscript))
        return false;
    if (!tally || enclosure.flags & FLAG_UNCHANGED)
        return !(enclosure.flags & FLAG_BULLETIN) ||
               roll_write(&a->bulletin, AGREEMENT_MOST_BYTES, &a->outgoing);
    /* A roll that is cut short is safe, since the leader waits for the ranks that it lacks. */
    size_t most = MOST_RELAYED_CUTS * sizeof(struct cut);
    size_t cut_bytes = tally->cuts.count < most ? tally->cuts.count : most;
    return roll_write(&tally->roll, AGREEMENT_MOST_BYTES - cut_bytes, &a->outgoing) &&
           bytes_append(&a->outgoing, tally->cuts.data, cut_bytes);
}

void letter_send(struct agreement *a, int rank, enum agreement_request request, struct enclosure enclosure,
                 double now)
{
    struct bytes *out = &a->outgoing;
    bool value_is_in_runs = false, dead_are_in_runs = false;
    const struct roll *dead = enclosure.omits_dead ? &(struct roll){0} : &a->dead;
    out->count = 0;
    if (!has_memory(a, bytes_append(out, a->own, sizeof *a->own) &&
                           set_write(&a->value, a->setup.size, out, &value_is_in_runs) &&
                           set_write(dead, a->setup.size, out, &dead_are_in_runs) &&
                           (!a->has_relays || write_postscript(a, enclosure, now))))
        return;
    struct agreement_message *head = (struct agreement_message *)out->data;
    head->request = request;
    head->waited = a->own->stage == STAGE_JOINED ? now - a->since : 0;
    head->flags |= enclosure.flags | (value_is_in_runs ? FLAG_VALUE_IN_RUNS : 0) |
                   (dead_are_in_runs ? FLAG_DEAD_IN_RUNS : 0);
    a->setup.send(a->setup.context, rank, out->data, out->count);
}

static bool read_cuts(struct reader *reader, int size, struct letter *letter)
{
    letter->cuts = reader->next;
    for (struct cut cut; (size_t)(reader->end - reader->next) >= sizeof cut; reader->next += sizeof cut) {
        memcpy(&cut, reader->next, sizeof cut);
        if (cut.reporter < 0 || cut.reporter >= size ||
            !cuts_are_well_formed(&(struct cuts){1, {cut.rank}}, cut.reporter, size))
            return false;
    }
    letter->cut_bytes = (size_t)(reader->next - letter->cuts);
    return true;
}

static bool read_postscript(const struct agreement *a, struct reader *reader, struct letter *letter)
{
    struct agreement_postscript *postscript = &letter->postscript;
    if ((size_t)(reader->end - reader->next) < sizeof *postscript)
        return false;
    memcpy(postscript, reader->next, sizeof *postscript);
    reader->next += sizeof *postscript;
    bool is_call = letter->head->flags & FLAG_CALL, has_roll = letter->head->flags & FLAG_ROLL;
    /* A call that wanted no answer, or an answer that called, could go round for ever. */
    if (letter->head->request != (is_call ? AGREEMENT_ASK : AGREEMENT_REPORT) && (is_call || has_roll))
        return false;
    if (postscript->root < (is_call ? 0 : -1) || postscript->root >= a->setup.size ||
        !(postscript->mending >= 0) || (is_call && has_roll))
        return false;
    if (has_roll && !(letter->head->flags & FLAG_UNCHANGED))
        return roll_read(reader, a->setup.size, &letter->roll) && read_cuts(reader, a->setup.size, letter);
    return !(letter->head->flags & FLAG_BULLETIN) || roll_read(reader, a->setup.size, &letter->roll);
}

static bool is_consistent(const struct agreement *a, int from, const struct letter *letter)
{
    const struct agreement_message *head = letter->head;
    if (head->request > AGREEMENT_ACCEPT || head->stage > STAGE_DONE || !(head->waited >= 0) ||
        !cuts_are_well_formed(&head->cuts, from, a->setup.size))
        return false;
    if (set_has(&letter->dead, a->setup.rank) || set_has(&letter->dead, from) ||
        (head->accepted != 0) != (letter->value.count != 0))
        return false;
    int64_t listed = set_count(&letter->dead), deaths = a->has_relays ? letter->postscript.deaths : listed;
    if (deaths != listed && (listed > 0 || deaths > a->deaths))
        return false;
    if (head->decided > head->accepted || head->accepted > head->promised ||
        ballot_leader(head->promised) >= a->setup.size || ballot_deaths(head->promised) > deaths)
        return false;
    return head->request < AGREEMENT_PREPARE ||
           (head->promised && ballot_leader(head->promised) == from &&
            (head->request == AGREEMENT_PREPARE || head->accepted == head->promised));
}

/* The letter must be freed even if this fails. */
bool letter_read(struct agreement *a, int from, const void *body, size_t bytes, struct letter *letter)
{
    int size = a->setup.size;
    *letter = (struct letter){.head = body};
    if (from < 0 || from >= size || from == a->setup.rank || bytes < sizeof *letter->head)
        return false;
    struct reader reader = {.next = letter->head->sets, .end = (const uint8_t *)body + bytes};
    bool is_whole = set_read(&reader, size, letter->head->flags & FLAG_VALUE_IN_RUNS, &letter->value) &&
                    set_read(&reader, size, letter->head->flags & FLAG_DEAD_IN_RUNS, &letter->dead) &&
                    (!a->has_relays || read_postscript(a, &reader, letter)) && reader.next == reader.end;
    has_memory(a, !reader.is_starved);
    return is_whole && is_consistent(a, from, letter);
}

void letter_free(struct letter *letter)
{
    roll_free(&letter->value);
    roll_free(&letter->dead);
    roll_free(&letter->roll);
}
