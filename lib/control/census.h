/* Serves `xylem-info --job`: gathers what every member of the job is waiting for.
 *
 * The command connects to an abstract Unix socket. The request then floods the job from contact to contact,
 * which takes it round members that do not answer, and each report goes back the way that the request came.
 * tools/info/job/snapshot.c reads the lines. */
#ifndef XYLEM_CENSUS_H
#define XYLEM_CENSUS_H

#include "control/job.h"

/* Call it before the mesh starts. A job works without a census, so a failure is only logged. */
void census_open(struct job *job);

/* Call it after the mesh is destroyed, which has closed its sockets. */
void census_free(struct job *job);

/* On the mesh's thread, with the job's lock held. */
void census_take_mail(struct job *job, int member, struct frame frame, const uint8_t *body);

#endif
