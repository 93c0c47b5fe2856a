/* The memory that the caller has allocated or registered, for all communicators of the process. */
#ifndef XYLEM_REGISTRY_H
#define XYLEM_REGISTRY_H

#include "memory/region.h"

xylem_status registry_allocate(size_t bytes, void **memory);
xylem_status registry_free(void *memory);
xylem_status registry_register(void *memory, size_t bytes);
xylem_status registry_deregister(void *memory);

/* One operation's hold on a buffer, which stops its memory from being freed or deregistered. */
struct lease {
    struct region *region; /* null if there is no hold */
    struct region own;     /* stands in where no allocation or registration covers the buffer */
};

void lease_begin(struct lease *lease, const void *memory, size_t bytes, bool source_only);
/* For a buffer that lies within the other lease's, so that the two are pinned once. */
void lease_share(struct lease *lease, const struct lease *other);
void lease_end(struct lease *lease);

#endif
