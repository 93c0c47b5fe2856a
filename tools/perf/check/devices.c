/* Lists the devices that a job may use, through the public interface of their transports' modules. */
#include "devices.h"

#include "device_list.h"

#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* The job has reported the failures that matter to it, so these go unheard. */
static xylem_status ignore_failure(xylem_status status, const char *format, ...)
{
    (void)format;
    return status;
}

static void ignore_line(xylem_log_level level, const char *format, ...)
{
    (void)level;
    (void)format;
}

static bool reserve_no_streams(void)
{
    return false;
}

static void release_no_streams(void)
{
}

static const xylem_services services = {sizeof services, ignore_failure, ignore_line, reserve_no_streams,
                                        release_no_streams};

/* A socket that listens on both families shows an IPv4 address in IPv6's form. */
static union address unmapped(union address address)
{
    union address plain = {.v4 = {.sin_family = AF_INET}};

    if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
        return address;
    memcpy(&plain.v4.sin_addr, (char *)(&address.v6.sin6_addr + 1) - sizeof plain.v4.sin_addr,
           sizeof plain.v4.sin_addr);
    return plain;
}

static bool leaves_host(const union address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
    return address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static bool find_own_end(int descriptor, union address *own)
{
    socklen_t length = sizeof *own;

    if (getpeername(descriptor, &own->any, &length) != 0)
        return false;
    length = sizeof *own;
    if (getsockname(descriptor, &own->any, &length) != 0)
        return false;
    *own = unmapped(*own);
    own->v4.sin_port = 0; /* both families keep it in this place */
    return true;
}

/* The library does not tell this rank's address, but its first connection to another host has it. */
static union address find_route(void)
{
    union address route = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    DIR *descriptors = opendir("/proc/self/fd");

    if (!descriptors)
        return route;
    for (const struct dirent *entry; !leaves_host(&route) && (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        union address own = {0};
        if (descriptor > STDERR_FILENO && find_own_end(descriptor, &own) && leaves_host(&own))
            route = own;
    }
    closedir(descriptors);
    return route;
}

/* The entry at this place in the setting `transport`, or "" past the last. */
static struct value transport_at(int place)
{
    struct value list = variable("XYLEM_TRANSPORT"), entry = {""};
    char *rest;

    if (!list.text[0] || strcasecmp(list.text, "auto") == 0)
        list = (struct value){"verbs,libfabric"};
    const char *word = strtok_r(list.text, ",", &rest);
    for (int i = 0; word && i < place; i++)
        word = strtok_r(NULL, ",", &rest);
    if (word)
        text_copy(entry.text, sizeof entry.text, word + strspn(word, " "));
    if (strchr(entry.text, '/'))
        return entry;
    entry.text[strcspn(entry.text, " ")] = '\0';
    for (char *letter = entry.text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return entry;
}

struct value transport_setting(const struct device_record *device)
{
    return transport_at(device->place);
}

/* libfabric puts the provider before the name that the setting takes. */
struct phrase device_setting(const struct device_record *device)
{
    const char *colon = strchr(device->name, ':');
    struct device_list given = {0};

    if (colon && strcmp(device->transport, "libfabric") == 0)
        return phrase("%s", colon + 1);
    if (!colon || device_list_parse(variable("XYLEM_DEVICES").text, &given) || given.count == 0)
        return phrase("%s", device->name);
    int entry = device_list_find(&given, phrase("%.*s", (int)(colon - device->name), device->name).text,
                                 (unsigned)strtoul(colon + 1, NULL, 10));
    static const char *const endings[] = {
        [CONNECTING_AS_USUAL] = "", [CONNECTING_DIRECTLY] = "/direct", [CONNECTING_BY_RDMACM] = "/rdmacm"};
    return phrase("%s%s", device->name, entry >= 0 ? endings[given.entries[entry].connecting] : "");
}

bool is_tcp(const struct device_record *device)
{
    return strcmp(device->transport, "libfabric") == 0 && (strncmp(device->name, "tcp", strlen("tcp")) == 0 ||
                                                           strncmp(device->name, "net", strlen("net")) == 0);
}

/* Modules lie beside the library, which is where its version's text is. They are never unloaded. */
static const xylem_transport *load(const char *name)
{
    char library[PATH_MAX], path[PATH_MAX] = "";
    Dl_info found;

    if (strchr(name, '/'))
        text_copy(path, sizeof path, name);
    else if (dladdr(xylem_version(), &found) && realpath(found.dli_fname, library))
        text_append(path, sizeof path, "%.*s/libxylem-%s.so", (int)(strrchr(library, '/') - library), library,
                    name);
    void *module = path[0] ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    const xylem_transport *transport = module ? dlsym(module, "xylem_transport_module") : NULL;
    bool is_known = transport && transport->version >= 1 && transport->version <= XYLEM_TRANSPORT_VERSION;
    return is_known && transport->register_memory ? transport : NULL;
}

static void read_driver(const char *folder, struct device_record *record)
{
    char driver[PATH_MAX];
    glob_t adapters;

    if (realpath(phrase("%s/driver", folder).text, driver))
        text_copy(record->driver, sizeof record->driver, strrchr(driver, '/') + 1);
    text_copy(record->driver_version, sizeof record->driver_version,
              attribute(folder, "driver/module/version").text);
    if (glob(phrase("%s/infiniband/*", folder).text, 0, NULL, &adapters) != 0)
        return;
    text_copy(record->firmware, sizeof record->firmware, attribute(adapters.gl_pathv[0], "fw_ver").text);
    globfree(&adapters);
}

static void describe(const xylem_device_info *info, struct device_record *record)
{
    text_copy(record->name, sizeof record->name, info->name);
    record->network = info->network;
    record->pins = info->pins;
    record->claimed_latency = info->latency;
    record->claimed_bandwidth = info->bandwidth;
    if (info->sysfs_path[0])
        read_driver(info->sysfs_path, record);
}

static int number_setting(const char *name)
{
    struct value value = variable(name);
    bool is_hexadecimal = strncasecmp(value.text, "0x", strlen("0x")) == 0;
    return value.text[0] ? (int)strtol(value.text, NULL, is_hexadecimal ? 16 : 10) : -1;
}

static void read_ports(xylem_device_request *request)
{
    struct value range = variable("XYLEM_PORTS");
    const char *dash = strchr(range.text, '-');

    request->first_port = (uint16_t)strtoul(range.text, NULL, 10);
    request->last_port = dash ? (uint16_t)strtoul(dash + 1, NULL, 10) : request->first_port;
}

static void examine_transport(struct check *check, const xylem_transport *transport, int place)
{
    struct value devices = variable("XYLEM_DEVICES"), provider = variable("XYLEM_PROVIDER"),
                 gid = variable("XYLEM_GID");
    union address route = find_route();
    xylem_device_request request = {.size = sizeof request,
                                    .services = &services,
                                    .route = &route.any,
                                    .devices = devices.text,
                                    .provider = provider.text,
                                    .traffic_class = number_setting("XYLEM_TRAFFIC_CLASS"),
                                    .service_level = number_setting("XYLEM_SERVICE_LEVEL"),
                                    .pkey = number_setting("XYLEM_PKEY"),
                                    .name = "",
                                    .gid = gid.text};

    read_ports(&request);
    for (uint32_t count = 1; request.index < count && check->device_count < MOST_DEVICES; request.index++) {
        xylem_device_info info = {.size = sizeof info};
        xylem_device *device;
        if (transport->open_device(&request, &device, &info) != XYLEM_OK)
            continue;
        count = info.count;
        struct device_record *record = &check->devices[check->device_count++];
        *record = (struct device_record){.rank = check->rank, .place = place};
        text_copy(record->transport, sizeof record->transport, transport->name);
        describe(&info, record);
        time_registration(check, transport, device, info.exclusive, record);
        transport->close_device(device);
    }
}

/* A transport that the job passed over is listed too, since its links may show why. */
static bool needs_another_transport(const struct check *check, int next)
{
    const char *used = check->hosts[0].transports;

    for (; check->device_count > 0 && transport_at(next).text[0]; next++) {
        struct value name = transport_at(next);
        if (strchr(name.text, '/') || strstr(used, name.text))
            return true;
    }
    return check->device_count == 0;
}

void examine_devices(struct check *check)
{
    for (int place = 0; transport_at(place).text[0] && needs_another_transport(check, place); place++) {
        const xylem_transport *transport = load(transport_at(place).text);
        if (transport)
            examine_transport(check, transport, place);
    }
}
