/* The RDMA devices and their ports as the kernel shows them, so that they appear even without libibverbs. */
#include "info.h"

#include <arpa/inet.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICES "/sys/class/infiniband"

enum {
    MOST_PORTS = 255,
    MOST_GIDS = 4096
};

struct port {
    const char *device;
    unsigned number;
    struct phrase folder, name;
    struct phrase interface; /* or "" */
    bool ethernet, has_ip;
};

/* The kernel writes "4: ACTIVE". */
static struct phrase named_attribute(const char *folder, const char *name)
{
    struct phrase value = attribute(folder, name);
    return phrase("%s", value.text + strspn(value.text, "0123456789: "));
}

static long number_attribute(const char *folder, const char *name)
{
    return strtol(attribute(folder, name).text, NULL, 0);
}

static void put_gid(int index, const char *address, const char *type, const char *interface)
{
    open_object(NULL);
    put_number("index", index);
    put_text("address", address);
    put_text("type", type);
    put_text("interface", interface);
    close_object();
}

static void list_gid(struct port *port, int index, const struct in6_addr *gid)
{
    char text[INET6_ADDRSTRLEN];
    bool v4 = IN6_IS_ADDR_V4MAPPED(gid);
    inet_ntop(v4 ? AF_INET : AF_INET6, v4 ? &gid->s6_addr[12] : gid->s6_addr, text, sizeof text);
    if (!port->ethernet) {
        say("    GID %-3d %s", index, text);
        put_gid(index, text, NULL, NULL);
        return;
    }
    struct phrase interface = attribute(port->folder.text, phrase("gid_attrs/ndevs/%d", index).text);
    struct phrase type = attribute(port->folder.text, phrase("gid_attrs/types/%d", index).text);
    say("    GID %-3d %-26s %-11s %s", index, text, type.text, interface.text);
    put_gid(index, text, type.text, interface.text);
    port->has_ip |= !IN6_IS_ADDR_LINKLOCAL(gid);
    if (!port->interface.text[0])
        port->interface = interface;
}

/* The table has holes. They read as zeros, with or without a prefix, or cannot be read at all. */
static void list_gids(struct port *port)
{
    static const uint8_t no_guid[8];
    for (int index = 0; index < MOST_GIDS; index++) {
        struct in6_addr gid;
        if (inet_pton(AF_INET6, attribute(port->folder.text, phrase("gids/%d", index).text).text, &gid) ==
                1 &&
            memcmp(&gid.s6_addr[8], no_guid, sizeof no_guid) != 0)
            list_gid(port, index, &gid);
    }
}

static void report_inactive(const struct port *port, const char *state)
{
    const char *interface = port->interface.text[0] ? port->interface.text : "INTERFACE";
    struct phrase cure = phrase("check its cable and the switch's port");
    if (port->ethernet)
        cure = phrase("run `ip link set %s up`, and check its cable", interface);
    else if (strcmp(state, "DOWN") != 0)
        cure = phrase("start a subnet manager (opensm) on the fabric");
    problem(phrase("%s; if it is meant to be unused, name the others in XYLEM_DEVICES", cure.text).text,
            "port %s is not active: it is %s (%s)", port->name.text, state,
            named_attribute(port->folder.text, "phys_state").text);
}

static void examine_port(struct port *port, bool wanted)
{
    const char *folder = port->folder.text;
    struct phrase state = named_attribute(folder, "state"), layer = attribute(folder, "link_layer");
    int mtu = ibverbs_mtu(port->device, port->number);
    long lid = number_attribute(folder, "lid");
    port->ethernet = strcmp(layer.text, "Ethernet") == 0;
    say("  port %u: %s, %s, %s, MTU %s%s%s", port->number, state.text, layer.text,
        attribute(folder, "rate").text, mtu ? phrase("%d", mtu).text : "unknown",
        lid ? phrase(", LID %ld", lid).text : "", wanted ? "" : "; not in XYLEM_DEVICES");
    open_object(NULL);
    put_number("number", port->number);
    put_text("state", state.text);
    put_text("link_layer", layer.text);
    put_text("rate", attribute(folder, "rate").text);
    put_number("mtu", mtu ? (double)mtu : NAN);
    put_number("lid", lid ? (double)lid : NAN);
    put_truth("wanted", wanted);
    open_array("gids");
    list_gids(port);
    close_array();
    close_object();
    if (!wanted)
        return;
    /* An iWARP port's GID is its Ethernet address, which passes for an IP address here. */
    if (strncmp(state.text, "ACTIVE", strlen("ACTIVE")) != 0)
        report_inactive(port, state.text);
    else if (port->ethernet && !port->has_ip)
        problem(phrase("run `ip address add ADDRESS/BITS dev %s`, in this network namespace",
                       port->interface.text[0] ? port->interface.text : "INTERFACE")
                    .text,
                "RoCE port %s has no IP address, so it reaches only its own Ethernet segment",
                port->name.text);
}

/* Such as "uverbs0", or "". */
static struct phrase node_of(const char *device)
{
    struct phrase node = {""};
    glob_t found;
    if (glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL, &found) != 0)
        return node;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (strcmp(attribute(found.gl_pathv[i], "ibdev").text, device) == 0)
            node = phrase("%s", basename(found.gl_pathv[i]));
    globfree(&found);
    return node;
}

static void check_access(const char *device, bool has_library)
{
    struct phrase node = node_of(device), path = phrase("/dev/infiniband/%s", node.text);
    if (!node.text[0])
        problem("run `modprobe ib_uverbs`", "the kernel offers %s to no program", device);
    else if (access(path.text, F_OK) != 0)
        problem("in a container, pass in /dev/infiniband; otherwise install rdma-core, for its udev rules",
                "%s has no device node: %s is missing", device, path.text);
    else if (access(path.text, R_OK | W_OK) != 0)
        problem(phrase("run `chmod a+rw %s`, as rdma-core's udev rules do", path.text).text,
                "this user may not open %s, the device node of %s", path.text, device);
    else if (has_library && ibverbs_omits(device))
        problem("install its provider library (Debian and Ubuntu: ibverbs-providers)",
                "the kernel has %s, but libibverbs has no provider for it", device);
}

static void check_slot(const char *device, const char *folder)
{
    long lanes = number_attribute(folder, "device/current_link_width");
    long most = number_attribute(folder, "device/max_link_width");
    if (lanes > 0 && lanes < most)
        problem("reseat the adapter, or move it to a wider slot", "%s has only %ld of its %ld PCIe lanes",
                device, lanes, most);
}

static void examine_device(const struct findings *findings, const char *folder, bool has_library)
{
    const char *device = basename(folder);
    struct phrase firmware = attribute(folder, "fw_ver"), node = attribute(folder, "device/numa_node");
    bool has_node = node.text[0] && node.text[0] != '-';
    say("%s%s%s", device, firmware.text[0] ? phrase(", firmware %s", firmware.text).text : "",
        has_node ? phrase(", NUMA node %s", node.text).text : "");
    open_object(NULL);
    put_text("name", device);
    put_text("firmware", firmware.text);
    put_number("numa_node", has_node ? strtod(node.text, NULL) : NAN);
    open_array("ports");
    if (device_list_find(&findings->wanted, device, 0) >= 0) {
        check_access(device, has_library);
        check_slot(device, folder);
    }
    for (unsigned number = 1; number <= MOST_PORTS; number++) {
        struct port port = {.device = device,
                            .number = number,
                            .folder = phrase("%s/ports/%u", folder, number),
                            .name = phrase("%s:%u", device, number),
                            .interface = attribute(folder, "parent")};
        if (access(port.folder.text, F_OK) != 0)
            break;
        examine_port(&port, device_list_find(&findings->wanted, device, number) >= 0);
    }
    close_array();
    close_object();
}

/* libfabric also takes the names of network interfaces and of Slingshot adapters. */
static bool host_has(const struct device_entry *entry)
{
    glob_t found;
    bool has = names_match(entry->name, "auto");
    if (glob("/sys/class/{infiniband,net,cxi}/*", GLOB_BRACE, NULL, &found) != 0)
        return has;
    for (size_t i = 0; i < found.gl_pathc; i++)
        has |= strcasecmp(basename(found.gl_pathv[i]), entry->name) == 0 &&
               (entry->port <= 1 ||
                access(phrase("%s/ports/%u", found.gl_pathv[i], entry->port).text, F_OK) == 0);
    globfree(&found);
    return has;
}

static void examine_devices(struct findings *findings)
{
    glob_t found;
    for (size_t i = 0; i < findings->wanted.count; i++) {
        const struct device_entry *entry = &findings->wanted.entries[i];
        if (!host_has(entry))
            problem("use the names that are listed above, or unset XYLEM_DEVICES",
                    "XYLEM_DEVICES names %s%s, which this host lacks", entry->name,
                    entry->port ? phrase(":%u", entry->port).text : "");
    }
    findings->has_adapter = glob(DEVICES "/*", 0, NULL, &found) == 0;
    if (!findings->has_adapter) {
        say("none");
        return;
    }
    const char *lack = ibverbs_load();
    if (lack)
        problem("install rdma-core (Debian and Ubuntu: libibverbs1, librdmacm1 and ibverbs-providers)",
                "this host has an RDMA device, but libibverbs cannot be loaded: %s", lack);
    for (size_t i = 0; i < found.gl_pathc; i++)
        examine_device(findings, found.gl_pathv[i], !lack);
    globfree(&found);
}

void examine_adapters(struct findings *findings)
{
    heading("RDMA devices");
    open_array("rdma_devices");
    examine_devices(findings);
    close_array();
}
