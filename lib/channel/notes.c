/* Hands each of a peer's notes to the part that it is for. */
#include "channel/breakdown.h"
#include "channel/connect.h"
#include "channel/link.h"
#include "channel/pairing.h"
#include "channel/recovery.h"
#include "channel/watch.h"

/* These return false if the note is out of turn. */

static bool take_address(struct channel *channel, struct link *link, const struct link_note *note)
{
    if (link->epoch == 0 && link->peer->pairing)
        peer_extend_round(channel, link->peer); /* until now, the peer may only have been busy */
    link_take_address(channel, link, note);
    return true;
}

static bool take_link_note(struct channel *channel, struct link *link, const struct link_note *note)
{
    bool recovers = link->peer->route->recovers;
    /* Both ends' BROKEN came before, so this is the first note of the next epoch. */
    if (recovers && link->state == LINK_DOWN && !peer_is_led_from_here(channel, link->peer) &&
        (note->kind == NOTE_ADDRESS || note->kind == NOTE_BROKEN))
        link_reopen(channel, link);
    switch (note->kind) {
    case NOTE_ADDRESS:
        return take_address(channel, link, note);
    case NOTE_READY:
        if (link->steps.has_address)
            link_take_ready(channel, link);
        return link->steps.has_address;
    case NOTE_BROKEN:
        return peer_is_probed(link->peer) && link_take_broken(channel, link, note);
    case NOTE_PROBED:
        if (link->epoch > 0)
            link_take_probed(channel, link);
        return link->epoch > 0;
    case NOTE_MOVE:
        return recovers && recovery_take_move(channel, link, note);
    case NOTE_MOVED:
        return recovers && recovery_take_moved(channel, link, note);
    default:
        return false;
    }
}

static bool take_note(struct channel *channel, struct peer *peer, const struct link_note *note)
{
    switch (note->kind) {
    case NOTE_GOODBYE:
        peer->said_goodbye = true;
        peer_mark_leaving(channel, peer, note->sent);
        peer_check_leaving(channel, peer);
        return true;
    case NOTE_HEARD:
        peer->heard = true;
        return true;
    case NOTE_QUERY:
    case NOTE_RECEIPT:
        return peer->route->recovers && watch_take_note(channel, peer, note);
    case NOTE_RAIL:
    case NOTE_UNREACHABLE:
        return peer->pairing && pairing_take_note(channel, peer, note);
    default:
        if (note->link >= peer->link_count && !(peer->pairing && pairing_take_note(channel, peer, note)))
            return false;
        return take_link_note(channel, peer->links[note->link], note);
    }
}

void channel_take_note(struct channel *channel, int rank, const struct link_note *note)
{
    bool introduces = note->kind == NOTE_ADDRESS || note->kind == NOTE_RAIL || note->kind == NOTE_BROKEN;
    struct peer *peer = introduces ? peer_for(channel, rank) : channel->peer_at[rank];
    if (peer && (peer->gone || (peer->severed && note->kind != NOTE_HEARD)))
        return;
    if (peer)
        peer->introduced |= introduces;
    bool introduced = peer && peer->introduced;
    if (note->kind == NOTE_GOODBYE && !introduced)
        channel_peer_gone(channel, rank);
    else if (!channel_failed(channel) && !(introduced && take_note(channel, peer, note)))
        channel_fail_protocol(channel, peer, "sent a note out of turn");
}
