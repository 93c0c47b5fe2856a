/* Reads the lines that a job's socket gives. A later library may add kinds of line, and fields. */
#include "snapshot.h"

#include "../allocation.h"
#include "util/settings.h"

#include <limits.h>
#include <math.h>

enum {
    KNOWN_VERSION = 1
};

const char *const need_names[] = {"posted", "watching", "waiting"};
const char *const cause_names[] = {"unknown", "silent", "late", "unmatched", "blocked", "deadlock"};
const char *const presence_names[] = {"silent", "answered", "left", "dead"};

/* The fields of a line that have not been taken. */
struct fields {
    char *rest;
    bool flawed; /* one that was taken is missing or makes no sense */
};

static const char *take_text(struct fields *fields)
{
    const char *field = strsep(&fields->rest, "\t");
    fields->flawed |= !field;
    return field ? field : "";
}

static int take_integer(struct fields *fields, int least, int most)
{
    const char *field = take_text(fields);
    char *end;
    long value = strtol(field, &end, 10);
    bool sound = end > field && !*end && value >= least && value <= most;
    fields->flawed |= !sound;
    return sound ? (int)value : least;
}

static double take_seconds(struct fields *fields)
{
    char *end;
    double seconds = strtod(take_text(fields), &end);
    fields->flawed |= *end || !isfinite(seconds) || seconds < 0;
    return seconds;
}

/* A later library may know more words, and those count as the fallback. */
static int take_word(struct fields *fields, const char *const *words, int count, int fallback)
{
    const char *field = take_text(fields);
    for (int i = 0; i < count; i++)
        if (strcmp(field, words[i]) == 0)
            return i;
    return fallback;
}

static void read_job(struct snapshot *snapshot, struct fields *fields)
{
    snapshot->version = take_integer(fields, 0, INT_MAX);
    int size = take_integer(fields, 1, MAX_RANKS);
    snapshot->asked_rank = take_integer(fields, 0, size - 1);
    if (fields->flawed || snapshot->version != KNOWN_VERSION)
        return;
    snapshot->size = snapshot->silent_count = size;
    snapshot->ranks = zeroed((size_t)size, sizeof *snapshot->ranks);
}

static void read_member(struct rank_state *state, struct fields *fields)
{
    const char *host = take_text(fields);
    int pid = take_integer(fields, 0, INT_MAX);
    if (fields->flawed || state->host)
        return;
    state->host = copy_of(host);
    state->pid = pid;
}

static void drop_stalls(struct rank_state *state)
{
    each_stall(stall, state) {
        free(stall->group_id);
        free(stall->group_name);
        free(stall->what);
        free(stall->account);
    }
    free(state->stalls);
    state->stalls = NULL;
    state->stall_count = 0;
    state->lines_due = 0;
}

static void set_presence(struct snapshot *snapshot, struct rank_state *state, enum presence presence)
{
    snapshot->silent_count -= state->presence == PRESENCE_SILENT;
    state->presence = presence;
}

/* The first whole answer stands, since a repeat may be cut off by the deadline. */
static void read_answer(struct snapshot *snapshot, struct rank_state *state, struct fields *fields)
{
    int count = take_integer(fields, 0, INT_MAX);
    if (fields->flawed || state->presence != PRESENCE_SILENT)
        return;
    drop_stalls(state);
    state->lines_due = count;
    if (count == 0)
        set_presence(snapshot, state, PRESENCE_ANSWERED);
}

static void read_stall(struct snapshot *snapshot, int rank, bool is_failure, struct fields *fields)
{
    struct rank_state *state = &snapshot->ranks[rank];
    if (state->lines_due == 0)
        return;
    if (--state->lines_due == 0)
        set_presence(snapshot, state, PRESENCE_ANSWERED);

    struct stall stall = {.rank = rank, .is_failure = is_failure, .awaited = NO_RANK, .blamed = NO_RANK};
    const char *group_id = take_text(fields), *group_name = take_text(fields);
    if (!is_failure)
        stall.rank_in_group = take_integer(fields, 0, snapshot->size - 1);
    const char *what = take_text(fields);
    if (!is_failure) {
        stall.seconds = take_seconds(fields);
        stall.awaited = take_integer(fields, NO_RANK, snapshot->size - 1);
        stall.need = take_word(fields, need_names, NEED_COUNT, NEED_WAITING);
        stall.cause = take_word(fields, cause_names, CAUSE_COUNT, CAUSE_UNKNOWN);
        stall.blamed = take_integer(fields, NO_RANK, snapshot->size - 1);
    }
    const char *account = take_text(fields);
    if (fields->flawed)
        return;
    stall.group_id = copy_of(group_id);
    stall.group_name = copy_of(group_name);
    stall.what = copy_of(what);
    stall.account = copy_of(account);
    state->stalls = with_room_for_one_more(state->stalls, state->stall_count, sizeof stall);
    state->stalls[state->stall_count++] = stall;
}

static void read_link(struct snapshot *snapshot, int rank, struct fields *fields)
{
    struct link_state link = {.rank = rank};
    const char *device = take_text(fields);
    link.peer = take_integer(fields, 0, snapshot->size - 1);
    const char *peer_device = take_text(fields);
    link.is_down = strcmp(take_text(fields), "down") == 0;
    link.seconds = take_seconds(fields);
    link.failures = take_integer(fields, 0, INT_MAX);
    const char *cause = take_text(fields);
    if (fields->flawed)
        return;
    bool is_lower = rank < link.peer;
    link.rank = is_lower ? rank : link.peer;
    link.peer = is_lower ? link.peer : rank;
    link.device = copy_of(is_lower ? device : peer_device);
    link.peer_device = copy_of(is_lower ? peer_device : device);
    link.cause = copy_of(cause);
    snapshot->links = with_room_for_one_more(snapshot->links, snapshot->link_count, sizeof link);
    snapshot->links[snapshot->link_count++] = link;
}

/* A rank that has answered and is gone went afterwards, in whichever order the two lines come. */
static void read_departure(struct snapshot *snapshot, struct rank_state *state, struct fields *fields)
{
    bool left = strcmp(take_text(fields), "left") == 0;
    if (fields->flawed || state->presence == PRESENCE_LEFT)
        return;
    drop_stalls(state);
    set_presence(snapshot, state, left ? PRESENCE_LEFT : PRESENCE_DEAD);
}

static void read_line(struct snapshot *snapshot)
{
    struct fields fields = {.rest = snapshot->line};
    const char *kind = take_text(&fields);
    if (!snapshot->ranks) {
        if (strcmp(kind, "job") == 0)
            read_job(snapshot, &fields);
        return;
    }
    int rank = take_integer(&fields, 0, snapshot->size - 1);
    if (fields.flawed)
        return;
    if (strcmp(kind, "member") == 0)
        read_member(&snapshot->ranks[rank], &fields);
    else if (strcmp(kind, "rank") == 0)
        read_answer(snapshot, &snapshot->ranks[rank], &fields);
    else if (strcmp(kind, "wait") == 0 || strcmp(kind, "broken") == 0)
        read_stall(snapshot, rank, strcmp(kind, "broken") == 0, &fields);
    else if (strcmp(kind, "link") == 0)
        read_link(snapshot, rank, &fields);
    else if (strcmp(kind, "gone") == 0)
        read_departure(snapshot, &snapshot->ranks[rank], &fields);
}

void snapshot_take(struct snapshot *snapshot, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (bytes[i] == '\n') {
            snapshot->line[snapshot->line_bytes] = '\0';
            snapshot->line_bytes = 0;
            read_line(snapshot);
        } else if (snapshot->line_bytes + 1 < sizeof snapshot->line) {
            snapshot->line[snapshot->line_bytes++] = bytes[i];
        }
    }
}

bool snapshot_is_whole(const struct snapshot *snapshot)
{
    return snapshot->version != 0 && snapshot->silent_count == 0;
}

static void free_link(const struct link_state *link)
{
    free(link->device);
    free(link->peer_device);
    free(link->cause);
}

static int compare_ends(const struct link_state *a, const struct link_state *b)
{
    int order = a->rank != b->rank ? a->rank - b->rank : a->peer - b->peer;
    order = order ? order : strcmp(a->device, b->device);
    return order ? order : strcmp(a->peer_device, b->peer_device);
}

static int by_ends_then_state(const void *first, const void *second)
{
    const struct link_state *a = first, *b = second;
    return compare_ends(a, b) ? compare_ends(a, b) : b->is_down - a->is_down;
}

static int by_state_then_ends(const void *first, const void *second)
{
    const struct link_state *a = first, *b = second;
    return a->is_down != b->is_down ? b->is_down - a->is_down : compare_ends(a, b);
}

static void merge_links(struct snapshot *snapshot)
{
    struct link_state *links = snapshot->links;
    size_t kept = 0;
    if (!links)
        return;
    qsort(links, snapshot->link_count, sizeof *links, by_ends_then_state);
    for (size_t i = 0; i < snapshot->link_count; i++)
        if (kept > 0 && compare_ends(&links[kept - 1], &links[i]) == 0)
            free_link(&links[i]);
        else
            links[kept++] = links[i];
    snapshot->link_count = kept;
    qsort(links, kept, sizeof *links, by_state_then_ends);
}

void snapshot_finish(struct snapshot *snapshot)
{
    merge_links(snapshot);
    for (int rank = 0; rank < snapshot->size; rank++)
        if (snapshot->ranks[rank].presence == PRESENCE_SILENT)
            drop_stalls(&snapshot->ranks[rank]);
}

bool snapshot_is_well(const struct snapshot *snapshot)
{
    for (int rank = 0; rank < snapshot->size; rank++)
        each_stall(stall, &snapshot->ranks[rank])
            if (!stall_is_harmless(stall))
                return false;
    return snapshot->silent_count == 0;
}

void snapshot_destroy(struct snapshot *snapshot)
{
    for (int rank = 0; rank < snapshot->size; rank++) {
        drop_stalls(&snapshot->ranks[rank]);
        free(snapshot->ranks[rank].host);
    }
    free(snapshot->ranks);
    for (size_t i = 0; i < snapshot->link_count; i++)
        free_link(&snapshot->links[i]);
    free(snapshot->links);
}
