/* What /proc tells of other processes. */
#include "util/process.h"

#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What follows the label in the process's status, or "". The kernel escapes line ends in its name there. */
static struct phrase status_field(pid_t process, const char *label)
{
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
