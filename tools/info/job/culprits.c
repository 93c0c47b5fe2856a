/* Works out from a snapshot who holds up the job.
 *
 * Each rank says whom it blames, but that may be a second old, and a young wait blames nobody yet. So every
 * blame is checked against what the blamed rank says of itself. */
#include "culprits.h"

#include "../allocation.h"

const char *const fault_names[] = {"dead", "silent", "left", "deadlock", "unreachable", "late"};

enum {
    NO_CULPRIT = -1
};

struct search {
    const struct snapshot *snapshot;
    struct culprits found;
    int *culprit_of;   /* for each rank, the place in `found` of the culprit that it is part of */
    int *leads_to;     /* for each rank, the place of a culprit at the end of its chain of waits */
    bool *is_held;     /* for each rank, whether it is blocked in a call that waits for a known other rank */
    bool *is_in_doubt; /* for each rank, whether it leads to a circle that may yet prove a deadlock */
};

static int suspect_of(const struct stall *stall)
{
    return stall->blamed != NO_RANK ? stall->blamed : stall->awaited;
}

static int add_culprit(struct search *search, enum fault fault, const struct stall *witness)
{
    struct culprits *found = &search->found;
    found->items[found->count] = (struct culprit){.fault = fault, .witness = witness};
    return (int)found->count++;
}

static void add_member(struct search *search, int place, int rank)
{
    ranks_add(&search->found.items[place].members, rank);
    search->culprit_of[rank] = place;
}

static bool may_be_in_a_deadlock(const struct search *search, const struct stall *stall)
{
    if (stall->is_failure || stall->awaited == NO_RANK)
        return false;
    if (stall->cause == CAUSE_DEADLOCK)
        return true;
    return stall->cause != CAUSE_SILENT && stall->cause != CAUSE_BLOCKED && stall->need == NEED_WAITING &&
           stall->awaited != stall->rank && search->is_held[suspect_of(stall)];
}

static bool circles_more_surely(const struct stall *stall, const struct stall *other)
{
    if ((stall->cause == CAUSE_DEADLOCK) != (other->cause == CAUSE_DEADLOCK))
        return stall->cause == CAUSE_DEADLOCK;
    if ((stall->cause == CAUSE_UNKNOWN) != (other->cause == CAUSE_UNKNOWN))
        return other->cause == CAUSE_UNKNOWN;
    return stall->need != other->need ? stall->need > other->need : stall->seconds > other->seconds;
}

static void choose_circling_calls(struct search *search)
{
    const struct snapshot *snapshot = search->snapshot;
    const struct stall **circling = search->found.circling;
    for (int rank = 0; rank < snapshot->size; rank++)
        each_stall(stall, &snapshot->ranks[rank])
            search->is_held[rank] |=
                stall->need == NEED_WAITING && stall->awaited != NO_RANK && stall->awaited != rank;
    for (int rank = 0; rank < snapshot->size; rank++)
        each_stall(stall, &snapshot->ranks[rank])
            if (may_be_in_a_deadlock(search, stall) &&
                (!circling[rank] || circles_more_surely(stall, circling[rank])))
                circling[rank] = stall;
}

static const struct stall *find_on_circle(const struct stall *const *circling, int first, enum cause cause)
{
    const struct stall *stall = circling[first];
    while (stall->cause != cause && stall->awaited != first)
        stall = circling[stall->awaited];
    return stall->cause == cause ? stall : NULL;
}

/* Ranks also wait in a circle when a link is slow or dead. So a circle on which some member has yet to hear
 * why it waits is a deadlock only if another has found it to be one. */
static void add_circle(struct search *search, int first)
{
    const struct stall **circling = search->found.circling;
    const struct stall *witness = find_on_circle(circling, first, CAUSE_DEADLOCK);
    if (!witness && find_on_circle(circling, first, CAUSE_UNKNOWN)) {
        for (int rank = first; !search->is_in_doubt[rank]; rank = circling[rank]->awaited)
            search->is_in_doubt[rank] = true;
        return;
    }
    int place = add_culprit(search, FAULT_DEADLOCK, witness ? witness : circling[first]);
    for (int rank = first; search->culprit_of[rank] == NO_CULPRIT; rank = circling[rank]->awaited) {
        add_member(search, place, rank);
        search->leads_to[rank] = place;
    }
}

/* Each rank has one call to follow, so a walk that meets its own track has found a circle. */
static void find_circles(struct search *search)
{
    const struct stall **circling = search->found.circling;
    int *walk_of = zeroed((size_t)search->snapshot->size, sizeof *walk_of);
    for (int start = 0; start < search->snapshot->size; start++) {
        int end = start;
        for (; circling[end] && walk_of[end] == 0; end = circling[end]->awaited)
            walk_of[end] = start + 1;
        if (walk_of[end] == start + 1)
            add_circle(search, end);
        for (int rank = start; rank != end; rank = circling[rank]->awaited) {
            search->leads_to[rank] = search->leads_to[end];
            search->is_in_doubt[rank] = search->is_in_doubt[end];
        }
    }
    free(walk_of);
}

/* Gives FAULT_COUNT if the suspect is not to blame. A trusting search takes the library's word. */
static enum fault fault_of(const struct search *search, const struct stall *stall, int suspect, bool trusting)
{
    enum presence presence = search->snapshot->ranks[suspect].presence;
    if (presence == PRESENCE_DEAD || presence == PRESENCE_LEFT)
        return presence == PRESENCE_DEAD ? FAULT_DEAD : FAULT_LEFT;
    if (presence == PRESENCE_SILENT && (stall->cause == CAUSE_SILENT || !search->snapshot->cut_short))
        return FAULT_SILENT;
    if (stall->cause == CAUSE_SILENT || stall->cause == CAUSE_BLOCKED)
        return FAULT_UNREACHABLE;
    if (stall->cause == CAUSE_UNKNOWN)
        return presence == PRESENCE_ANSWERED && search->snapshot->ranks[suspect].stall_count == 0
                   ? FAULT_LATE
                   : FAULT_COUNT;
    trusting &= !search->is_in_doubt[suspect];
    if (stall->cause == CAUSE_DEADLOCK)
        return trusting ? FAULT_DEADLOCK : FAULT_COUNT;
    return trusting || !search->is_held[suspect] ? FAULT_LATE : FAULT_COUNT;
}

static int culprit_behind(struct search *search, const struct stall *stall, bool trusting)
{
    int suspect = suspect_of(stall);
    if (stall == search->found.circling[stall->rank] && search->leads_to[stall->rank] != NO_CULPRIT)
        return search->leads_to[stall->rank];
    if (suspect == NO_RANK)
        return NO_CULPRIT;
    enum fault fault = fault_of(search, stall, suspect, trusting);
    if (fault != FAULT_COUNT && search->culprit_of[suspect] == NO_CULPRIT)
        add_member(search, add_culprit(search, fault, stall), suspect);
    return search->culprit_of[suspect];
}

static bool awaits(const struct search *search, const struct stall *stall, int place)
{
    return stall->awaited != NO_RANK && search->culprit_of[stall->awaited] == place;
}

/* A call that waits for the culprit itself is the best witness. */
static void add_victim(struct search *search, int place, const struct stall *stall)
{
    struct culprit *culprit = &search->found.items[place];
    ranks_add(&culprit->held_up, stall->rank);
    search->leads_to[stall->rank] = place;
    if (awaits(search, stall, place) && !awaits(search, culprit->witness, place))
        culprit->witness = stall;
}

static void follow_blame(struct search *search, bool trusting)
{
    for (int rank = 0; rank < search->snapshot->size; rank++) {
        each_stall(stall, &search->snapshot->ranks[rank]) {
            int place = stall_is_harmless(stall) ? NO_CULPRIT : culprit_behind(search, stall, trusting);
            if (place != NO_CULPRIT && search->culprit_of[rank] != place)
                add_victim(search, place, stall);
        }
    }
}

/* A young wait blames nobody yet, but shares the fate of the rank that it waits for. */
static void follow_chains(struct search *search)
{
    for (bool grew = true; grew;) {
        grew = false;
        for (int rank = 0; rank < search->snapshot->size; rank++) {
            each_stall(stall, &search->snapshot->ranks[rank]) {
                if (search->leads_to[rank] != NO_CULPRIT || search->culprit_of[rank] != NO_CULPRIT ||
                    stall_is_harmless(stall) || stall->awaited == NO_RANK ||
                    search->leads_to[stall->awaited] == NO_CULPRIT)
                    continue;
                add_victim(search, search->leads_to[stall->awaited], stall);
                grew = true;
            }
        }
    }
}

/* A failure's text gives its cause first, by rank and pid. */
static int lost_rank_in(const struct snapshot *snapshot, const struct stall *failure)
{
    const char *mention = strstr(failure->account, "rank ");
    long rank = mention ? strtol(mention + strlen("rank "), NULL, 10) : NO_RANK;
    if (rank < 0 || rank >= snapshot->size || snapshot->ranks[rank].presence == PRESENCE_ANSWERED)
        return NO_RANK;
    return strstr(mention, phrase("pid %d", snapshot->ranks[rank].pid).text) ? (int)rank : NO_RANK;
}

/* This comes last, since a job that has shrunk may keep the communicator that failed. */
static void follow_failures(struct search *search)
{
    for (int rank = 0; rank < search->snapshot->size; rank++) {
        each_stall(stall, &search->snapshot->ranks[rank]) {
            int lost = stall->is_failure ? lost_rank_in(search->snapshot, stall) : NO_RANK;
            enum fault fault = lost == NO_RANK ? FAULT_COUNT : fault_of(search, stall, lost, true);
            if (fault == FAULT_COUNT)
                continue;
            if (search->culprit_of[lost] == NO_CULPRIT)
                add_member(search, add_culprit(search, fault, stall), lost);
            add_victim(search, search->culprit_of[lost], stall);
        }
    }
}

static int gravest_first(const void *first, const void *second)
{
    const struct culprit *a = first, *b = second;
    if (a->fault != b->fault)
        return (int)a->fault - (int)b->fault;
    if (a->held_up.count != b->held_up.count)
        return a->held_up.count > b->held_up.count ? -1 : 1;
    return a->members.items[0] - b->members.items[0];
}

struct culprits culprits_find(const struct snapshot *snapshot)
{
    size_t size = (size_t)snapshot->size;
    struct search search = {.snapshot = snapshot,
                            .found.items = zeroed(size, sizeof(struct culprit)), /* no rank is in two */
                            .found.circling = zeroed(size, sizeof(void *)),
                            .culprit_of = zeroed(size, sizeof(int)),
                            .leads_to = zeroed(size, sizeof(int)),
                            .is_held = zeroed(size, sizeof(bool)),
                            .is_in_doubt = zeroed(size, sizeof(bool))};
    for (size_t rank = 0; rank < size; rank++)
        search.culprit_of[rank] = search.leads_to[rank] = NO_CULPRIT;
    choose_circling_calls(&search);
    find_circles(&search);
    follow_blame(&search, false);
    if (search.found.count == 0)
        follow_blame(&search, true);
    follow_chains(&search);
    if (search.found.count == 0)
        follow_failures(&search);
    for (size_t i = 0; i < search.found.count; i++)
        ranks_tidy(&search.found.items[i].held_up);
    qsort(search.found.items, search.found.count, sizeof *search.found.items, gravest_first);
    free(search.culprit_of);
    free(search.leads_to);
    free(search.is_held);
    free(search.is_in_doubt);
    return search.found;
}

void culprits_destroy(struct culprits *culprits)
{
    for (size_t i = 0; i < culprits->count; i++) {
        free(culprits->items[i].members.items);
        free(culprits->items[i].held_up.items);
    }
    free(culprits->items);
    free((void *)culprits->circling);
}
