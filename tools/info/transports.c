/* Opens each transport's devices as a job does, and tells which of them would carry what. */
#include "info.h"

#include "util/numbers.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The library looks for modules beside itself, but this program holds its own copy of the library. */
static bool find_library_folder(char folder[PATH_MAX])
{
    static const char *const from_program[] = {LIBRARY_FROM_INSTALLED, LIBRARY_FROM_BUILT};
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return false;
    *basename(program) = '\0';
    for (size_t i = 0; i < LENGTH_OF(from_program); i++) {
        folder[0] = '\0';
        text_append(folder, PATH_MAX, "%s%s/" LIBRARY_FILE, program, from_program[i]);
        if (access(folder, F_OK) == 0) {
            *basename(folder) = '\0';
            return true;
        }
    }
    text_copy(folder, PATH_MAX, LIBRARY_FOLDER "/");
    return true;
}

static xylem_status open_route(const struct findings *findings, const char *name, struct route *route)
{
    const xylem_transport *transport;
    TRY(transport_load(name, &transport));
    struct device_choice choice;
    device_choose(&choice, transport, &findings->settings);
    memcpy(&choice.route, &findings->address, sizeof findings->address);
    choice.for_gpu_memory = host_has_gpu();
    return route_open(route, &choice, findings->settings.queue_pairs);
}

static bool try_transport(const struct findings *findings, const char *name, struct route *route)
{
    say("%s", name);
    xylem_status status = open_route(findings, name, route);
    open_object(NULL);
    put_text("name", name);
    put_text("error", status == XYLEM_OK ? NULL : error_latest());
    open_array("devices");
    for (uint32_t i = 0; status == XYLEM_OK && i < route->device_count; i++) {
        const xylem_device_info *info = &route->devices[i]->info;
        say("  opened %s, taken to carry %s with a latency of %s", info->name,
            phrase_rate(info->bandwidth).text, phrase_seconds(info->latency).text);
        open_object(NULL);
        put_text("name", info->name);
        put_number("gbit_per_s", info->bandwidth * 8e-9);
        put_number("latency_us", info->latency * 1e6);
        examine_gpudirect(route->devices[i]);
        close_object();
    }
    close_array();
    close_object();
    if (status == XYLEM_OK)
        return true;
    say("  cannot be used: %s", error_latest());
    /* `auto` passes over hardware that the host does not have. */
    if (status != XYLEM_ERR_UNSUPPORTED || findings->settings.transport.count > 0)
        problem(phrase("put right what this names, or set XYLEM_TRANSPORT to a list without %s", name).text,
                "%s cannot be used: %s", name, error_latest());
    return false;
}

static void print_choice(const char *between, const struct route *route, const char *order)
{
    if (route->device_count)
        say("%-14s %s on %s, as the first of %s that opens and reaches there", between,
            route->devices[0]->transport->name, route_name_devices(route).text, order);
    else
        say("%-14s nothing, since none of %s opens and reaches there", between, order);
}

static void put_choice(const char *name, const struct route *route)
{
    if (!route->device_count) {
        put_null(name);
        return;
    }
    open_object(name);
    put_text("transport", route->devices[0]->transport->name);
    open_array("devices");
    for (uint32_t i = 0; i < route->device_count; i++)
        put_text(NULL, route->devices[i]->info.name);
    close_array();
    close_object();
}

void examine_transports(struct findings *findings)
{
    const struct transport_list *list = settings_transports(&findings->settings);
    struct route routes[MAX_TRANSPORTS] = {0}, local = {0};
    struct phrase order = {""};

    char folder[PATH_MAX];
    if (find_library_folder(folder))
        transport_set_folder(folder);
    heading("Transports");
    open_array("transports");
    for (size_t i = 0; i < list->count; i++) {
        text_append(order.text, sizeof order.text, "%s%s", i ? ", " : "", list->items[i]);
        if (!try_transport(findings, list->items[i], &routes[i]))
            continue;
        if (!local.device_count)
            local = routes[i];
        if (!findings->network.device_count && !routes[i].maps)
            findings->network = routes[i];
    }
    close_array();
    say_if_no_gpu();
    findings->shares_memory = routes[0].device_count && routes[0].maps;
    if (!findings->network.device_count && !findings->settings.transport.count)
        problem("install libfabric (Debian and Ubuntu: libfabric1), which also runs over plain Ethernet",
                "no transport reaches another host; the section Transports says why");

    heading("Choice");
    print_choice("on this host:", &local, order.text);
    print_choice("to others:", &findings->network, order.text);
    open_object("choice");
    put_choice("on_this_host", &local);
    put_choice("to_others", &findings->network);
    close_object();
    for (size_t i = 0; i < list->count; i++)
        if (routes[i].devices[0] != findings->network.devices[0])
            route_release(&routes[i]);
}
