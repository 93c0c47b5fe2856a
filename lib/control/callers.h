/* The connections that others have dialled, and the streams that come in on them. These calls need the mesh's
 * lock, and may let go of it. */
#ifndef XYLEM_CALLERS_H
#define XYLEM_CALLERS_H

#include "control/contact.h"

/* Only the mesh's thread uses it. */
struct caller {
    struct list node;
    struct mesh *mesh;
    struct connection tcp; /* closed once the caller is done with, and then freed by callers_sweep */
    struct watch watch;
    struct contact *contact; /* null for a stranger, which has not shown the key */
    uint64_t next;           /* the number of the frame to come */
};

/* Returns true if no caller is left waiting. */
bool callers_accept(struct mesh *mesh);

/* Frees those that are closed, or all of them. No event for them may be pending. */
void callers_sweep(struct mesh *mesh, bool all);

#endif
