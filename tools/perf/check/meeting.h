/* A short-lived communicator of two hosts, over chosen devices. */
#ifndef PERF_MEETING_H
#define PERF_MEETING_H

#include "check.h"
#include "variables.h"

enum {
    ANY_DEVICE = -1
};

struct meeting {
    xylem_comm *job; /* carries the store */
    int peer, tag;   /* in the job; no other meeting with that peer has this tag meanwhile */
    int rank;        /* 0 or 1 */
    int own, theirs; /* places in the two hosts' lists of devices, or ANY_DEVICE */
    struct value transport, devices;
    /* The outcome. The caller destroys the communicator. */
    xylem_comm *pair;
    xylem_status status;
    char cause[CAUSE_BYTES];
};

/* Opens them side by side, so that any number of dead devices cost one timeout. Both hosts call it. */
void open_meetings(struct meeting *meetings, size_t count);

/* Keeps the thread's last error as the cause, if the status is a failure. */
void note_outcome(struct meeting *meeting, xylem_status status);

#endif
