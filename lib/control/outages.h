/* Remembers which pairs of devices have worked and which are down, for all of a process's communicators. So
 * the user hears of a dead link once, and only one communicator has to wait to find it. */
#ifndef XYLEM_OUTAGES_H
#define XYLEM_OUTAGES_H

#include "channel/channel.h"
#include "control/group.h"

/* An entry of the job's `device_pairs`. The job's lock guards it. */
struct pair_record {
    struct keyed entry;
    int member;
    char own_device[XYLEM_DEVICE_NAME_BYTES], their_device[XYLEM_DEVICE_NAME_BYTES];
    bool is_down, is_given_up, was_warned_of;
    double since; /* when it went down, or came back */
    unsigned failures;
    char *cause; /* of the latest; may be null */
};

/* The peers in these are ranks of the group. */
void outages_take_news(struct group *group, const struct link_news *news);
bool outages_has_worked(struct group *group, struct device_pair pair);
bool outages_leads_nowhere(struct group *group, struct device_pair pair, const char *their_device);

void outages_clear(struct job *job);

#endif
