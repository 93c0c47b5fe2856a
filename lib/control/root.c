/* Start-up as the tree's root sees it: it gives each rank that calls a place in the tree. */
#include "control/root.h"

#include "control/root_listener.h"
#include "control/store.h"
#include "control/tree.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Ranks that come after start-up has failed are told why, for this long. */
static const double latecomer_seconds = 2;

/* A rank that takes longer to reach its parent is held up. */
static const double attaching_seconds = 1;

/* Ranks in the order in which they came. The first few are the root's children, and each in turn is the
 * parent of the next few. */
struct line {
    struct bytes referrals;
    size_t length;
};

struct admission {
    struct rendezvous *rendezvous;
    struct door door;
    struct line lines[2]; /* of ranks on other addresses, and on loopback */
    bool *heard;
    int unheard, unattached;
    char remedy[REMEDY_BYTES]; /* for ranks that do not come */
};

/* Ranks that cannot reach their parents come first, since they may fill the door and keep the others out. */
static void describe_missing(const struct admission *admission, const char *when)
{
    const struct visitor *earliest = NULL;
    for (const struct visitor *visitor = admission->door.visitors;
         visitor < admission->door.visitors + MOST_VISITORS; visitor++)
        if (visitor->connection.socket >= 0 && visitor->state == VISITOR_JOINING &&
            (!earliest || visitor->arrival < earliest->arrival))
            earliest = visitor;
    if (earliest && (admission->unheard == 0 || clock_awake() > earliest->referred_at + attaching_seconds))
        error_set("start-up: rank %d has not reached rank %d %s; look for a stopped process, or a firewall "
                  "between them",
                  earliest->rank, earliest->parent, when);
    else
        rendezvous_describe_missing(admission->heard, admission->rendezvous->settings->size,
                                    phrase("not joined %s", when).text, admission->remedy);
}

static xylem_status check_visitor(const struct admission *admission, const struct visitor *visitor)
{
    const struct settings *settings = admission->rendezvous->settings;
    if (visitor->size != settings->size)
        return fail(XYLEM_ERR_MISMATCH, "start-up: the setting size is %d on rank %d, and %d on rank %d",
                    visitor->size, visitor->rank, settings->size, settings->rank);
    if (visitor->rank < 0 || visitor->rank >= settings->size || admission->heard[visitor->rank])
        return fail(XYLEM_ERR_MISMATCH, "start-up: two processes claim to be rank %d; check the setting rank",
                    visitor->rank);
    return XYLEM_OK;
}

static xylem_status give_a_place(struct admission *admission, struct visitor *visitor)
{
    struct rendezvous *rendezvous = admission->rendezvous;
    admission->unheard--;
    TRY(check_visitor(admission, visitor));
    admission->heard[visitor->rank] = true;
    if (address_is_loopback(&rendezvous->route))
        rendezvous->route = net_local_address(visitor->connection.socket);

    struct line *line =
        &admission
             ->lines[visitor->join.listener.any.sa_family && address_is_loopback(&visitor->join.listener)];
    struct referral referral = {visitor->join.listener, visitor->rank};
    if (!bytes_append(&line->referrals, &referral, sizeof referral))
        return fail_no_memory("the rendezvous");
    size_t place = line->length++;
    if (place < BRANCHES) {
        tree_add_child(rendezvous, visitor);
        admission->unattached--;
        return XYLEM_OK;
    }
    memcpy(&referral, line->referrals.data + (place / BRANCHES - 1) * sizeof referral, sizeof referral);
    visitor->parent = referral.rank;
    visitor->referred_at = clock_awake();
    struct roots_answer answer = {.referral = referral, .route.v6 = {0}};
    /* A connection that has broken shows when it is next read. */
    int error = rendezvous_send(
        &visitor->connection, (struct frame){.bytes = sizeof answer, .kind = RENDEZVOUS_ANSWER}, &answer, 0);
    return error == ENOMEM ? fail_no_memory("the rendezvous") : XYLEM_OK;
}

static xylem_status hear_visitor(struct admission *admission, struct visitor *visitor)
{
    if (visitor->state != VISITOR_JOINING) {
        xylem_status status = door_hear(admission->rendezvous, &admission->door, visitor);
        admission->unheard -= status == XYLEM_ERR_MISMATCH;
        return status == XYLEM_OK && visitor->state == VISITOR_JOINING ? give_a_place(admission, visitor)
                                                                       : status;
    }
    struct relative guest = {visitor->connection, visitor->rank};
    struct hearing hearing = {0};
    xylem_status status = tree_hear(admission->rendezvous, &guest, RENDEZVOUS_ATTACHED, 0, &hearing);
    visitor->connection = guest.connection;
    if (hearing.is_impatient)
        admission->rendezvous->deadline = clock_awake();
    if (hearing.is_whole) {
        frame_disconnect(&visitor->connection);
        admission->unattached--;
    }
    return status;
}

static void await_input(const struct admission *admission, double deadline)
{
    const struct rendezvous *rendezvous = admission->rendezvous;
    struct pollfd polled[MOST_VISITORS + 1 + MOST_OFFSPRING];
    size_t count = door_list(&admission->door, polled);
    for (size_t i = 0; i < rendezvous->child_count; i++)
        polled[count++] = (struct pollfd){rendezvous->children[i].connection.socket, POLLIN, 0};
    poll(polled, count, milliseconds_until(deadline));
}

static xylem_status serve(struct admission *admission)
{
    struct rendezvous *rendezvous = admission->rendezvous;
    await_input(admission, fmin(rendezvous->deadline, rendezvous->warn_at));
    for (size_t i = 0; i < rendezvous->child_count; i++) {
        struct hearing hearing = {0};
        TRY(tree_hear(rendezvous, &rendezvous->children[i], 0, 0, &hearing));
        if (hearing.is_impatient)
            rendezvous->deadline = clock_awake();
    }
    TRY(door_accept(&admission->door));
    for (struct visitor *visitor = admission->door.visitors;
         visitor < admission->door.visitors + MOST_VISITORS; visitor++)
        if (visitor->connection.socket >= 0)
            TRY(hear_visitor(admission, visitor));
    return XYLEM_OK;
}

static xylem_status admit_all(struct admission *admission)
{
    while (admission->unattached > 0) {
        if (clock_awake() >= admission->rendezvous->deadline) {
            describe_missing(admission, "by the deadline");
            return XYLEM_ERR_TIMEOUT;
        }
        if (rendezvous_claim_warning(admission->rendezvous)) {
            describe_missing(admission, "yet");
            log_at(XYLEM_LOG_WARN, "%s%s", error_latest(), admission->rendezvous->settings->launcher_hint);
        }
        TRY(rendezvous_check_wanted(admission->rendezvous));
        TRY(serve(admission));
    }
    return XYLEM_OK;
}

static void tell_visitors(struct admission *admission, xylem_status status, const char *cause)
{
    for (struct visitor *visitor = admission->door.visitors;
         visitor < admission->door.visitors + MOST_VISITORS; visitor++) {
        if (visitor->connection.socket >= 0 && visitor->state == VISITOR_SILENT) {
            door_hear(admission->rendezvous, &admission->door, visitor);
            admission->unheard -= visitor->state != VISITOR_SILENT && visitor->connection.socket >= 0;
        }
        if (visitor->state != VISITOR_SILENT) {
            rendezvous_send_failure(&visitor->connection, status, cause);
            frame_disconnect(&visitor->connection);
        }
    }
}

/* Passes the thread's last error to every rank that has come, or comes soon. */
static void spread_failure(struct admission *admission, xylem_status status)
{
    struct rendezvous *rendezvous = admission->rendezvous;
    struct error_text cause = error_copy();
    rendezvous->failure_is_shared = true;
    for (; rendezvous->child_count > 0; rendezvous->child_count--) {
        struct connection *child = &rendezvous->children[rendezvous->child_count - 1].connection;
        rendezvous_send_failure(child, status, cause.text);
        frame_disconnect(child);
    }
    double deadline = fmin(rendezvous->deadline, clock_awake() + latecomer_seconds);
    for (tell_visitors(admission, status, cause.text); admission->unheard > 0 && clock_awake() < deadline;) {
        await_input(admission, deadline);
        if (door_accept(&admission->door) != XYLEM_OK)
            break;
        tell_visitors(admission, status, cause.text);
    }
    error_set("%s", cause.text);
}

static xylem_status open_door(struct admission *admission)
{
    struct rendezvous *rendezvous = admission->rendezvous;
    struct appointment *appointment = rendezvous->settings->appointment;
    if (!appointment)
        return rendezvous->settings->store.set
                   ? store_announce_root(rendezvous, &admission->door.listener)
                   : root_listen(rendezvous, &admission->door.listener, admission->remedy);
    card_take_token(rendezvous, appointment->card);
    admission->door.listener = appointment->listener;
    appointment->listener = -1;
    return XYLEM_OK;
}

static xylem_status open_and_admit(struct admission *admission)
{
    struct rendezvous *rendezvous = admission->rendezvous;
    const struct settings *settings = rendezvous->settings;
    TRY(random_bytes(rendezvous->key, sizeof rendezvous->key));
    text_copy(admission->remedy, sizeof admission->remedy,
              "check that every rank runs, and that no firewall keeps it from rank 0");
    TRY(open_door(admission));
    admission->heard = calloc((size_t)settings->size, sizeof *admission->heard);
    if (admission->heard)
        admission->heard[settings->rank] = true;
    xylem_status status = admission->heard ? admit_all(admission) : fail_no_memory("the rendezvous");
    if (status != XYLEM_OK)
        spread_failure(admission, status);
    return status;
}

xylem_status root_admit_ranks(struct rendezvous *rendezvous)
{
    int others = rendezvous->settings->size - 1;
    struct admission admission = {rendezvous, .unheard = others, .unattached = others};
    door_init(&admission.door);
    rendezvous->route = address_loopback(AF_INET);
    xylem_status status = open_and_admit(&admission);
    /* Closed before anyone can go on, so that this root's next communicator never reaches this listener. */
    door_close(&admission.door);
    free(admission.heard);
    for (size_t i = 0; i < LENGTH_OF(admission.lines); i++)
        bytes_free(&admission.lines[i].referrals);
    TRY(status);
    struct roots_answer welcome = {
        .is_welcome = true, .referral.listener.v6 = {0}, .route = rendezvous->route};
    memcpy(welcome.key, rendezvous->key, sizeof welcome.key);
    return tree_send_down(rendezvous, RENDEZVOUS_ANSWER, &welcome, sizeof welcome);
}
