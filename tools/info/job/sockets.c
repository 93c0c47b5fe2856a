/* Finds the sockets on which a process's jobs listen, and connects to them. */
#include "sockets.h"

#include "../allocation.h"
#include "../output.h"
#include "util/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const char name_prefix[] = "@xylem-job-"; /* the kernel shows an abstract name's first byte as @ */
static const char listening_flags[] = "00010000";
static const char ask_another[] = "ask the process of another rank";

struct inodes {
    unsigned long *items;
    size_t count;
};

struct names {
    struct phrase *items;
    size_t count;
};

/* The value of a line of /proc/PID/status, or "". */
static struct phrase status_field(int pid, const char *name)
{
    struct phrase line, value = {""};
    FILE *file = fopen(phrase("/proc/%d/status", pid).text, "re");
    while (file && !value.text[0] && fgets(line.text, sizeof line.text, file))
        if (strncmp(line.text, name, strlen(name)) == 0)
            value = phrase("%s", line.text + strlen(name));
    if (file)
        fclose(file);
    return value;
}

static void report_unreadable(int pid)
{
    int error = errno;
    struct phrase users = status_field(pid, "Uid:\t");
    if (error != EACCES && error != EPERM)
        problem("give the process id of one of the job's ranks on this host", "there is no process %d here%s",
                pid, error == ENOENT ? "" : phrase(" (%s)", strerror(error)).text);
    else if (strtoul(users.text, NULL, 10) != geteuid())
        problem("run this as that user, or as root", "process %d belongs to another user (uid %lu)", pid,
                strtoul(users.text, NULL, 10));
    else
        problem("run this as root, with the capability CAP_SYS_PTRACE",
                "the kernel does not show this user the descriptors of process %d", pid);
}

/* False if they are hidden. */
static bool list_socket_inodes(int pid, struct inodes *inodes)
{
    static const char prefix[] = "socket:[";
    DIR *folder = opendir(phrase("/proc/%d/fd", pid).text);
    if (!folder)
        return false;
    int error = 0;
    for (const struct dirent *entry; !error && (entry = readdir(folder));) {
        struct phrase target = {""};
        if (readlinkat(dirfd(folder), entry->d_name, target.text, sizeof target.text - 1) < 0)
            error = errno == EACCES || errno == EPERM ? errno : 0;
        if (strncmp(target.text, prefix, strlen(prefix)) != 0)
            continue;
        inodes->items = with_room_for_one_more(inodes->items, inodes->count, sizeof *inodes->items);
        inodes->items[inodes->count++] = strtoul(target.text + strlen(prefix), NULL, 10);
    }
    closedir(folder);
    errno = error;
    return !error;
}

static bool is_among(const struct inodes *inodes, unsigned long inode)
{
    for (size_t i = 0; i < inodes->count; i++)
        if (inodes->items[i] == inode)
            return true;
    return false;
}

/* The table has the sockets of the whole network namespace, so only those with the process's inodes count. */
static bool list_names(int pid, const struct inodes *inodes, struct names *names)
{
    FILE *table = fopen(phrase("/proc/%d/net/unix", pid).text, "re");
    if (!table)
        return false;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, table) > 0;) {
        struct phrase flags, inode, name;
        if (sscanf(line, "%*s %*s %*s %31s %*s %*s %31s %107s", flags.text, inode.text, name.text) != 3 ||
            strcmp(flags.text, listening_flags) != 0 ||
            strncmp(name.text, name_prefix, strlen(name_prefix)) != 0 ||
            !is_among(inodes, strtoul(inode.text, NULL, 10)))
            continue;
        names->items = with_room_for_one_more(names->items, names->count, sizeof name);
        names->items[names->count++] = name;
    }
    free(line);
    fclose(table);
    return true;
}

static struct names find_names(int pid)
{
    struct inodes inodes = {0};
    struct names names = {0};
    if (status_field(pid, "State:\t").text[0] == 'Z')
        problem(ask_another, "process %d has exited", pid);
    else if (!list_socket_inodes(pid, &inodes) || !list_names(pid, &inodes, &names))
        report_unreadable(pid);
    else if (names.count == 0)
        problem("give the pid of a rank, not of its launcher; the job needs two ranks or more, and a later "
                "xylem than 1.0",
                "process %d has no job", pid);
    free(inodes.items);
    return names;
}

static bool shares_namespace(int pid, const char *kind)
{
    struct stat ours, theirs;
    return stat(phrase("/proc/self/ns/%s", kind).text, &ours) != 0 ||
           stat(phrase("/proc/%d/ns/%s", pid, kind).text, &theirs) != 0 || ours.st_ino == theirs.st_ino;
}

/* An abstract name means something only in its network namespace. The owner of a rootless container gets the
 * right to enter that from its user namespace. */
static bool enter_network_of(int pid)
{
    if (shares_namespace(pid, "net"))
        return true;
    int network = open(phrase("/proc/%d/ns/net", pid).text, O_RDONLY | O_CLOEXEC);
    int users = open(phrase("/proc/%d/ns/user", pid).text, O_RDONLY | O_CLOEXEC);
    bool entered = setns(network, CLONE_NEWNET) == 0;
    if (!entered && !shares_namespace(pid, "user"))
        entered = setns(users, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0;
    if (!entered)
        problem("run this inside the job's container, or as root",
                "process %d is in another network namespace, which this one cannot enter: %s", pid,
                strerror(errno));
    descriptor_close(&network);
    descriptor_close(&users);
    return entered;
}

void report_silence(int pid)
{
    char state = status_field(pid, "State:\t").text[0];
    if (state == 'T')
        problem(phrase("continue it with `kill -CONT %d`, or %s", pid, ask_another).text,
                "process %d is stopped", pid);
    else if (state == 't')
        problem(phrase("let the debugger continue it, or %s", ask_another).text,
                "process %d is stopped by a debugger", pid);
    else
        problem(ask_another, "process %d does not answer; it may be frozen or swapped out", pid);
}

/* Gives -1 if it has recorded a problem. */
static int connect_to(int pid, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path + 1, sizeof address.sun_path - 1, name + 1);
    socklen_t address_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
    struct ucred server;
    socklen_t server_bytes = sizeof server;
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, address_bytes) != 0 ||
        getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &server, &server_bytes) != 0) {
        if (errno == EAGAIN)
            report_silence(pid);
        else
            problem("ask again", "cannot connect to a job of process %d: %s", pid, strerror(errno));
    } else if (server.pid != pid) {
        problem(phrase("ask process %d, or the process of another rank", server.pid).text,
                "process %d only holds the socket of a job that process %d started", pid, server.pid);
    } else {
        return descriptor;
    }
    descriptor_close(&descriptor);
    return -1;
}

struct connections connect_to_jobs(int pid)
{
    int leader = (int)strtol(status_field(pid, "Tgid:\t").text, NULL, 10);
    struct connections connections = {.pid = leader > 0 ? leader : pid};
    struct names names = find_names(connections.pid);
    connections.descriptors = zeroed(names.count, sizeof *connections.descriptors);
    /* A tracer's stop may be brief, so only a signal's is taken for final. */
    if (names.count > 0 && status_field(connections.pid, "State:\t").text[0] == 'T') {
        report_silence(connections.pid);
    } else if (names.count > 0 && enter_network_of(connections.pid)) {
        for (size_t i = 0; i < names.count; i++) {
            int descriptor = connect_to(connections.pid, names.items[i].text);
            if (descriptor >= 0)
                connections.descriptors[connections.count++] = descriptor;
        }
    }
    free(names.items);
    return connections;
}
