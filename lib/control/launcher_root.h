/* Where a job's ranks meet if no setting and no store says so. */
#ifndef XYLEM_LAUNCHER_ROOT_H
#define XYLEM_LAUNCHER_ROOT_H

#include "util/settings.h"

/* Takes the root from MASTER_ADDR and MASTER_PORT, or else from the Slurm step. With neither, it stays empty.
 */
xylem_status launcher_find_root(struct settings *settings);

/* The variables that gave the root, for errors to name. */
struct root_variables {
    const char *host, *port, *both;
};

struct root_variables launcher_root_variables(const struct settings *settings);

/* If so, the tasks of any Slurm step are mpirun's daemons or its caller, and not the ranks. */
bool launcher_is_under_mpirun(void);

#endif
