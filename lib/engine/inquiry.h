/* Finds the calls that stand still, warns of them, and fails them at their deadline. */
#ifndef XYLEM_INQUIRY_H
#define XYLEM_INQUIRY_H

#include "engine/engine.h"

/* How long a call stands still before it asks whom it waits for. */
double inquiry_delay(const struct engine *engine);

/* Takes MAIL_TAKEN or MAIL_UNDELIVERED. */
void inquiry_take_count(struct engine *engine, const struct mail *mail);

/* Returns when to look again. */
double inquiry_check_deadlines(struct engine *engine, double now);

#endif
