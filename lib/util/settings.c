/* The settings: one table that serves xylem_config_set and the XYLEM_* variables. */
#include "util/settings.h"

#include "util/log.h"
#include "util/numbers.h"

#include <arpa/inet.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct setting {
    const char *name, *variable;
    bool (*parse)(const struct setting *setting, const char *text, void *field);
    size_t offset, bytes;
    const char *expected; /* completes "it must be ..." */
    const char *fallback; /* the default, if it is a value... */
    const char *unset;    /* ...or else in words */
    const char *help;
    int most;
    const char *const *choices;
};

const char *const algorithm_names[ALGORITHM_COUNT + 1] = {
    "auto",   "naive",       "ring", "tree", "double-tree", "recursive-doubling", "halving-doubling",
    "direct", "hierarchical"};
static const struct transport_list automatic_transports = {3, {"shm", "verbs", "libfabric"}};

static const char *const log_names[] = {"error", "warn", "info", "debug", NULL};

static bool as_integer(const struct setting *setting, const char *text, void *field)
{
    long long value;
    if (!parse_integer(text, &value) || value < 0 || value > setting->most)
        return false;
    *(int *)field = (int)value;
    return true;
}

static bool as_size(const struct setting *setting, const char *text, void *field)
{
    return as_integer(setting, text, field) && *(int *)field > 0;
}

static bool as_text(const struct setting *setting, const char *text, void *field)
{
    memset(field, 0, setting->bytes);
    text_copy(field, setting->bytes, text);
    return strlen(text) < setting->bytes;
}

/* A transport that refused it would only be passed over. */
static bool as_gid(const struct setting *setting, const char *text, void *field)
{
    struct phrase address = phrase("%s", text);
    address.text[strcspn(address.text, "/")] = '\0';
    const char *bits = strchr(text, '/');
    struct in6_addr parsed;
    long long number = 0, most = UINT8_MAX;
    if (inet_pton(AF_INET, address.text, &parsed) == 1 || inet_pton(AF_INET6, address.text, &parsed) == 1) {
        most = strchr(text, ':') ? 128 : 32;
        return (!bits || (parse_integer(bits + 1, &number) && number >= 0 && number <= most)) &&
               as_text(setting, text, field);
    }
    return parse_integer(text, &number) && number >= 0 && number <= most &&
           as_text(setting, phrase("%lld", number).text, field);
}

static bool as_choice(const struct setting *setting, const char *text, void *field)
{
    for (int i = 0; setting->choices[i]; i++)
        if (names_match(text, setting->choices[i])) {
            *(int *)field = i;
            return true;
        }
    return false;
}

static bool as_log_level(const struct setting *setting, const char *text, void *field)
{
    return as_choice(setting, names_match(text, "warning") ? "warn" : text, field);
}

static bool as_timeout(const struct setting *setting, const char *text, void *field)
{
    (void)setting;
    double seconds = 0;
    if (!names_match(text, "none") && !parse_seconds(text, &seconds))
        return false;
    *(double *)field = seconds > 0 ? seconds : INFINITY;
    return true;
}

static bool as_switch(const struct setting *setting, const char *text, void *field)
{
    (void)setting;
    return parse_switch(text, field);
}

static bool as_optional_switch(const struct setting *setting, const char *text, void *field)
{
    (void)setting;
    bool is_on;
    if (!parse_switch(text, &is_on))
        return false;
    *(int *)field = is_on ? 1 : -1;
    return true;
}

static bool as_address(const struct setting *setting, const char *text, void *field)
{
    (void)setting;
    return parse_host_port(text, field);
}

static bool as_ports(const struct setting *setting, const char *text, void *field)
{
    (void)setting;
    return parse_port_range(text, field);
}

static bool add_transport(struct transport_list *list, const char *item)
{
    const char *name = strchr(item, '/') ? item : NULL;
    for (size_t i = 0; i < automatic_transports.count; i++)
        if (names_match(item, automatic_transports.items[i]))
            name = automatic_transports.items[i];
    for (size_t i = 0; name && i < list->count; i++)
        if (strcmp(name, list->items[i]) == 0)
            return true;
    if (!name || list->count == MAX_TRANSPORTS)
        return false;
    text_copy(list->items[list->count++], SETTING_TEXT_BYTES, name);
    return true;
}

static bool as_transports(const struct setting *setting, const char *text, void *field)
{
    (void)setting;
    struct transport_list *list = field;
    list->count = 0;
    if (names_match(text, "auto"))
        return true;
    char items[SETTING_TEXT_BYTES], *rest = items;
    text_copy(items, sizeof items, text);
    for (char *item; (item = strsep(&rest, ","));)
        if (parse_trim(item, item, strlen(item) + 1) && *item && !add_transport(list, item))
            return false;
    return list->count > 0;
}

#define FIELD(member)                                                                                        \
    .offset = offsetof(struct settings, member), .bytes = sizeof((struct settings *)0)->member

static const struct setting table[] = {
    {"rank", "XYLEM_RANK", as_integer, FIELD(rank), .expected = "a number from 0 to 1048575",
     .most = MAX_RANKS - 1, .unset = "from the launcher",
     .help = "this process's number, from 0 to `size` - 1"},
    {"size", "XYLEM_SIZE", as_size, FIELD(size), .expected = "a number from 1 to 1048576", .most = MAX_RANKS,
     .unset = "from the launcher", .help = "the number of ranks, up to 1,048,576; with no launcher, 1"},
    {"root", "XYLEM_ROOT", as_address, FIELD(root),
     .expected = "rank 0's host:port, such as node0:29400 or [::1]:29400", .unset = "from the launcher",
     .help = "where rank 0 listens: `node0:29400`, `[::1]:29400`"},
    {"token", "XYLEM_TOKEN", as_text, FIELD(token), .expected = "at most 255 bytes long",
     .unset = "from the launcher",
     .help = "the job's secret, up to 255 bytes; a job with none warns, since any process can join it"},
    {"ports", "XYLEM_PORTS", as_ports, FIELD(ports), .expected = "a range of ports such as 29400-29499",
     .unset = "any", .help = "the only ports to listen on, beside `root`'s: `29400-29499`"},
    {"location", "XYLEM_LOCATION", as_text, FIELD(location),
     .expected = "a path such as rack3/host7, of at most 127 bytes", .unset = "Slurm's topology address",
     .help = "where this host is, outermost first: `rack3/host7`"},
    {"transport", "XYLEM_TRANSPORT", as_transports, FIELD(transport), .fallback = "auto",
     .expected = "auto, or a comma list of up to four of shm, verbs, libfabric and paths of modules",
     .help = "up to four of `shm`, `verbs`, `libfabric` and paths of modules, most preferred first; nothing "
             "outside the list is used"},
    {"algorithm", "XYLEM_ALGORITHM", as_choice, FIELD(algorithm), .fallback = "auto",
     .choices = algorithm_names,
     .help = "`naive`, `ring`, `tree`, `double-tree`, `recursive-doubling`, `halving-doubling`, `direct` or "
             "`hierarchical`"},
    {"devices", "XYLEM_DEVICES", as_text, FIELD(devices), .expected = "a list such as mlx5_0:1,mlx5_1",
     .unset = "every RDMA port, shared out among a host's ranks",
     .help = "the adapters to use: `mlx5_0:1,mlx5_1`; `/direct` or `/rdmacm` after one, or after `auto`, "
             "says how it connects; on TCP, the interfaces, by default the route's"},
    {"provider", "XYLEM_PROVIDER", as_text, FIELD(provider), .expected = "a libfabric provider's name",
     .unset = "the best", .help = "the libfabric provider to use: `tcp`, `efa`"},
    {"queue-pairs", "XYLEM_QUEUE_PAIRS", as_size, FIELD(queue_pairs), .unset = "1, or 2 on a bond",
     .expected = "a number from 1 to 16", .most = MAX_QUEUE_PAIRS,
     .help = "connections to each peer on each adapter, up to 16, for fabrics that spread them over paths"},
    {"traffic-class", "XYLEM_TRAFFIC_CLASS", as_integer, FIELD(traffic_class),
     .expected = "a number from 0 to 255", .most = 255, .unset = "the fabric's",
     .help = "the traffic class of RDMA packets, 0 to 255"},
    {"service-level", "XYLEM_SERVICE_LEVEL", as_integer, FIELD(service_level),
     .expected = "a number from 0 to 15", .most = 15, .unset = "the fabric's",
     .help = "the service level of RDMA packets, 0 to 15"},
    {"pkey", "XYLEM_PKEY", as_integer, FIELD(pkey), .expected = "a number from 0 to 0xffff", .most = 0xffff,
     .unset = "the port's", .help = "the InfiniBand partition key: `0x8001`"},
    {"gid", "XYLEM_GID", as_gid, FIELD(gid),
     .expected = "an index up to 255, an address, or a subnet such as 10.2.0.0/16",
     .unset = "this container's best",
     .help = "which of a port's GIDs to use: an index, an address, or a subnet such as `10.2.0.0/16`"},
    {"ack-timeout", "XYLEM_ACK_TIMEOUT", as_size, FIELD(ack_timeout), .expected = "a number from 1 to 31",
     .most = 31, .unset = "20, or 16 on soft-RoCE",
     .help = "an adapter resends a packet after 4.096 us times 2 to this power, as with `NCCL_IB_TIMEOUT`"},
    {"adaptive-routing", "XYLEM_ADAPTIVE_ROUTING", as_optional_switch, FIELD(adaptive_routing),
     .expected = "0 or 1", .unset = "1 on InfiniBand, 0 on RoCE",
     .help = "`1` sends large writes in the form that switches may spread over several paths"},
    {"timeout", "XYLEM_TIMEOUT", as_timeout, FIELD(timeout), .fallback = "10m",
     .expected = "a time such as 500ms, 30s or 10m, or 0 for none",
     .help = "the longest time without progress: `500ms`, `30s`, `2h`; a bare number is seconds, and `0` is "
             "no limit"},
    {"link-timeout", "XYLEM_LINK_TIMEOUT", as_timeout, FIELD(link_timeout), .fallback = "60s",
     .expected = "a time such as 500ms, 30s or 10m, or 0 for none",
     .help = "how long a call waits while no link to a peer works, written like `timeout`"},
    {"reproducible", "XYLEM_REPRODUCIBLE", as_switch, FIELD(reproducible), .fallback = "0",
     .expected = "0 or 1",
     .help = "`1` gives the same bits whatever the message size, transport or placement"},
    {"log", "XYLEM_LOG", as_log_level, FIELD(log), .fallback = "warn", .choices = log_names,
     .help = "`error`, `warn`, `info` or `debug`, to standard error; it holds for the whole process, and "
             "once a config has set it, only another config changes it"},
    {"trace", "XYLEM_TRACE", as_text, FIELD(trace), .expected = "a folder", .unset = "none",
     .help = "a folder for each rank's calls, in Chrome's trace format"},
};

bool settings_describe(size_t row, struct setting_description *description)
{
    if (row >= LENGTH_OF(table))
        return false;
    const struct setting *setting = &table[row];
    *description =
        (struct setting_description){setting->name, setting->variable,
                                     setting->fallback ? setting->fallback : setting->unset, setting->help};
    return true;
}

static const char prefix[] = "XYLEM_";

/* The row that is nearest in spelling; `name` is a setting's or a variable's. */
static const struct setting *nearest(const char *name)
{
    if (strncasecmp(name, prefix, strlen(prefix)) == 0)
        name += strlen(prefix);
    const struct setting *best = &table[0];
    for (size_t i = 1; i < LENGTH_OF(table); i++)
        if (names_distance(name, table[i].name) < names_distance(name, best->name))
            best = &table[i];
    return best;
}

static xylem_status refuse(const struct setting *setting, const char *source, const char *value)
{
    struct phrase expected = phrase("%s", setting->choices ? "one of" : setting->expected);
    for (size_t i = 0; setting->choices && setting->choices[i]; i++)
        text_append(expected.text, sizeof expected.text, "%s %s", i ? "," : "", setting->choices[i]);
    if (setting->offset == offsetof(struct settings, token))
        return fail(XYLEM_ERR_ARGUMENT, "%s must be %s", source, expected.text);
    return fail(XYLEM_ERR_ARGUMENT, "%s is \"%.200s\"; it must be %s", source, value, expected.text);
}

/* `source` names the value's origin in an error. */
static xylem_status assign(const struct setting *setting, const char *source, const char *value,
                           struct settings *settings, bool *given)
{
    char text[SETTING_TEXT_BYTES];
    if (!parse_trim(value, text, sizeof text))
        return fail(XYLEM_ERR_ARGUMENT, "%s is longer than %zu bytes", source, sizeof text - 1);
    /* Spaces inside quotes mean something only in a secret. */
    if (setting->offset != offsetof(struct settings, token))
        parse_trim(text, text, sizeof text);
    *given = text[0] != '\0';
    if (*given && !setting->parse(setting, text, (char *)settings + setting->offset))
        return refuse(setting, source, text);
    return XYLEM_OK;
}

xylem_status settings_set(xylem_config *config, const char *name, const char *value)
{
    char trimmed[64] = "";
    parse_trim(name, trimmed, sizeof trimmed);
    const struct setting *setting = nearest(trimmed);
    if (!names_match(trimmed, setting->name) && !names_match(trimmed, setting->variable))
        return fail(XYLEM_ERR_ARGUMENT, "there is no setting \"%.64s\"; the nearest is \"%s\"", name,
                    setting->name);
    struct settings changed = config->values;
    bool given;
    TRY(assign(setting, phrase("the setting %s", setting->name).text, value, &changed, &given));
    uint32_t row = UINT32_C(1) << (setting - table);
    config->values = changed;
    config->explicit_rows = given ? config->explicit_rows | row : config->explicit_rows & ~row;
    return XYLEM_OK;
}

bool settings_is_given(const xylem_config *config, const char *name)
{
    return config && config->explicit_rows >> (nearest(name) - table) & 1;
}

xylem_status settings_resolve(const xylem_config *config, struct settings *settings)
{
    *settings = (struct settings){
        .rank = UNSET, .size = UNSET, .traffic_class = UNSET, .service_level = UNSET, .pkey = UNSET};
    if (config) {
        settings->store = config->values.store;
        settings->store_host = config->values.store_host;
    }
    for (size_t i = 0; i < LENGTH_OF(table); i++) {
        const struct setting *setting = &table[i];
        const char *variable = getenv(setting->variable);
        bool given = config && config->explicit_rows >> i & 1;
        if (setting->offset == offsetof(struct settings, log))
            settings->log_is_explicit = given;
        if (given)
            memcpy((char *)settings + setting->offset, (const char *)&config->values + setting->offset,
                   setting->bytes);
        else if (variable)
            TRY(assign(setting, setting->variable, variable, settings, &given));
        if (!given && setting->fallback)
            TRY(assign(setting, setting->name, setting->fallback, settings, &given));
    }
    return XYLEM_OK;
}

const struct transport_list *settings_transports(const struct settings *settings)
{
    return settings->transport.count ? &settings->transport : &automatic_transports;
}

struct phrase transport_list_text(const struct transport_list *list)
{
    struct phrase names = {""};
    for (size_t i = 0; i < list->count; i++)
        text_append(names.text, sizeof names.text, "%s%s", i ? "," : "", basename(list->items[i]));
    return names;
}

void settings_apply_log_level(const struct settings *settings)
{
    static atomic_int chosen = UNSET;
    if (settings->log_is_explicit)
        chosen = settings->log;
    else if (chosen == UNSET)
        log_level = (xylem_log_level)settings->log;
    /* Another thread may have chosen one meanwhile. */
    if (chosen != UNSET)
        log_level = (xylem_log_level)chosen;
}

void settings_warn_of_strays(void)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&warned))
        return;
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncasecmp(*entry, prefix, strlen(prefix)) != 0)
            continue;
        struct phrase name = phrase("%.*s", (int)strcspn(*entry, "="), *entry);
        const char *variable = nearest(name.text)->variable;
        if (strcmp(name.text, variable) != 0)
            log_at(XYLEM_LOG_WARN, "ignoring %s, which is no setting; the nearest is %s", name.text,
                   variable);
    }
}
