/* Hands each piece of a communicator's control mail to the part that it is for. */
#include "engine/mail.h"

#include "engine/failure.h"
#include "engine/inquiry.h"
#include "engine/mismatch.h"
#include "engine/verdict.h"
#include "util/clock.h"

#include <stdlib.h>

static void take_parting(struct engine *engine, const struct mail *mail)
{
    uint8_t parting = PARTING_GOODBYE;
    mail_read(mail, &parting, sizeof parting);
    bool is_hearsay = parting == PARTING_SAID_DEAD;
    enum fate fate = is_hearsay ? FATE_SAID_DEAD : parting == PARTING_DIED ? FATE_DEAD : FATE_LEFT;
    verdict_take_fate(engine, mail->from, fate,
                      !is_hearsay || group_is_neighbour(&engine->group, mail->from));
    /* Hearsay may overtake the notes that the rank sent last, so a contact waits for its own connection to
     * end. */
    if (engine_is_running(engine) && !(is_hearsay && group_is_in_touch(&engine->group, mail->from)))
        channel_peer_gone(engine->channel, mail->from);
}

static void take_leave(struct engine *engine, const struct mail *mail)
{
    struct claim last;
    if (mail_read(mail, &last, sizeof last)) {
        last.rank = mail->from;
        mismatch_check_claim(engine, last);
    }
    verdict_take_fate(engine, mail->from, FATE_LEFT, true);
}

static void take_link_note(struct engine *engine, const struct mail *mail)
{
    struct link_note note;
    if (engine_is_running(engine) && mail_read(mail, &note, sizeof note))
        channel_take_note(engine->channel, mail->from, &note);
}

static void take_link_down(struct engine *engine, const struct mail *mail)
{
    struct device_pair pair;
    if (engine_is_running(engine) && mail_read(mail, &pair, sizeof pair)) {
        pair.peer = mail->from;
        channel_take_hearsay(engine->channel, pair);
    }
}

static void send_mail(void *context, int rank, const void *message, size_t bytes)
{
    struct engine *engine = context;
    group_send(&engine->group, rank, MAIL_AGREEMENT, message, bytes);
}

struct agreement *engine_agreement(struct engine *engine)
{
    if (!engine->shrinking.agreement)
        engine->shrinking.agreement =
            agreement_create((struct agreement_setup){.rank = engine->group.rank,
                                                      .size = engine->group.size,
                                                      .silence = engine_silence(engine),
                                                      .patience = engine->timeout,
                                                      .send = send_mail,
                                                      .context = engine});
    return engine->shrinking.agreement;
}

/* Out of memory, this rank stays silent, and the others go on without it. */
static void take_agreement(struct engine *engine, const struct mail *mail)
{
    struct agreement *agreement = engine_agreement(engine);
    if (agreement && mail->kind == MAIL_OUTSIDE) {
        agreement_note_answer(agreement, mail->from, clock_awake());
    } else if (agreement) {
        agreement_set_held_up(agreement, group_is_held_up_elsewhere(&engine->group));
        agreement_receive(agreement, mail->from, mail->body, mail->bytes, clock_awake());
    }
}

static void take(struct engine *engine, const struct mail *mail)
{
    switch (mail->kind) {
    case MAIL_LINK_NOTE:
        take_link_note(engine, mail);
        break;
    case MAIL_LINK_DOWN:
        take_link_down(engine, mail);
        break;
    case MAIL_PARTED:
        take_parting(engine, mail);
        break;
    case MAIL_LEAVING:
        take_leave(engine, mail);
        break;
    case MAIL_FAILURE:
        failure_take_news(engine, mail);
        break;
    case MAIL_CLAIM:
        mismatch_take_claim(engine, mail);
        break;
    case MAIL_TAKEN:
    case MAIL_UNDELIVERED:
        inquiry_take_count(engine, mail);
        break;
    case MAIL_OUTSIDE:
    case MAIL_AGREEMENT:
        take_agreement(engine, mail);
        break;
    default:
        break;
    }
}

void engine_read_mail(struct engine *engine)
{
    for (struct mail *mail; (mail = group_take_mail(&engine->group)); free(mail))
        take(engine, mail);
    engine->shrinking.has_news = true;
    if (engine->group.lost_mail && engine->failure == XYLEM_OK)
        engine_fail_as_cause(engine, fail_no_memory("a control message"));
}

/* The notice carries this rank's last call, since nobody can ask it about that call once it has left. */
void engine_announce_leaving(struct engine *engine)
{
    struct signature signature = engine->trouble.history[engine->sequence % REMEMBERED_CALLS];
    struct claim last = {engine->sequence, signature.count, signature.shape, engine->group.rank};
    for (int rank = 0; rank < engine->group.size; rank++)
        if (group_is_in_touch(&engine->group, rank) && engine->trouble.ranks[rank].fate == FATE_PRESENT)
            group_send(&engine->group, rank, MAIL_LEAVING, &last, sizeof last);
}
