/* Two channels over the cables, driven as an engine would drive them: an end sleeps unless a note, an event
 * or its own deadline wakes it, and one with nothing to do hears only of notes. */
#ifndef ENDS_H
#define ENDS_H

#include "cables.h"

#include "channel/channel.h"

enum {
    LONGEST_ORDINARY = 4 * LONGEST_WRITE, /* a longer buffer is registered, so its sender keeps no copy */
    MOST_TRANSFERS = 96,
    MOST_NOTES = 256
};

enum placing {
    IN_PLACE,
    STAGED,
    LENT /* the send is in place */
};

struct posted {
    struct transfer transfer;
    struct region region;
    uint8_t *buffer;
    bool is_checked;
    struct transfer send; /* of an exchange in place, while `transfer` is its receive */
    bool is_held_back;
};

struct end {
    struct route route;
    struct channel *channel;
    struct channel_failure failure;
    struct channel_stats stats;
    struct channel_demand demand;
    struct posted posted[MOST_TRANSFERS];
    size_t posted_count, unfinished;

    struct link_note notes[MOST_NOTES]; /* a ring of those on their way to it */
    size_t notes_sent, notes_taken;
    double due;
    bool is_awake, is_stopped;
    bool leaves_when_done, has_said_goodbye;
    unsigned news_of_down;
};

extern struct end ends[2];
extern void (*before_note)(void);

void ends_open(struct cabling cabling, double link_timeout);
void ends_await_links(uint64_t count);
void ends_close(void);

/* A buffer is checked when its transfer ends, and then overwritten, as its owner might. */
void post_send(int rank, uint64_t tag, uint32_t bytes, enum placing placing);
void post_receive(int rank, uint64_t tag, uint32_t bytes, enum placing placing);
void post_both(int sender, uint64_t tag, uint32_t bytes, enum placing placing);

/* Sends in place, and receives the peer's reply into the same buffer as soon as the channel allows. */
void post_exchange_in_place(int rank, uint64_t tag, uint64_t reply_tag, uint32_t bytes);

void ends_run_for(double seconds);

/* False if an end fails, or if the time passes first. */
bool ends_finish_within(double seconds);

/* Whether every buffer is still as its owner left it. Their places can then be used again. */
bool ends_forget_transfers(void);

#endif
