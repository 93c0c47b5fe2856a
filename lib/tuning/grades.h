/* Tells slow links from noise. Noise only ever lengthens a transfer, so a link is judged by its best time,
 * against several partners. To be slow, that must lag far behind the others' median, which noise raises. */
#ifndef XYLEM_GRADES_H
#define XYLEM_GRADES_H

#include <stdbool.h>

enum {
    MOST_ROUNDS = 6
};

/* One link's, in ascending order. Starts zeroed. */
struct times {
    int count;
    double seconds[MOST_ROUNDS];
};

/* An ordinary link's best and median times: those that a quarter of the links reach. 0 if none was timed. */
struct standard {
    double best, median;
};

/* Whom link `index` of a rack's `count` is timed against in this round; itself, if it sits the round out. */
int grade_partner(int index, int count, int round);

void times_add(struct times *times, double seconds);

/* `spare` has room for a number for each link. */
struct standard grade_standard(const struct times *links, int count, double *spare);

/* Whether a best time would be slow, were there no noise. */
bool grade_is_suspect(double seconds, struct standard standard);

/* Whether noise could be all that makes it a suspect. */
bool grade_is_doubtful(double seconds, struct standard standard);

/* How many times as long as an ordinary link one takes: 1, or a multiple of a half from 2 up. */
double grade_slowness(double seconds, struct standard standard);

#endif
