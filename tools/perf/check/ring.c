/* Times each device of each host against the hosts before and after it. All pairs of a round run at once, so
 * the time does not grow with the hosts. */
#include "devices.h"
#include "meeting.h"

#include "util/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NO_HOST = -1,
    TRADE_TAG = 0,
    FIRST_MEETING_TAG = 1,
    MOST_TRANSFER_BYTES = 32 << 20,
    BYTES_PER_BUDGET_SECOND = 1 << 20,
    TRANSFERS_PER_LINK = 16, /* the time of both directions, in transfers that are just long enough */
    SPARE_SECONDS = 60       /* ranks wait for a host whose devices time out */
};

/* This host's meetings with one neighbour. Side 0 is that of the lower rank, so both plan alike. */
struct visit {
    struct check *check;
    int peer, side;
    struct device_record *devices[2];
    size_t counts[2];
    bool is_matched[2][MOST_DEVICES], works[2][MOST_DEVICES];
    struct meeting meetings[2 * MOST_DEVICES];
    size_t meeting_count;
    struct device_record theirs[MOST_DEVICES];
};

static int ring_rounds(int hosts)
{
    return hosts <= 2 ? hosts - 1 : 2 + hosts % 2;
}

/* Even hosts meet the next, then odd ones do, and in an odd ring the last then meets the first. */
static int neighbour_in_round(int hosts, int round, int host)
{
    if (round == 2)
        return host == 0 ? hosts - 1 : host == hosts - 1 ? 0 : NO_HOST;
    int other = host % 2 == round ? host + 1 : host - 1;
    if (hosts % 2 == 0)
        return (other + hosts) % hosts;
    return other < hosts ? other : NO_HOST;
}

static bool trade(const struct visit *visit, const void *own, size_t own_bytes, void *theirs,
                  size_t their_bytes)
{
    const struct bench *bench = &visit->check->bench;
    xylem_request *send;

    if (!succeeded(bench,
                   xylem_send(bench->comm, own, own_bytes, XYLEM_UINT8, visit->peer, TRADE_TAG, &send)))
        return false;
    bool heard = succeeded(
        bench, xylem_recv(bench->comm, theirs, their_bytes, XYLEM_UINT8, visit->peer, TRADE_TAG, NULL));
    return succeeded(bench, xylem_wait(send)) && heard;
}

static bool trade_devices(struct visit *visit)
{
    size_t own = visit->check->device_count, theirs = 0, each = sizeof *visit->theirs;

    if (!trade(visit, &own, sizeof own, &theirs, sizeof theirs))
        return false;
    visit->devices[visit->side] = visit->check->devices;
    visit->devices[!visit->side] = visit->theirs;
    visit->counts[visit->side] = own;
    visit->counts[!visit->side] = smaller(theirs, MOST_DEVICES);
    return trade(visit, visit->check->devices, own * each, visit->theirs, visit->counts[!visit->side] * each);
}

/* The device of side `first` takes rank 0, since the lower rank's first device decides who is in reach. */
static void add_meeting(struct visit *visit, int first, int device, int other)
{
    struct meeting *meeting = &visit->meetings[visit->meeting_count];
    const struct device_record *named = &visit->devices[first][device], *own = visit->check->devices;
    bool is_first = first == visit->side;

    *meeting = (struct meeting){.job = visit->check->bench.comm,
                                .peer = visit->peer,
                                .tag = FIRST_MEETING_TAG + (int)visit->meeting_count++,
                                .rank = !is_first,
                                .own = is_first ? device : other,
                                .theirs = is_first ? other : device,
                                .transport = transport_setting(named)};
    for (int i = 0; i < (int)visit->check->device_count; i++) {
        if (i == meeting->own || (meeting->own == ANY_DEVICE && own[i].place == named->place))
            text_append(meeting->devices.text, sizeof meeting->devices.text, "%s%s",
                        meeting->devices.text[0] ? "," : "", device_setting(&own[i]).text);
    }
}

enum likeness {
    OTHER_TRANSPORT,
    SAME_TRANSPORT,
    SAME_NAME,
    SAME_SUBNET,
    SAME_SUBNET_AND_NAME
};

static int likeness(const struct device_record *a, const struct device_record *b)
{
    if (a->place != b->place)
        return OTHER_TRANSPORT;
    return (a->network && a->network == b->network ? SAME_SUBNET : SAME_TRANSPORT) +
           (strcmp(a->name, b->name) == 0);
}

static void plan_matches(struct visit *visit)
{
    for (int wanted = SAME_SUBNET_AND_NAME; wanted > OTHER_TRANSPORT; wanted--) {
        for (int a = 0; a < (int)visit->counts[0]; a++) {
            for (int b = 0; b < (int)visit->counts[1] && !visit->is_matched[0][a]; b++) {
                if (visit->is_matched[1][b] ||
                    likeness(&visit->devices[0][a], &visit->devices[1][b]) != wanted)
                    continue;
                visit->is_matched[0][a] = visit->is_matched[1][b] = true;
                add_meeting(visit, 0, a, b);
            }
        }
    }
}

/* A device's match may be the dead one, or on another fabric. So it also tries all of the other host's. */
static void plan_second_tries(struct visit *visit)
{
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < (int)visit->counts[side]; i++) {
            int untried = -(int)visit->is_matched[side][i];
            for (size_t j = 0; j < visit->counts[!side]; j++)
                untried += visit->devices[!side][j].place == visit->devices[side][i].place;
            if (!visit->works[side][i] && untried > 0)
                add_meeting(visit, side, i, ANY_DEVICE);
        }
    }
}

/* The better of two neighbours counts, so that a host's fault is not laid to those beside it. */
static void record(const struct visit *visit, const struct meeting *meeting, enum link_state state,
                   const struct link *link)
{
    struct device_record *device = &visit->check->devices[meeting->own];

    if (state == LINK_WORKS && device->state == LINK_WORKS)
        device->latency = fmin(device->latency, link->latency);
    if (state < device->state || (state == device->state && link->bandwidth <= device->bandwidth))
        return;
    if (state > device->state)
        device->latency = link->latency;
    device->state = state;
    device->peer = visit->peer;
    device->bandwidth = link->bandwidth;
    text_copy(device->peer_device, sizeof device->peer_device,
              meeting->theirs == ANY_DEVICE ? "any" : visit->theirs[meeting->theirs].name);
    text_copy(device->cause, sizeof device->cause, meeting->cause);
}

/* Both ends learn both outcomes, since one may have failed alone, and for want of memory. */
static bool agree_on_state(const struct visit *visit, const struct meeting *meeting, enum link_state *state)
{
    xylem_status own = meeting->status, theirs = XYLEM_OK;

    if (!trade(visit, &own, sizeof own, &theirs, sizeof theirs))
        return false;
    if (own == XYLEM_ERR_RESOURCE || theirs == XYLEM_ERR_RESOURCE)
        *state = LINK_UNAFFORDABLE;
    else
        *state = own == XYLEM_OK && theirs == XYLEM_OK ? LINK_WORKS : LINK_DEAD;
    return true;
}

static bool time_meeting(struct visit *visit, struct meeting *meeting)
{
    const struct bench *bench = &visit->check->bench;
    struct link link = {0};
    enum link_state state;

    if (!agree_on_state(visit, meeting, &state))
        return false;
    if (state == LINK_WORKS) {
        note_outcome(meeting, time_pair(bench, meeting->pair, PHASE_LATENCY, &link));
        if (meeting->status == XYLEM_OK)
            note_outcome(meeting, time_pair(bench, meeting->pair, PHASE_BANDWIDTH, &link));
        double their_latency = INFINITY;
        if (!agree_on_state(visit, meeting, &state) ||
            !trade(visit, &link.latency, sizeof link.latency, &their_latency, sizeof their_latency))
            return false;
        link.latency = fmin(link.latency, their_latency); /* both have timed the same round trip */
    }
    if (meeting->theirs != ANY_DEVICE)
        visit->works[!visit->side][meeting->theirs] |= state == LINK_WORKS;
    if (meeting->own != ANY_DEVICE) {
        visit->works[visit->side][meeting->own] |= state == LINK_WORKS;
        record(visit, meeting, state, state == LINK_WORKS ? &link : &(struct link){0});
    }
    return true;
}

/* Links are timed one after another, since adapters may share a bus, and all share this processor. */
static bool hold_meetings(struct visit *visit)
{
    bool ok = true;

    open_meetings(visit->meetings, visit->meeting_count);
    for (size_t i = 0; i < visit->meeting_count; i++) {
        ok = ok && time_meeting(visit, &visit->meetings[i]);
        xylem_comm_destroy(visit->meetings[i].pair);
    }
    visit->meeting_count = 0;
    return ok;
}

static bool meet_neighbour(struct visit *visit)
{
    if (!trade_devices(visit))
        return false;
    plan_matches(visit);
    if (!hold_meetings(visit))
        return false;
    plan_second_tries(visit);
    return hold_meetings(visit);
}

static bool pay_visit(struct check *check, int peer)
{
    struct visit *visit = calloc(1, sizeof *visit);

    if (!visit)
        return complain("out of memory");
    visit->check = check;
    visit->peer = peer;
    visit->side = check->rank > peer;
    bool ok = meet_neighbour(visit);
    free(visit);
    return ok;
}

static bool go_round(struct check *check, int host, double seconds)
{
    static char when[] = ", while links were timed in jobs of two with their own ranks 0 and 1";
    struct options *options = &check->options;
    int hosts = check->survey.host_count, rounds = ring_rounds(hosts);
    double transfers = (double)(rounds * TRANSFERS_PER_LINK) * (double)larger(check->device_count, 1);

    options->transfer_seconds = fmin(options->transfer_seconds, seconds / transfers);
    options->max_bytes = smaller((size_t)options->seconds * BYTES_PER_BUDGET_SECOND, MOST_TRANSFER_BYTES);
    bool ok = bench_replace_buffers(&check->bench, options->max_bytes);
    xylem_log_to(note_log_line, when);
    for (int round = 0; ok && round < rounds; round++) {
        int neighbour = neighbour_in_round(hosts, round, host);
        ok = neighbour == NO_HOST || pay_visit(check, check->survey.hosts[neighbour].rank);
    }
    xylem_log_to(note_log_line, NULL);
    return ok;
}

bool check_links(struct check *check, double seconds)
{
    const struct bench *bench = &check->bench;
    int hosts = check->survey.host_count;
    bool ok = succeeded(bench, xylem_comm_set_timeout(bench->comm, seconds + SPARE_SECONDS));

    for (int host = 0; ok && hosts > 1 && host < hosts; host++) {
        if (check->survey.hosts[host].rank == check->rank)
            ok = go_round(check, host, seconds);
    }
    /* Records that are on their way to rank 0 would slow the links that are still being timed. */
    return ok && succeeded(bench, xylem_barrier(bench->comm, NULL));
}
