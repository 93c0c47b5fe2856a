/* What /proc tells of other processes. */
#include "util/process.h"

#include "util/streams.h"
#include "util/system.h"
#include "util/text.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What follows the label in the process's status, or "". The kernel escapes line ends in its name there. */
static struct phrase status_field(pid_t process, const char *label)
{
    RESERVE_STANDARD_STREAMS();
    struct phrase line, value = {""};
    FILE *status = fopen(phrase("/proc/%d/status", process).text, "re");
    while (status && !value.text[0] && fgets(line.text, sizeof line.text, status))
        if (strncmp(line.text, label, strlen(label)) == 0)
            value = phrase("%s", line.text + strlen(label));
    if (status)
        (void)fclose(status);
    return value;
}

pid_t process_parent(pid_t process)
{
    return (pid_t)strtol(status_field(process, "PPid:").text, NULL, 10);
}

/* The owner of its folder would not do: any process can give that to root, by forbidding core dumps. */
bool process_is_trusted(pid_t process)
{
    const int kinds = 4; /* real, effective, saved, and for files */
    struct phrase users = status_field(process, "Uid:");
    char *rest = users.text;
    for (int kind = 0; kind < kinds; kind++) {
        const char *start = rest;
        unsigned long user = strtoul(start, &rest, 10);
        if (rest == start || (user != 0 && user != geteuid()))
            return false;
    }
    return true;
}

bool process_has_ended(pid_t process)
{
    /* A signal would reach a zombie too, and /proc calls a process a zombie once its first thread has ended.
     */
    RESERVE_STANDARD_STREAMS();
    int handle = (int)syscall(SYS_pidfd_open, process, 0);
    bool has_ended =
        handle < 0 ? errno == ESRCH : poll(&(struct pollfd){.fd = handle, .events = POLLIN}, 1, 0) > 0;
    descriptor_close(&handle);
    return has_ended;
}

uint64_t process_space(void)
{
    struct stat space;
    return stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0;
}
