/* Where a job's ranks meet if no setting and no store says so. */
#ifndef XYLEM_LAUNCHER_ROOT_H
#define XYLEM_LAUNCHER_ROOT_H

#include "util/settings.h"

/* Takes the root from MASTER_ADDR and MASTER_PORT, or else from the Slurm step. With neither, it stays empty.
 */
xylem_status launcher_find_root(struct settings *settings);

/* If so, the tasks of any Slurm step are mpirun's daemons or its caller, and not the ranks. */
bool launcher_is_under_mpirun(void);

#endif
