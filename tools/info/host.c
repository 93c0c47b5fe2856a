/* This host's name and addresses, and which of them a job would use. */
#include "info.h"

#include "control/interfaces.h"
#include "util/numbers.h"
#include "util/system.h"

#include <linux/if.h>
#include <netdb.h>
#include <stdlib.h>

static struct phrase without_port(const union address *address)
{
    struct phrase text = {"?"};
    getnameinfo(&address->any, sizeof *address, text.text, sizeof text.text, NULL, 0, NI_NUMERICHOST);
    return text;
}

static void examine_interface(const struct ifaddrs *entry, const union address *used)
{
    struct phrase folder = phrase("/sys/class/net/%s", entry->ifa_name);
    struct phrase mtu = attribute(folder.text, "mtu");
    long megabits = strtol(attribute(folder.text, "speed").text, NULL, 10);
    union address address = address_from(entry->ifa_addr);
    bool up = entry->ifa_flags & IFF_LOWER_UP;
    say("%-10s %s, %s%s%s%s", entry->ifa_name, without_port(&address).text, up ? "up" : "down",
        mtu.text[0] ? ", MTU " : "", mtu.text,
        megabits > 0 ? phrase(", %g Gbit/s", (double)megabits / 1000).text : "");
    open_object(NULL);
    put_text("name", entry->ifa_name);
    put_text("address", without_port(&address).text);
    put_truth("up", up);
    put_number("mtu", mtu.text[0] ? strtod(mtu.text, NULL) : NAN);
    put_number("gbit_per_s", megabits > 0 ? (double)megabits / 1000 : NAN);
    close_object();
    if (!up && addresses_share_host(&address, used))
        problem("check its cable, or set XYLEM_ROOT to an address on another network",
                "%s has the address that a job would use, and its link is down", entry->ifa_name);
}

static void examine_interfaces(const union address *used)
{
    struct ifaddrs *entries;
    if (interfaces_read(&entries) != XYLEM_OK)
        return;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        if (address_leaves_host(entry->ifa_addr))
            examine_interface(entry, used);
    freeifaddrs(entries);
}

static void check_own_name(const union address *own)
{
    struct host_port name = {.port = 1};
    union address found;
    text_copy(name.host, sizeof name.host, host_name().text);
    struct phrase remedy = phrase("map %s to %s in /etc/hosts, or give the root as an address", name.host,
                                  without_port(own).text);
    if (address_resolve(&name, &found, 1) == 0)
        problem(remedy.text, "this host cannot be a job's root by name: %s", error_latest());
    else if (address_is_loopback(&found))
        problem(
            remedy.text,
            "the host name %s maps to %s, which leads other hosts to themselves if a launcher passes it on",
            name.host, without_port(&found).text);
}

static bool route_to_root(const struct host_port *root, union address *own)
{
    union address targets[8];
    size_t count = address_resolve(root, targets, LENGTH_OF(targets));
    for (size_t i = 0; i < count; i++)
        if (net_route_to(&targets[i], own))
            return true;
    if (count == 0)
        problem("set XYLEM_ROOT to a name or address of rank 0's host", "the root is unknown: %s",
                error_latest());
    else
        problem("add a route, or set XYLEM_ROOT to an address that this host reaches",
                "no route leads to the root, %s", address_text(&targets[0]).text);
    return false;
}

void examine_host(struct findings *findings)
{
    const struct host_port *root = &findings->settings.root;
    struct addresses own = {0};
    heading("Network");
    if (interfaces_list("", &own) != XYLEM_OK)
        problem("allow netlink sockets in this container or service", "%s", error_latest());
    else if (own.count == 0)
        problem("bring an interface up and give it an address; `ip address` shows them",
                "this host has no IP address but loopback, so a job cannot leave it");

    const char *reason =
        own.count ? "the host's first; a job takes the one on the route to its root" : "for want of another";
    findings->address = own.count ? own.items[0] : address_loopback(AF_INET);
    union address routed;
    if (root->host[0] && route_to_root(root, &routed)) {
        findings->address = routed;
        reason = "which is on the route to the root";
    } else if (!root->host[0] && own.count) {
        check_own_name(&findings->address);
    }
    address_set_port(&findings->address, 0);
    open_object("network");
    open_array("interfaces");
    examine_interfaces(&findings->address);
    close_array();
    put_text("address", without_port(&findings->address).text);
    put_text("reason", reason);
    close_object();
    say("using %s, %s", without_port(&findings->address).text, reason);
}
