/* Hands each piece of a communicator's control mail to the part that it is for. */
#ifndef XYLEM_MAIL_H
#define XYLEM_MAIL_H

#include "engine/engine.h"

void engine_read_mail(struct engine *engine);
void engine_announce_leaving(struct engine *engine);

/* How long a rank may leave a shrink's question unanswered. Its library answers even while its caller
 * computes, so this need only outlast a busy host. */
static inline double engine_silence(const struct engine *engine)
{
    const double longest_seconds = 3;
    return fmin(longest_seconds, engine->timeout);
}

/* The agreement on survivors, made on first use. Null if memory runs out. */
struct agreement *engine_agreement(struct engine *engine);

#endif
