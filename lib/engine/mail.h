/* Hands each piece of a communicator's control mail to the part that it is for. */
#ifndef XYLEM_MAIL_H
#define XYLEM_MAIL_H

#include "engine/engine.h"

void engine_read_mail(struct engine *engine);
void engine_announce_leaving(struct engine *engine);

/* The agreement on survivors, made on first use. Null if memory runs out. */
struct agreement *engine_agreement(struct engine *engine);

#endif
