/* Gives a job's snapshot as JSON, with nothing folded or left out. */
#include "../output.h"
#include "job.h"

#include <math.h>

static void put_rank(const char *name, int rank)
{
    put_number(name, rank == NO_RANK ? NAN : (double)rank);
}

static void put_identity(const struct snapshot *snapshot, int rank)
{
    const struct rank_state *state = &snapshot->ranks[rank];
    put_rank("rank", rank);
    put_text("host", state->host);
    put_number("pid", state->host ? (double)state->pid : NAN);
}

static void put_culprit(const struct snapshot *snapshot, const struct culprit *culprit)
{
    open_object(NULL);
    put_text("fault", fault_names[culprit->fault]);
    open_array("members");
    for (size_t i = 0; i < culprit->members.count; i++) {
        open_object(NULL);
        put_identity(snapshot, culprit->members.items[i]);
        close_object();
    }
    close_array();
    open_array("holds_up");
    for (size_t i = 0; i < culprit->held_up.count; i++)
        put_rank(NULL, culprit->held_up.items[i]);
    close_array();
    put_text("account", culprit->witness->account);
    close_object();
}

static void put_stalls(const struct rank_state *state, bool failures)
{
    open_array(failures ? "failures" : "calls");
    each_stall(stall, state) {
        if (stall->is_failure != failures)
            continue;
        open_object(NULL);
        put_text("group_id", stall->group_id);
        put_text("group", stall->group_name);
        put_text(failures ? "status" : "call", stall->what);
        if (!failures) {
            put_rank("rank_in_group", stall->rank_in_group);
            put_number("seconds", stall->seconds);
            put_rank("awaits", stall->awaited);
            put_text("attention", need_names[stall->need]);
            put_text("blame", cause_names[stall->cause]);
            put_rank("blames", stall->blamed);
        }
        put_text("account", stall->account);
        close_object();
    }
    close_array();
}

static void put_link(const struct link_state *link)
{
    open_object(NULL);
    put_rank("rank", link->rank);
    put_text("device", link->device);
    put_rank("peer", link->peer);
    put_text("peer_device", link->peer_device);
    put_text("state", link->is_down ? "down" : "up");
    put_number("seconds", link->seconds);
    put_number("failures", link->failures);
    put_text("cause", link->cause);
    close_object();
}

void put_snapshot(const struct snapshot *snapshot, const struct culprits *culprits)
{
    open_object(NULL);
    put_number("size", snapshot->size);
    put_rank("asked_rank", snapshot->asked_rank);
    put_truth("well", snapshot_is_well(snapshot));
    put_truth("cut_short", snapshot->cut_short);
    open_array("culprits");
    for (size_t i = 0; i < culprits->count; i++)
        put_culprit(snapshot, &culprits->items[i]);
    close_array();
    open_array("links");
    for (size_t i = 0; i < snapshot->link_count; i++)
        put_link(&snapshot->links[i]);
    close_array();
    open_array("ranks");
    for (int rank = 0; rank < snapshot->size; rank++) {
        open_object(NULL);
        put_identity(snapshot, rank);
        put_text("state", presence_names[snapshot->ranks[rank].presence]);
        put_stalls(&snapshot->ranks[rank], false);
        put_stalls(&snapshot->ranks[rank], true);
        close_object();
    }
    close_array();
    close_object();
}
