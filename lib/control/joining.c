/* Start-up as the other ranks see it: each finds the root, and takes the place in the tree that it is given.
 */
#include "control/joining.h"

#include "control/launcher_root.h"
#include "control/store.h"
#include "control/tree.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <errno.h>
#include <string.h>

enum {
    /* A busy root drops a caller that is slow to greet it. One that keeps doing so is some other program. */
    MOST_REDIALS = 16
};

/* On one of several addresses or ports, before the next is tried. */
static const double shortest_attempt = 2, longest_attempt = 8;
static const double root_verdict_seconds = 1; /* for the root to say why a rank's parent has gone */

struct joining {
    struct rendezvous *rendezvous;
    struct door door; /* for this rank's children */
    double started;
    const char *other_job; /* that it has found in the root's place, or null */
};

static xylem_status greet(const struct joining *joining, struct connection *connection, bool is_first,
                          enum rendezvous_frame kind)
{
    struct join join = {.identity = rendezvous_identity(joining->rendezvous->settings), .listener.v6 = {0}};
    if (joining->door.listener >= 0)
        join.listener = net_local_address(joining->door.listener);
    return rendezvous_greet(joining->rendezvous, connection, is_first, kind, join);
}

/* Where the root may be on one of several ports, another job's may be on any of them. Returns 0 or an errno.
 */
static int probe(struct joining *joining, struct connection *root, const union address *address,
                 double deadline)
{
    struct frame frame;
    const uint8_t *body;
    if (greet(joining, root, true, RENDEZVOUS_PROBE) != XYLEM_OK)
        return ENOMEM;
    int error = rendezvous_receive(root, ERROR_TEXT_BYTES, &frame, &body, deadline);
    if (!error && frame.kind == RENDEZVOUS_STILL_HERE) {
        frame_done(root);
        return 0;
    }
    /* Any failure but that of the token is this job's own, and stays to be read. */
    if (!error && frame.kind == RENDEZVOUS_FAILURE && frame.subject != XYLEM_ERR_ARGUMENT)
        return 0;
    if (error == ETIMEDOUT)
        return fail(EPROTO, "what listens at %s has not answered", address_text(address).text);
    joining->rendezvous->has_met_other_launch |=
        !error && frame.kind == RENDEZVOUS_OTHER_JOB && !joining->rendezvous->settings->spare_root_ports[0];
    const char *listener = "another program";
    if (!error && (frame.kind == RENDEZVOUS_FAILURE || frame.kind == RENDEZVOUS_OTHER_JOB))
        listener = joining->other_job =
            frame.kind == RENDEZVOUS_FAILURE ? "a job with another token" : "another job";
    return fail(EPROTO, "%s listens at %s", listener, address_text(address).text);
}

static bool probes(const struct settings *settings)
{
    return settings->spare_root_ports[0] || settings->job_identity[0];
}

static void warn_if_due(struct rendezvous *rendezvous)
{
    const struct settings *settings = rendezvous->settings;
    if (rendezvous_claim_warning(rendezvous))
        log_at(XYLEM_LOG_WARN, "start-up: rank %d of %d waits for %s (%s)%s", settings->rank, settings->size,
               rendezvous_root_name(settings), error_latest(), settings->launcher_hint);
}

/* Returns 0 or an errno. */
static int try_port(struct joining *joining, const union address *address)
{
    struct rendezvous *rendezvous = joining->rendezvous;
    struct connection *root = &rendezvous->parent.connection;
    double now = clock_awake(),
           attempt = fmin(fmax((now - joining->started) / 8, shortest_attempt), longest_attempt);
    double deadline = fmin(fmin(rendezvous->deadline, now + attempt),
                           fmax(rendezvous->warn_at, now + shortest_attempt / 2));
    int error = rendezvous_dial(root, address, deadline);
    if (!error && probes(rendezvous->settings))
        error = probe(joining, root, address, deadline);
    if (error)
        frame_disconnect(root);
    if (error && clock_awake() >= deadline)
        warn_if_due(rendezvous);
    return error;
}

bool joining_finds_twin(struct rendezvous *rendezvous, const union address *address)
{
    struct joining joining = {rendezvous, .door.listener = -1};
    struct connection other = {.socket = -1};
    double deadline = clock_awake() + shortest_attempt;
    /* A failure stays to be read, and comes from a root that is about to go. */
    bool is_twin = rendezvous_dial(&other, address, deadline) == 0 &&
                   probe(&joining, &other, address, deadline) == 0 && other.in.count == 0;
    frame_disconnect(&other);
    return is_twin;
}

/* Tries each of the root's ports. Returns 0 or an errno, with an account of all that it found. */
static int try_address(struct joining *joining, union address *address)
{
    const struct settings *settings = joining->rendezvous->settings;
    if (!settings->spare_root_ports[0])
        return try_port(joining, address);
    struct root_ports ports = rendezvous_root_ports(settings, settings->prefers_spare_ports);
    struct error_text main = {""};
    char others[ERROR_TEXT_BYTES / 2] = "";
    int outcome = ECONNREFUSED;
    for (const uint16_t *port = ports.items; *port; port++) {
        address_set_port(address, *port);
        int error = try_port(joining, address);
        if (!error)
            return 0;
        outcome = error == ECONNREFUSED ? outcome : error;
        if (*port == settings->root.port)
            main = error_copy();
        else
            text_append(others, sizeof others, "; %s",
                        error == EPROTO ? error_latest() : phrase("nor to port %u", *port).text);
    }
    return fail(outcome, "%s%s", main.text, others);
}

/* The root may start later, and its name may resolve only then. A store names it only once it listens, and a
 * rank that calls again has seen it listen, so those keep their addresses, and take a refusal as final. */
static xylem_status find_root(struct joining *joining, bool was_listening)
{
    struct rendezvous *rendezvous = joining->rendezvous;
    const struct settings *settings = rendezvous->settings;
    const char *root = rendezvous_root_name(settings), *remedy = settings_use_card(settings)
                                                                     ? "any firewall"
                                                                     : launcher_root_variables(settings).both;
    struct addresses *addresses = &rendezvous->root_addresses;
    do {
        if (!settings_use_card(settings) && !was_listening)
            addresses->count =
                rendezvous_resolve_root(rendezvous, addresses->items, LENGTH_OF(addresses->items));
        size_t refusals = 0;
        for (size_t i = 0; i < addresses->count; i++) {
            int error = try_address(joining, &addresses->items[i]);
            if (error == 0) {
                addresses->items[0] = addresses->items[i];
                joining->other_job = NULL;
                return XYLEM_OK;
            }
            refusals += error == ECONNREFUSED;
        }
        if (was_listening && refusals == addresses->count)
            return fail(XYLEM_ERR_PEER_LOST,
                        "start-up: %s closed the connection, and no longer listens (%s); look at its output",
                        root, error_latest());
        if (settings_use_card(settings) && refusals == addresses->count)
            return fail(XYLEM_ERR_PEER_LOST,
                        "start-up: rank 0 no longer listens (%s); look at its output, and check that the "
                        "store holds no keys of an earlier job and that no firewall is in the way",
                        error_latest());
        warn_if_due(rendezvous);
        rendezvous_pause(rendezvous, clock_awake() - joining->started);
    } while (clock_awake() < rendezvous->deadline);
    /* That job may have given up a moment before this rank does. */
    if (joining->other_job && !strstr(error_latest(), joining->other_job))
        error_set("%s; before that, %s listened there", error_latest(), joining->other_job);
    return fail(XYLEM_ERR_TIMEOUT, "start-up: %s is missing after %s (%s); check that it runs, and %s", root,
                phrase_seconds(settings->timeout).text, error_latest(), remedy);
}

static xylem_status open_door(struct joining *joining)
{
    struct rendezvous *rendezvous = joining->rendezvous;
    const struct settings *settings = rendezvous->settings;
    rendezvous->route = net_local_address(rendezvous->parent.connection.socket);
    if (joining->door.listener >= 0 || settings->size <= 1 + BRANCHES)
        return XYLEM_OK;
    return net_listen_within(rendezvous->route, settings->ports, settings->root.port,
                             &joining->door.listener);
}

/* The root may know why the parent has gone, and otherwise hears it from this rank. */
static xylem_status fail_to_attach(struct rendezvous *rendezvous, struct relative *root, xylem_status status)
{
    struct error_text cause = error_copy();
    struct frame frame;
    const uint8_t *body;
    bool was_shared = rendezvous->failure_is_shared;
    frame_disconnect(&rendezvous->parent.connection);
    rendezvous->parent = *root;
    if (rendezvous_receive(&rendezvous->parent.connection, ERROR_TEXT_BYTES, &frame, &body,
                           clock_awake() + root_verdict_seconds) == 0 &&
        frame.kind == RENDEZVOUS_FAILURE) {
        rendezvous->failure_is_shared = true;
        return rendezvous_take_failure(frame, body);
    }
    rendezvous->failure_is_shared = was_shared;
    return fail(status, "%s", cause.text);
}

static xylem_status call_parent(struct joining *joining, struct referral referral)
{
    struct rendezvous *rendezvous = joining->rendezvous;
    struct bytes empty = {0};
    address_take_scope(&referral.listener, &rendezvous->route);
    if (rendezvous_dial(&rendezvous->parent.connection, &referral.listener, rendezvous->deadline) != 0)
        return fail(XYLEM_ERR_PEER_LOST,
                    "start-up: rank %d is out of reach (%s); look at its output, and at any firewall between "
                    "the hosts",
                    referral.rank, error_latest());
    TRY(greet(joining, &rendezvous->parent.connection, true, RENDEZVOUS_JOIN));
    xylem_status status = tree_await_parent(rendezvous, RENDEZVOUS_ADOPTED, 0, &joining->door, &empty);
    bytes_free(&empty);
    return status;
}

static xylem_status follow_referral(struct joining *joining, struct referral referral)
{
    struct rendezvous *rendezvous = joining->rendezvous;
    struct relative root = rendezvous->parent;
    rendezvous->parent = (struct relative){{.socket = -1}, referral.rank};
    rendezvous->parent_is_root = false;
    xylem_status status = call_parent(joining, referral);
    if (status == XYLEM_OK && rendezvous_send(&root.connection, (struct frame){.kind = RENDEZVOUS_ATTACHED},
                                              NULL, rendezvous->deadline) == ENOMEM)
        status = fail_no_memory("the rendezvous");
    if (status != XYLEM_OK)
        return fail_to_attach(rendezvous, &root, status);
    frame_disconnect(&root.connection);
    return XYLEM_OK;
}

/* The root's first answer is a referral or, to a child of its own, the welcome. */
static xylem_status await_roots_answer(struct joining *joining, struct bytes *body)
{
    struct rendezvous *rendezvous = joining->rendezvous;
    for (int redials = 0;; redials++) {
        TRY(find_root(joining, redials > 0));
        TRY(open_door(joining));
        TRY(greet(joining, &rendezvous->parent.connection, !probes(rendezvous->settings), RENDEZVOUS_JOIN));
        xylem_status status = tree_await_parent(rendezvous, RENDEZVOUS_ANSWER, sizeof(struct roots_answer),
                                                &joining->door, body);
        if (!rendezvous->parent_hung_up || rendezvous->child_count || redials == MOST_REDIALS)
            return status;
        rendezvous->parent_hung_up = rendezvous->failure_is_shared = false;
        frame_disconnect(&rendezvous->parent.connection);
        rendezvous_pause(rendezvous, clock_awake() - joining->started);
    }
}

static xylem_status take_answer(struct bytes *body, struct roots_answer *answer)
{
    bool is_whole = body->count == sizeof *answer;
    if (is_whole)
        memcpy(answer, body->data, sizeof *answer);
    bytes_free(body);
    return is_whole ? XYLEM_OK : fail(XYLEM_ERR_TRANSPORT, "start-up: the root sent a malformed message");
}

static xylem_status await_welcome(struct joining *joining, struct roots_answer *welcome)
{
    struct rendezvous *rendezvous = joining->rendezvous;
    struct bytes body = {0};
    const struct appointment *appointment = rendezvous->settings->appointment;
    TRY(appointment ? card_read(rendezvous, appointment->card) : XYLEM_OK);
    TRY(rendezvous->settings->store.set ? store_find_root(rendezvous) : XYLEM_OK);
    TRY(await_roots_answer(joining, &body));
    TRY(take_answer(&body, welcome));
    if (welcome->is_welcome)
        return XYLEM_OK;
    TRY(follow_referral(joining, welcome->referral));
    TRY(tree_await_parent(rendezvous, RENDEZVOUS_ANSWER, sizeof *welcome, &joining->door, &body));
    return take_answer(&body, welcome);
}

xylem_status joining_run(struct rendezvous *rendezvous)
{
    struct joining joining = {rendezvous, .started = clock_awake()};
    struct roots_answer welcome;
    door_init(&joining.door);
    rendezvous->parent_is_root = true;
    xylem_status status = await_welcome(&joining, &welcome);
    /* Its port is free again before the control connections need one. */
    door_close(&joining.door);
    TRY(status);
    memcpy(rendezvous->key, welcome.key, sizeof welcome.key);
    /* On the root's own host its name may lead to loopback, which other hosts cannot reach. */
    if (address_is_loopback(&rendezvous->route) && !address_is_loopback(&welcome.route))
        rendezvous->route = welcome.route;
    return tree_send_down(rendezvous, RENDEZVOUS_ANSWER, &welcome, sizeof welcome);
}
