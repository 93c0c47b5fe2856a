/* Two channels over the cables, on a simulated clock. */
#include "ends.h"

#include "util/clock.h"
#include "util/numbers.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    REUSED = 0xee
};

static const double busy_step_seconds = 1e-5, idle_step_seconds = 0.05;

struct end ends[2];
void (*before_note)(void);
static bool worked[2][CABLES];

/* These take the place of the library's. */
double clock_awake(void)
{
    return simulated_time;
}

int milliseconds_until(double deadline)
{
    (void)deadline;
    return 0;
}

static void carry(void *context, int peer, const struct link_note *note)
{
    (void)context;
    struct end *end = &ends[peer];
    if (end->notes_sent - end->notes_taken == MOST_NOTES)
        cr_assert_fail("notes pile up");
    end->notes[end->notes_sent++ % MOST_NOTES] = *note;
}

static void tell(void *context, const struct link_news *news)
{
    struct end *end = context;
    worked[end - ends][news->pair.own_rail] = news->kind != NEWS_GIVEN_UP;
    end->news_of_down += news->kind == NEWS_DOWN;
}

static bool has_worked(void *context, struct device_pair pair)
{
    return worked[(struct end *)context - ends][pair.own_rail];
}

static bool never_leads_nowhere(void *context, struct device_pair pair, const char *their_device)
{
    (void)context, (void)pair, (void)their_device;
    return false;
}

static double never_cut_off(void *context, int peer)
{
    (void)context, (void)peer;
    return INFINITY;
}

static void open_end(struct end *end, double link_timeout)
{
    static const struct link_keeper keeper = {tell, has_worked, never_leads_nowhere, never_cut_off};
    static const uint8_t only_route[2];
    struct device_choice choice;
    memset(&choice, 0, sizeof choice);
    choice.transport = &cable_transport;
    choice.pkey = (int)(end - ends);
    memset(end, 0, offsetof(struct end, posted));
    memset(&end->notes_sent, 0, sizeof *end - offsetof(struct end, notes_sent));
    struct channel_owner owner = {.self = choice.pkey,
                                  .peer_count = 2,
                                  .routes = &end->route,
                                  .route_of_peer = only_route,
                                  .failure = &end->failure,
                                  .stats = &end->stats,
                                  .demand = &end->demand,
                                  .carry = carry,
                                  .context = end,
                                  .keeper = &keeper,
                                  .link_timeout = link_timeout,
                                  .latency = 0.01};
    if (route_open(&end->route, &choice, 1) != XYLEM_OK || channel_create(&owner, &end->channel) != XYLEM_OK)
        cr_assert_fail("%s", error_latest());
    route_size_slots(&end->route);
}

void ends_open(struct cabling cabling, double link_timeout)
{
    cables_begin(cabling);
    memset(worked, 0, sizeof worked);
    before_note = NULL;
    open_end(&ends[0], link_timeout);
    open_end(&ends[1], link_timeout);
}

static const uint8_t *pattern_of(uint64_t tag)
{
    static uint8_t noise[MIB];
    for (uint64_t i = 0, state = 1; !noise[MIB - 1] && i < MIB; i++)
        noise[i] = (uint8_t)((state = state * 6364136223846793005U + 1) >> 56 | (i == MIB - 1));
    return noise + tag * 997 % (MIB / 2);
}

static struct posted *prepare(int rank, uint64_t tag, uint32_t bytes, enum placing placing)
{
    struct end *end = &ends[rank];
    struct posted *posted = &end->posted[end->posted_count++];
    *posted = (struct posted){.buffer = malloc(bytes), .send.done = true};
    if (!posted->buffer || end->posted_count > MOST_TRANSFERS)
        abort();
    posted->region = (struct region){
        .base = posted->buffer, .bytes = bytes, .kind = bytes > LONGEST_ORDINARY ? REGION_USER : REGION_CALL};
    posted->transfer = (struct transfer){.data = posted->buffer,
                                         .region = placing == STAGED ? NULL : &posted->region,
                                         .tag = tag,
                                         .bytes = bytes,
                                         .peer = !rank};
    end->unfinished++;
    end->is_awake = true;
    return posted;
}

void post_send(int rank, uint64_t tag, uint32_t bytes, enum placing placing)
{
    struct posted *posted = prepare(rank, tag, bytes, placing);
    memcpy(posted->buffer, pattern_of(tag), bytes);
    channel_send(ends[rank].channel, &posted->transfer);
}

void post_receive(int rank, uint64_t tag, uint32_t bytes, enum placing placing)
{
    struct posted *posted = prepare(rank, tag, bytes, placing);
    memset(posted->buffer, 0, bytes);
    posted->transfer.flags = placing == LENT ? TRANSFER_LOAN : 0;
    channel_receive(ends[rank].channel, &posted->transfer);
}

void post_both(int sender, uint64_t tag, uint32_t bytes, enum placing placing)
{
    post_receive(!sender, tag, bytes, placing);
    post_send(sender, tag, bytes, placing);
}

void post_exchange_in_place(int rank, uint64_t tag, uint64_t reply_tag, uint32_t bytes)
{
    struct posted *posted = prepare(rank, reply_tag, bytes, IN_PLACE);
    memcpy(posted->buffer, pattern_of(tag), bytes);
    posted->send = posted->transfer;
    posted->send.tag = tag;
    posted->is_held_back = true;
    channel_send(ends[rank].channel, &posted->send);
}

static void receive_if_allowed(struct end *end, struct posted *posted)
{
    struct transfer *receive = &posted->transfer;
    if (!posted->send.done && !transfer_may_follow(&posted->send, receive->peer, receive->bytes))
        return;
    posted->is_held_back = false;
    receive->flags = posted->send.done ? 0 : TRANSFER_FOLLOWS;
    channel_receive(end->channel, receive);
    channel_flush(end->channel);
}

static bool check_ended_transfers(struct end *end)
{
    size_t unfinished = end->unfinished;
    for (struct posted *posted = end->posted; posted < end->posted + end->posted_count; posted++) {
        struct transfer *transfer = &posted->transfer;
        if (posted->is_held_back)
            receive_if_allowed(end, posted);
        if (!transfer->done || !posted->send.done || posted->is_checked)
            continue;
        if (memcmp(transfer->data, pattern_of(transfer->tag), transfer->bytes) != 0) {
            end->failure = (struct channel_failure){XYLEM_ERR_MISMATCH, .text = "a transfer's data is wrong"};
            return false;
        }
        if (transfer->flags & TRANSFER_LOAN)
            channel_release(end->channel, transfer);
        memset(posted->buffer, REUSED, transfer->bytes);
        posted->is_checked = true;
        end->unfinished--;
    }
    return end->unfinished != unfinished;
}

static bool has_work(const struct end *end)
{
    return end->unfinished || end->leaves_when_done || channel_has_work(end->channel);
}

static void go_on_leaving(struct end *end)
{
    channel_stop_matching(end->channel);
    if (!end->has_said_goodbye && !channel_has_output(end->channel)) {
        end->has_said_goodbye = true;
        channel_say_goodbye(end->channel);
    } else if (end->has_said_goodbye && channel_goodbye_is_heard(end->channel)) {
        channel_destroy(end->channel);
        end->channel = NULL;
    }
}

static bool wakes(struct end *end)
{
    struct nap nap;
    if (end->is_awake || !has_work(end))
        return end->is_awake;
    bool sleeps = channel_arm(end->channel, &nap) && !nap.brief && simulated_time < end->due;
    channel_disarm(end->channel);
    return !sleeps;
}

/* Returns true if anything happened. */
static bool step(struct end *end)
{
    bool moved = end->notes_taken != end->notes_sent;
    if (end->is_stopped || !end->channel || end->failure.status != XYLEM_OK || !(moved || wakes(end)))
        return false;
    int other = end == ends;
    if (moved && before_note)
        before_note();
    if (moved)
        channel_take_note(end->channel, other, &end->notes[end->notes_taken++ % MOST_NOTES]);
    else if (!ends[other].channel)
        channel_peer_gone(end->channel, other);
    moved |= channel_progress(end->channel);
    channel_flush(end->channel);
    moved |= check_ended_transfers(end);
    if (!moved)
        end->due = channel_watch_links(end->channel, simulated_time);
    end->is_awake = moved && has_work(end);
    if (end->leaves_when_done && !end->unfinished)
        go_on_leaving(end);
    return moved;
}

static void step_both(void)
{
    bool moved = step(&ends[0]);
    moved |= step(&ends[1]);
    moved |= ends[0].notes_taken != ends[0].notes_sent && !ends[0].is_stopped && ends[0].channel &&
             ends[0].failure.status == XYLEM_OK;
    simulated_time += moved ? busy_step_seconds : idle_step_seconds;
}

void ends_run_for(double seconds)
{
    for (double end = simulated_time + seconds; simulated_time < end;)
        step_both();
}

void ends_await_links(uint64_t count)
{
    channel_connect(ends[0].channel, 1);
    ends[0].is_awake = true;
    for (double end = simulated_time + 1; ends[0].stats.links + ends[1].stats.links < 2 * count; step_both())
        if (simulated_time > end)
            cr_assert_fail("the links do not come up");
}

static bool is_finished(const struct end *end)
{
    return !end->unfinished && !(end->leaves_when_done && end->channel);
}

bool ends_finish_within(double seconds)
{
    for (double end = simulated_time + seconds; simulated_time < end; step_both()) {
        if (ends[0].failure.status != XYLEM_OK || ends[1].failure.status != XYLEM_OK)
            return false;
        if (is_finished(&ends[0]) && is_finished(&ends[1]))
            return true;
    }
    return false;
}

bool ends_forget_transfers(void)
{
    bool intact = true;
    for (struct end *end = ends; end < ends + 2; end++) {
        for (struct posted *posted = end->posted; posted < end->posted + end->posted_count; posted++) {
            const uint8_t *bytes = posted->buffer;
            intact &= bytes[0] == REUSED && memcmp(bytes, bytes + 1, posted->transfer.bytes - 1) == 0;
            region_unpin_all(&posted->region);
            free(posted->buffer);
        }
        end->posted_count = end->unfinished = 0;
    }
    return intact;
}

void ends_close(void)
{
    channel_destroy(ends[0].channel);
    channel_destroy(ends[1].channel);
    ends_forget_transfers();
    route_release(&ends[0].route);
    route_release(&ends[1].route);
    cables_end();
}
