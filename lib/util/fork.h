/* Tells a forked child's copy of an object from the parent's own. */
#ifndef XYLEM_FORK_H
#define XYLEM_FORK_H

/* The forks between the process that loaded the library and this one. */
extern unsigned fork_depth;

#endif
