/* Decides which host links are slow. The survey at start-up and `xylem-perf links` both compile grades.c, so
 * it must depend on nothing else in the library. */
#ifndef XYLEM_GRADES_H
#define XYLEM_GRADES_H

#include <stdbool.h>

/* The rule, which both surveys apply. Noise only ever lengthens a transfer, and so does a slow partner, so
 * each host link is judged by its best time against several partners. */

/* Sorts the values, and returns the one at index `n`. */
double grade_nth_smallest(double *values, int count, int n);

/* Takes a time for each host link, and sorts them. Returns an ordinary host link's time, which is the one
 * that a quarter of them reach, or 0 if there are none. */
double grade_ordinary(double *seconds, int count);

/* Both times must be for the same number of bytes. */
bool grade_is_slow(double seconds, double ordinary);

/* The rest serves the survey at start-up. Its transfers are brief and its hosts may be busy, so it applies
 * the rule only to times that scheduling cannot explain. These guards can withhold the verdict "slow", but
 * never give it where the rule does not. */

enum {
    MOST_ROUNDS = 6
};

/* The times of one host link, in ascending order. The struct starts zeroed. */
struct times {
    int count;
    double seconds[MOST_ROUNDS];
};

/* An ordinary host link's best and median times. The gap between them shows how noisy the timing was. */
struct standard {
    double best, median;
};

/* Returns the partner in this round of host link `index`, of a rack's `count`. One that sits the round out
 * is its own partner. */
int grade_partner(int index, int count, int round);

void times_add(struct times *times, double seconds);

/* Leaves out the host links that were never timed. `spare` has room for `count` numbers. */
struct standard grade_standard(const struct times *host_links, int count, double *spare);

/* Whether a best time is measurably slow beside an ordinary host link's best. */
bool grade_is_suspect(double seconds, struct standard standard);

/* Whether it is a suspect that noise alone could have made one, so that it is worth timing again. */
bool grade_is_doubtful(double seconds, struct standard standard);

/* Returns 1 unless the time is measurably slow even beside an ordinary host link's median. Otherwise returns
 * how many times as long as an ordinary one it takes, to the nearest half. */
double grade_slowness(double seconds, struct standard standard);

#endif
