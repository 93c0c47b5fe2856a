/* The director of one chaos job: what it knows, and how it waits for the ranks and judges them. */
#ifndef XYLEM_TESTS_DIRECTOR_H
#define XYLEM_TESTS_DIRECTOR_H

#include "chaos.h"

/* What a round's harm may lead to. Sets of ranks have a bit for each id. */
struct allowance {
    bool may_fail;
    unsigned excused;    /* the ranks that may lose their place */
    unsigned culprits;   /* if there are any, the first failure of every other rank names one of them */
    double guilty_until; /* a later failure may name anyone, since the culprit was back at work */
};

struct director {
    struct setting setting;
    struct tally *tally;
    struct job *job;
    struct script *script;
    size_t draws;
    unsigned gone; /* the ranks that the others must go on without */
    struct allowance allowed;
    char history[512];
};

/* director.c. What returns false has left the reason in the job's `trouble`. */
unsigned draw(struct director *director, size_t limit);
double draw_seconds(struct director *director, double most);
int draw_rank(struct director *director, unsigned ranks);
unsigned present(const struct director *director);
__attribute__((format(printf, 2, 3))) void remember(struct director *director, const char *format, ...);
void begin_round(struct director *director);
/* Waits until the survivors have one communicator, of just themselves, and each has taken that many steps on
 * it which it began after this wait did. */
bool settle(struct director *director, int steps);
bool await_dropped(struct director *director, unsigned ranks);
void rest(struct director *director, double seconds);
bool check_agreement(const struct director *director);
bool check_failures(struct director *director);

/* harms.c. Returns once the ranks have got over it. */
bool do_harm(struct director *director);

/* cuts.c */
bool suits_network(const struct director *director, enum harm harm);
bool harm_network(struct director *director, enum harm harm);

#endif
