/* Tells slow links from noise. Noise only ever lengthens a transfer, so a link is judged by its best time,
 * against several partners, and only a wide margin counts. */
#ifndef XYLEM_GRADES_H
#define XYLEM_GRADES_H

/* Whom link `index` of a rack's `count` is timed against in this round; itself, if it sits the round out. */
int grade_partner(int index, int count, int round);

/* The time of an ordinary link, which a quarter of those that were timed reach; the others' are infinite.
 * It sorts the times. */
double grade_ordinary(double *seconds, int count);

/* How many times as long as an ordinary link one takes: 1, or a multiple of a half from 2 up. */
double grade_slowness(double seconds, double ordinary);

#endif
