/* Opens the start-up tree, and runs rounds over it. */
#include "control/rendezvous.h"

#include "control/joining.h"
#include "control/root.h"
#include "control/tree.h"
#include "util/clock.h"
#include "util/system.h"

/* Ranks with an appointment are all waiting for it, so one that takes longer to call is lost. */
static const double punctual_seconds = 10, punctual_seconds_for_a_rank = 1e-3;

xylem_status rendezvous_open(struct rendezvous *rendezvous, const struct settings *settings)
{
    double now = clock_awake();
    rendezvous_init(rendezvous, settings);
    if (settings->appointment)
        rendezvous->deadline =
            now + fmin(settings->timeout, punctual_seconds + punctual_seconds_for_a_rank * settings->size);
    TRY(rendezvous_is_root(settings) ? root_admit_ranks(rendezvous) : joining_run(rendezvous));
    if (settings->appointment)
        rendezvous->deadline = now + settings->timeout;
    address_set_port(&rendezvous->route, 0);
    return XYLEM_OK;
}

/* Sends a subtree's records up, and replaces them with the whole tree's, which it passes down. */
static xylem_status go_up_and_down(struct rendezvous *rendezvous, size_t limit, struct bytes *records)
{
    if (!rendezvous_is_root(rendezvous->settings)) {
        TRY(tree_send(rendezvous, &rendezvous->parent, RENDEZVOUS_RECORDS, records->data, records->count));
        bytes_free(records);
        TRY(tree_await_parent(rendezvous, RENDEZVOUS_RECORDS, limit, NULL, records));
    }
    return tree_send_down(rendezvous, RENDEZVOUS_RECORDS, records->data, records->count);
}

/* `parts` has room for this rank's row and each child's subtree. */
static xylem_status merge_subtree(struct rendezvous *rendezvous, const struct roster_row *own, size_t limit,
                                  struct roster *parts, struct bytes *merged)
{
    struct bytes bodies[MOST_OFFSPRING];
    TRY(roster_pack_row(rendezvous->settings->rank, own, &parts[0].packed));
    TRY(tree_await_children(rendezvous, limit, bodies));
    for (size_t i = 0; i < rendezvous->child_count; i++)
        parts[1 + i].packed = bodies[i];
    for (size_t i = 0; i <= rendezvous->child_count; i++)
        TRY(roster_unpack(&parts[i], own));
    return roster_merge(parts, 1 + rendezvous->child_count, merged);
}

/* Each round may warn afresh, since loading a transport can hang as well as a launcher. */
static void begin_round(struct rendezvous *rendezvous)
{
    rendezvous->warn_at = clock_awake() + start_up_warning_seconds;
}

xylem_status rendezvous_share(struct rendezvous *rendezvous, const struct roster_row *own, struct roster *all)
{
    int size = rendezvous->settings->size;
    size_t limit = roster_most_bytes(own, size);
    struct roster parts[1 + MOST_OFFSPRING] = {0};
    begin_round(rendezvous);
    xylem_status status = merge_subtree(rendezvous, own, limit, parts, &all->packed);
    for (size_t i = 0; i <= MOST_OFFSPRING; i++)
        roster_free(&parts[i]);
    TRY(status);
    TRY(go_up_and_down(rendezvous, limit, &all->packed));
    TRY(roster_unpack(all, own));
    return roster_index_by_rank(all, size);
}

xylem_status rendezvous_barrier(struct rendezvous *rendezvous)
{
    struct bytes bodies[MOST_OFFSPRING], none = {0};
    begin_round(rendezvous);
    TRY(tree_await_children(rendezvous, 0, bodies));
    for (size_t i = 0; i < rendezvous->child_count; i++)
        bytes_free(&bodies[i]);
    xylem_status status = go_up_and_down(rendezvous, 0, &none);
    bytes_free(&none);
    return status;
}

static void part_from(struct relative *relative, xylem_status outcome, const char *text)
{
    if (outcome != XYLEM_OK)
        rendezvous_send_failure(&relative->connection, outcome, text);
    frame_disconnect(&relative->connection);
}

void rendezvous_close(struct rendezvous *rendezvous, xylem_status outcome)
{
    char text[ERROR_TEXT_BYTES] = "";
    if (!rendezvous->failure_is_shared)
        text_append(text, sizeof text, "rank %d (%s) could not start: ", rendezvous->settings->rank,
                    host_name().text);
    text_append(text, sizeof text, "%s", error_latest());
    part_from(&rendezvous->parent, outcome, text);
    for (size_t i = 0; i < rendezvous->child_count; i++)
        part_from(&rendezvous->children[i], outcome, text);
}
