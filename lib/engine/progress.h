/* The process's progress thread, which drives the engines that have work and no waiter. */
#ifndef XYLEM_PROGRESS_H
#define XYLEM_PROGRESS_H

#include "engine/engine.h"

/* The thread runs while any engine is enrolled. */
xylem_status progress_enrol(struct engine *engine);
void progress_withdraw(struct engine *engine);

/* From any thread, with or without the engine's lock. Unless it is urgent, the work may wait a millisecond,
 * which spares a busy caller a system call. */
void progress_summon(struct engine *engine, bool urgent);

#endif
