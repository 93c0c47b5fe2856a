/* This host's own addresses, and the networks that they lie on. */
#ifndef XYLEM_INTERFACES_H
#define XYLEM_INTERFACES_H

#include "control/net.h"

#include <ifaddrs.h>

enum {
    MAX_HOST_ADDRESSES = 24
};

struct addresses {
    size_t count;
    union address items[MAX_HOST_ADDRESSES];
};

/* The caller frees them with freeifaddrs. */
xylem_status interfaces_read(struct ifaddrs **entries);

/* Equal in processes that share a loopback interface. */
uint64_t interfaces_identity(void);

/* Those at which other hosts may reach this one. The one on the route to `landmark` (a host name, or empty)
 * comes first, or failing that the one that this host's own name has. */
xylem_status interfaces_list(const char *landmark, struct addresses *own);

/* Finds this host's other addresses of the same family, and returns how many there are. */
size_t interfaces_list_others(const union address *known, union address *others, size_t capacity);

/* Drops those of another host's addresses that this one has too, as both may on a dead-end bridge. After the
 * first, which is that host's own choice, those on an attached network come before the others. */
xylem_status interfaces_sort_out(struct addresses *theirs);

#endif
