/* Finds out who holds up a request that stands still, warns of it, and fails it at its deadline. */
#ifndef XYLEM_INQUIRY_H
#define XYLEM_INQUIRY_H

#include "engine/engine.h"

/* Returns when to look again. */
double inquiry_check_deadlines(struct engine *engine, double now);

void inquiry_take_question(struct engine *engine, const struct mail *mail);
void inquiry_take_answer(struct engine *engine, const struct mail *mail);

#endif
