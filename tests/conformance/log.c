/* The log shows the choices made at `info`, and each collective at `debug`. */
#include "trial.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LOG_BYTES = 16384,
    LINE_BYTES = 1024,
    ONE_KIB = 1024
};

/* What a communicator with this XYLEM_LOG writes while it starts and runs one all-reduce. */
static void capture(const char *level, char log[LOG_BYTES])
{
    int file = memfd_create("log", MFD_CLOEXEC), original = dup(STDERR_FILENO);
    cr_assert(file >= 0 && original >= 0 && dup2(file, STDERR_FILENO) >= 0, "cannot redirect standard error");
    setenv("XYLEM_LOG", level, 1);
    xylem_comm *comm = join("ring");
    check_collective(comm, plain_shape(ONE_KIB / sizeof(float)));
    leave(comm);
    unsetenv("XYLEM_LOG");
    dup2(original, STDERR_FILENO);
    ssize_t length = pread(file, log, LOG_BYTES - 1, 0);
    cr_assert_geq(length, 0, "cannot read the log");
    log[length] = '\0';
    close(original);
    close(file);
}

static int lines_like(const char *log, const char *pattern)
{
    int count = 0;
    for (const char *end; (end = strchr(log, '\n')); log = end + 1) {
        char line[LINE_BYTES];
        snprintf(line, sizeof line, "%.*s", (int)(end - log), log);
        count += fnmatch(pattern, line, 0) == 0;
    }
    return count;
}

static void assert_lines(const char *log, const char *pattern, int wanted)
{
    cr_assert_eq(lines_like(log, pattern), wanted, "expected %d of \"%s\" in:\n%s", wanted, pattern, log);
}

static void assert_choices_explained(const char *log, xylem_comm *comm)
{
    int rank = xylem_comm_rank(comm), size = xylem_comm_size(comm);
    char ring[LINE_BYTES];
    snprintf(ring, sizeof ring, "*info: rank %d: ring: from %d by *, to %d by *; *so *", rank,
             (rank + size - 1) % size, (rank + 1) % size);
    assert_lines(log, "*info: *on device ?*, as the first of * that reaches them*", 1);
    assert_lines(log, ring, 1);
    assert_lines(log, "*info: *tree [01]: parent ?*; children ?*; *so that *", 2);
}

static void keep_line(void *context, xylem_log_level level, const char *text)
{
    size_t used = strlen(context);
    snprintf((char *)context + used, LOG_BYTES - used, "%d: %s\n", (int)level, text);
}

Case(one_host, the_callers_function_takes_the_log_until_it_is_withdrawn, ON_AUTO)
{
    static char log[LOG_BYTES], kept[LOG_BYTES];
    (void)comm;
    xylem_log_to(keep_line, kept);
    capture("debug", log);
    xylem_log_to(NULL, NULL);
    assert_lines(log, "*", 0);
    assert_lines(kept, "2: rank *: ring: *", 1);
    assert_lines(kept, "3: rank *: allreduce #*: 1 KiB by ring*/s", 1);
    size_t length = strlen(kept);
    capture("info", log);
    assert_lines(log, "*info: rank *: ring: *", 1);
    cr_assert_eq(strlen(kept), length);
    capture("warn", log);
}

/* The level belongs to the process, so the quiet one comes last. */
Case(one_host, the_log_shows_choices_at_info_and_collectives_at_debug, ON_AUTO)
{
    static char log[LOG_BYTES];
    capture("debug", log);
    assert_choices_explained(log, comm);
    assert_lines(log, "*debug: *allreduce #*: 1 KiB by ring*, [0-9]*s, [0-9]* GB/s", 1);
    capture("info", log);
    assert_choices_explained(log, comm);
    assert_lines(log, "*debug:*", 0);
    capture("warn", log);
    assert_lines(log, "*", 0);
}
