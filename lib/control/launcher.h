/* What mpirun, srun and torchrun tell a process about its job. */
#ifndef XYLEM_LAUNCHER_H
#define XYLEM_LAUNCHER_H

#include "util/settings.h"

/* "torchrun", "Open MPI", "PMI", "PMIx" or "Slurm". Null if none started this process, or if the settings
 * leave nothing to it. This reads only the environment. */
const char *launcher_name(const struct settings *settings);

/* Fills in the rank, the size, the root and the identity, where the settings leave them open. Whatever it
 * returns, call launcher_leave once start-up has ended. */
xylem_status launcher_consult(struct settings *settings);
void launcher_leave(void);

#endif
