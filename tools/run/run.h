/* What the parts of xylem-run share. */
#ifndef XYLEM_RUN_H
#define XYLEM_RUN_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "binding.h"

/* The shell's and timeout(1)'s conventions. */
enum {
    EXIT_USAGE = 2,
    EXIT_LAUNCHER_FAILED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

struct options {
    int ranks;
    bool bind;
    bool keep_going;
    char **command;
};

/* Filled in by the front process, and read-only after that. */
struct job {
    struct options options;
    struct binding binding;
    pid_t front;
    sigset_t awaited;      /* blocked in the launcher, which takes them with sigwaitinfo */
    sigset_t callers_mask; /* restored in each rank */
};

/* Exits after --help or a mistake. */
struct options options_parse(int argc, char **argv);

/* Starts the ranks and watches over them. Returns the job's exit status once no descendant is left. */
int keeper_run(const struct job *job);

/* Returns the rank's process, or -1 with errno set. */
pid_t rank_start(const struct job *job, int rank);

/* These reach orphans too, provided that the caller is a subreaper. */
void descendants_signal(int number);
void descendants_kill_and_reap(void);

#endif
