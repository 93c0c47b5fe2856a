/* Hosts in network namespaces, joined by a router that can drop or reset what passes between them. */
#include "network.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ROOT_PORT = 29400,
    FIRST_NETWORK = 78
};

/* Host H is 10.78.H.1, and its router is 10.78.H.254. A second network is 10.79. */
const char network_root[] = "10.78.0.1:29400";

struct text {
    char letters[4096];
};

/* Where this rank tells the port of its control connections. */
static atomic_int *control_port;

__attribute__((format(printf, 2, 3))) static void append(struct text *text, const char *format, ...)
{
    size_t length = strlen(text->letters);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->letters + length, sizeof text->letters - length, format, arguments);
    va_end(arguments);
}

static bool write_file(const char *path, const char *text)
{
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool is_written = write(file, text, strlen(text)) >= 0;
    close(file);
    return is_written;
}

/* Returns the number of lines that the command printed, or -1 if it failed. */
static int try_command(const char *command)
{
    FILE *output = popen(command, "re");
    if (!output)
        return -1;
    int lines = 0;
    for (int letter; (letter = getc(output)) != EOF;)
        lines += letter == '\n';
    return pclose(output) == 0 ? lines : -1;
}

static int run(const char *command)
{
    int lines = try_command(command);
    if (lines < 0)
        errx(EXIT_FAILURE, "this failed: %s", command);
    return lines;
}

static int open_own_namespace(void)
{
    int namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (namespace < 0)
        err(EXIT_FAILURE, "cannot open /proc/self/ns/net");
    return namespace;
}

static void enter(int namespace)
{
    if (setns(namespace, CLONE_NEWNET) != 0)
        err(EXIT_FAILURE, "cannot enter a network namespace");
}

static int run_on_host(const struct network *network, int host, const char *command)
{
    int router = open_own_namespace();
    enter(network->namespaces[host]);
    int lines = run(command);
    enter(router);
    close(router);
    return lines;
}

static bool become_root_of_a_namespace(void)
{
    struct text user = {""}, group = {""};
    append(&user, "0 %u 1", geteuid());
    append(&group, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && write_file("/proc/self/setgroups", "deny") &&
           write_file("/proc/self/uid_map", user.letters) && write_file("/proc/self/gid_map", group.letters);
}

/* Without CONFIG_INET_DIAG_DESTROY, ss does nothing and still succeeds. */
static bool try_reset(void)
{
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return false;
    bool has_worked = listen(listener, 1) == 0 && try_command("ss -HKtn state listening") == 1;
    close(listener);
    return has_worked;
}

const char *network_prepare(void)
{
    /* An ordinary user's PATH leaves out where nft lives. */
    const char *old_path = getenv("PATH");
    char *path;
    if (asprintf(&path, "%s:/usr/sbin:/sbin", old_path ? old_path : "/usr/bin:/bin") < 0)
        err(EXIT_FAILURE, "asprintf");
    setenv("PATH", path, true);
    free(path);
    if (unshare(CLONE_NEWNET) != 0 && !become_root_of_a_namespace())
        return "this user may not make namespaces";
    if (!write_file("/proc/sys/net/ipv4/ip_forward", "1"))
        return "a namespace may not forward packets";
    if (try_command("ip link add near type veth peer name far") < 0)
        return "ip cannot make a veth pair";
    if (try_command("nft 'add table ip cut; add chain ip cut passing; add rule ip cut passing reject with "
                    "tcp reset'") < 0)
        return "nft cannot reject packets";
    return try_reset() ? NULL : "ss cannot reset connections";
}

static int make_namespace(void)
{
    if (unshare(CLONE_NEWNET) != 0)
        err(EXIT_FAILURE, "cannot make a network namespace");
    return open_own_namespace();
}

void network_build(struct network *network)
{
    struct text router = {"ip -batch - <<END\n"};
    for (int host = 0; host < network->hosts; host++) {
        network->namespaces[host] = make_namespace();
        for (int cable = 0; cable < network->cables; cable++)
            append(&router,
                   "link add host%d-%d up type veth peer name eth%d netns /proc/%d/fd/%d\n"
                   "address add 10.%d.%d.254/24 dev host%d-%d\n",
                   host, cable, cable, (int)getpid(), network->namespaces[host], FIRST_NETWORK + cable, host,
                   host, cable);
    }
    append(&router, "END\n");
    close(make_namespace());
    if (!write_file("/proc/sys/net/ipv4/ip_forward", "1"))
        err(EXIT_FAILURE, "cannot forward packets");
    run(router.letters);
    for (int host = 0; host < network->hosts; host++) {
        struct text command = {"ip -batch - <<END\nlink set lo up\n"};
        for (int cable = 0, net = FIRST_NETWORK; cable < network->cables; cable++, net++)
            append(&command,
                   "address add 10.%d.%d.1/24 dev eth%d\n"
                   "link set eth%d up\n"
                   "route add 10.%d.0.0/16 via 10.%d.%d.254\n",
                   net, host, cable, cable, net, net, host);
        append(&command, "END\n");
        run_on_host(network, host, command.letters);
    }
}

void network_free(struct network *network)
{
    for (int host = 0; host < network->hosts; host++)
        close(network->namespaces[host]);
}

int network_host_of(const struct network *network, int rank)
{
    int host = 0;
    while (!(network->ranks_of_host[host] >> rank & 1))
        host++;
    return host;
}

void network_name_host(const struct network *network, int rank, char *name, size_t size)
{
    snprintf(name, size, "host%d", network_host_of(network, rank));
}

void network_enter(struct network *network, int rank)
{
    char name[16];
    network_name_host(network, rank, name, sizeof name);
    enter(network->namespaces[network_host_of(network, rank)]);
    if (unshare(CLONE_NEWUTS) != 0 || sethostname(name, strlen(name)) != 0)
        err(EXIT_FAILURE, "cannot name a host");
    if (network->cables > 1)
        setenv("XYLEM_DEVICES", "eth0,eth1", true);
    control_port = &network->control_ports[rank];
}

static bool is_in_xylem(const void *code)
{
    Dl_info place;
    return dladdr(code, &place) && strstr(place.dli_fname, "/libxylem.so");
}

/* Stands in for the C library's. Nothing else tells control's port from those of the data links, on which
 * libfabric listens. */
__attribute__((visibility("default"))) int listen(int fd, int n)
{
    if (syscall(SYS_listen, fd, n) != 0)
        return -1;
    /* Both families keep the port in one place. */
    struct sockaddr_in6 address = {0};
    socklen_t length = sizeof address;
    if (control_port && is_in_xylem(__builtin_return_address(0)) &&
        getsockname(fd, (struct sockaddr *)&address, &length) == 0 && address.sin6_family != AF_UNIX &&
        ntohs(address.sin6_port) != ROOT_PORT)
        *control_port = ntohs(address.sin6_port);
    return 0;
}

static void append_hosts(struct text *text, const struct network *network, const char *field, unsigned ranks)
{
    append(text, " ip %s {", field);
    for (int host = 0; host < network->hosts; host++)
        if (network->ranks_of_host[host] & ranks)
            append(text, " 10.78.%d.1,", host);
    append(text, " }");
}

static void append_rule(struct text *text, const struct network *network, unsigned from, unsigned to,
                        bool resets)
{
    append(text, "add rule ip cut passing");
    append_hosts(text, network, "saddr", from);
    append_hosts(text, network, "daddr", to);
    append(text, " %s;", resets ? "reject with tcp reset" : "drop");
}

static const struct text new_filter = {
    "nft 'add table ip cut; add chain ip cut passing { type filter hook forward priority 0; };"};

void network_cut(const struct network *network, struct cut cut)
{
    struct text command = new_filter;
    append_rule(&command, network, cut.from, cut.to, cut.resets);
    if (!cut.is_one_way)
        append_rule(&command, network, cut.to, cut.from, cut.resets);
    append(&command, "'");
    run(command.letters);
}

void network_cut_cable(const struct network *network, int rank, int cable, bool leaving, bool arriving)
{
    struct text command = new_filter;
    int host = network_host_of(network, rank);
    if (leaving)
        append(&command, "add rule ip cut passing iifname host%d-%d counter drop;", host, cable);
    if (arriving)
        append(&command, "add rule ip cut passing oifname host%d-%d counter drop;", host, cable);
    append(&command, "'");
    run(command.letters);
}

bool network_has_dropped_packets(void)
{
    return run("nft list table ip cut | sed -n '/counter packets [1-9]/p'") > 0;
}

void network_heal(void)
{
    run("nft delete table ip cut");
}

int network_reset(const struct network *network, unsigned ranks, bool control_only)
{
    struct text command = {"ss -HKtn state established"};
    const char *joint = "";
    for (int rank = 0; control_only && rank < MOST_RANKS; rank++) {
        int port = network->control_ports[rank];
        if (!port)
            continue;
        int host = network_host_of(network, rank);
        append(&command, "%s src 10.78.%d.1:%d or dst 10.78.%d.1:%d", joint, host, port, host, port);
        joint = " or";
    }
    int count = 0;
    for (int host = 0; host < network->hosts; host++)
        if (network->ranks_of_host[host] & ranks)
            count += run_on_host(network, host, command.letters);
    return count;
}
