/* Finds which transport reaches each member: the first, in order of preference, whose devices reach each
 * other.
 *
 * Transports are tried until one reaches everybody, so a job on one host never loads a network library. */
#include "control/job.h"

#include "util/log.h"
#include "util/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NO_ROUTE = UINT8_MAX,
    NO_DOMAIN = -1
};

/* What one member has of one transport. */
struct transport_info {
    uint32_t status;
    struct route_limits limits;
    uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES]; /* of its first device */
    char text[320];                              /* the devices' names, or why there is none */
};

struct search {
    struct job *job;
    struct rendezvous *rendezvous;
    const struct transport_list *transports;
    const char *provider;
    struct transport_info *infos[MAX_TRANSPORTS]; /* by member */
    int32_t *domains;                             /* by member: the lowest one that its device reaches */
};

static xylem_status open_route(const struct search *search, const char *name, struct route *route)
{
    const struct settings *settings = &search->job->settings;
    const xylem_transport *transport;
    TRY(transport_load(name, &transport));
    struct device_choice choice;
    device_choose(&choice, transport, settings);
    memcpy(&choice.route, &search->rendezvous->route, sizeof search->rendezvous->route);
    memset(choice.provider, 0, sizeof choice.provider);
    text_copy(choice.provider, sizeof choice.provider, search->provider);
    return route_open(route, &choice, settings->queue_pairs);
}

static void describe_transport(const struct search *search, const char *name, struct route *route,
                               struct transport_info *info)
{
    memset(info, 0, sizeof *info);
    info->status = open_route(search, name, route);
    if (info->status != XYLEM_OK) {
        text_copy(info->text, sizeof info->text, error_latest());
        log_at(info->status == XYLEM_ERR_UNSUPPORTED ? XYLEM_LOG_INFO : XYLEM_LOG_WARN, "cannot use %s: %s",
               name, error_latest());
        return;
    }
    info->limits = route_limits_of(route);
    memcpy(info->address, route->devices[0]->info.address, sizeof info->address);
    text_copy(info->text, sizeof info->text, route_name_devices(route).text);
}

static xylem_status agree_on_limits(struct route *route, struct transport_info *infos, int size)
{
    route_forget_limits(route);
    for (int i = 0; i < size; i++) {
        struct transport_info *info = &infos[i];
        info->text[sizeof info->text - 1] = '\0';
        if (info->status != XYLEM_OK)
            continue;
        if (!route_limits_are_possible(info->limits))
            return fail(XYLEM_ERR_TRANSPORT, "start-up: rank %d's device %s reports impossible limits", i,
                        info->text);
        route_take_limits(route, info->limits);
    }
    return XYLEM_OK;
}

static bool reaches(const struct route *route, const struct transport_info *info)
{
    for (uint32_t i = 0; i < route->device_count && info->status == XYLEM_OK; i++)
        if (route->devices[i]->transport->reaches(route->devices[i]->handle, info->address))
            return true;
    return false;
}

static int32_t own_domain(const struct route *route, const struct transport_info *infos, int self)
{
    if (!route->device_count)
        return NO_DOMAIN;
    for (int i = 0; i < self; i++)
        if (reaches(route, &infos[i]))
            return i;
    return self;
}

static xylem_status exchange_infos(struct search *search, size_t index)
{
    const struct settings *settings = &search->job->settings;
    struct route *route = &search->job->routes[index];
    struct transport_info info, *infos = search->infos[index];
    route_release(route);
    describe_transport(search, search->transports->items[index], route, &info);
    TRY(rendezvous_share(search->rendezvous, &info, sizeof info, infos));
    TRY(agree_on_limits(route, infos, settings->size));
    int32_t domain = own_domain(route, infos, settings->rank);
    return rendezvous_share(search->rendezvous, &domain, sizeof domain, search->domains);
}

/* Each host takes its best libfabric provider, so one that lacks the others' adapter is out of reach. */
static xylem_status settle_on_tcp_if_providers_differ(struct search *search, size_t index)
{
    const struct settings *settings = &search->job->settings;
    const struct transport_info *infos = search->infos[index];
    int odd = 0;
    while (odd < settings->size && search->domains[odd] <= 0)
        odd++;
    if (odd == settings->size || !search->job->routes[index].pins)
        return XYLEM_OK;
    if (!settings->provider[0]) {
        search->provider = "tcp";
        if (settings->rank == 0)
            log_at(XYLEM_LOG_WARN, "libfabric uses tcp, since %s here does not reach %s on rank %d (%s)",
                   infos[0].text, infos[odd].text, odd, search->job->members[odd].host);
    }
    return exchange_infos(search, index);
}

static void note_rates(struct job *job, const struct transport_info *infos)
{
    for (int i = 0; i < job->settings.size; i++)
        if (infos[i].status == XYLEM_OK)
            job->members[i].rate = fmin(job->members[i].rate,
                                        infos[i].limits.bandwidth * (double)larger(infos[i].limits.rails, 1));
}

static xylem_status try_transport(struct search *search, size_t index, bool *reaches_all)
{
    struct job *job = search->job;
    int size = job->settings.size;
    struct route *route = &job->routes[index];
    if (!(search->infos[index] = calloc((size_t)size, sizeof(struct transport_info))))
        return fail_no_memory("the rendezvous");
    TRY(exchange_infos(search, index));
    if (strcmp(search->transports->items[index], "libfabric") == 0)
        TRY(settle_on_tcp_if_providers_differ(search, index));

    int32_t domain = search->domains[job->settings.rank];
    *reaches_all = true;
    for (int i = 0; i < size; i++) {
        bool valid = search->domains[i] >= 0 && search->domains[i] <= i;
        *reaches_all &= search->domains[i] == 0;
        route->needed |= valid && search->domains[i] < i;
        if (valid && search->domains[i] == domain && job->route_of_member[i] == NO_ROUTE)
            job->route_of_member[i] = (uint8_t)index;
        /* Memory makes a host only as the first choice, where all of the host's ranks do use it. */
        if (valid && route->maps && index == 0)
            job->host_of_member[i] = search->domains[i];
    }
    if (route->needed && !route->maps)
        note_rates(job, search->infos[index]);
    return XYLEM_OK;
}

static xylem_status fail_unreachable(const struct search *search, int member)
{
    const struct job *job = search->job;
    int self = job->settings.rank;
    xylem_status status = XYLEM_ERR_UNSUPPORTED;
    error_set("no transport reaches rank %d (%s)", member, job->members[member].host);
    for (size_t i = 0; i < MAX_TRANSPORTS && search->infos[i]; i++) {
        const struct transport_info *infos = search->infos[i];
        int lacking = infos[self].status != XYLEM_OK ? self : member;
        if (infos[lacking].status == XYLEM_OK)
            error_set("%s; %s: %s here and %s there do not reach each other", error_latest(),
                      search->transports->items[i], infos[self].text, infos[member].text);
        else
            error_set("%s; %s on rank %d: %s", error_latest(), search->transports->items[i], lacking,
                      infos[lacking].text);
        if (infos[lacking].status != XYLEM_OK && infos[lacking].status < XYLEM_ERR_UNSUPPORTED)
            status = (xylem_status)infos[lacking].status;
    }
    return fail(status, "%s%s", error_latest(),
                job->settings.transport.count ? " (see the setting transport)" : "");
}

/* A network that this host has is never passed over in silence. */
static void warn_of_slower_route(const struct search *search, int member)
{
    const struct job *job = search->job;
    const char *host = job->members[member].host;
    const char *taken = search->transports->items[job->route_of_member[member]];
    for (size_t i = 0; i < job->route_of_member[member] && search->infos[i]; i++) {
        const struct transport_info *own = &search->infos[i][job->settings.rank],
                                    *theirs = &search->infos[i][member];
        const char *name = search->transports->items[i];
        if (own->status != XYLEM_OK)
            continue;
        if (theirs->status != XYLEM_OK)
            log_at(XYLEM_LOG_WARN, "rank %d (%s) is reached by %s, since it cannot use %s: %s", member, host,
                   taken, name, theirs->text);
        else if (!own->limits.maps)
            log_at(XYLEM_LOG_WARN,
                   "rank %d (%s) is reached by %s, since %s has %s here and %s there, which start on "
                   "different networks; if they share one, name its devices in XYLEM_DEVICES",
                   member, host, taken, name, own->text, theirs->text);
    }
}

static xylem_status search_transports(struct search *search)
{
    struct job *job = search->job;
    for (bool reaches_all = false; !reaches_all && job->route_count < search->transports->count;)
        TRY(try_transport(search, job->route_count++, &reaches_all));
    job->route_of_member[job->settings.rank] = 0;
    for (int i = 0; i < job->settings.size; i++)
        if (job->route_of_member[i] == NO_ROUTE)
            return fail_unreachable(search, i);
    for (int i = 0; i < job->settings.size; i++)
        if (job->settings.rank == 0 || i == 0)
            warn_of_slower_route(search, i);
    return XYLEM_OK;
}

xylem_status job_find_routes(struct job *job, struct rendezvous *rendezvous)
{
    struct search search = {.job = job,
                            .rendezvous = rendezvous,
                            .transports = settings_transports(&job->settings),
                            .provider = job->settings.provider};
    for (int i = 0; i < job->settings.size; i++) {
        job->route_of_member[i] = NO_ROUTE;
        job->host_of_member[i] = i;
    }
    search.domains = calloc((size_t)job->settings.size, sizeof *search.domains);
    xylem_status status = search.domains ? search_transports(&search) : fail_no_memory("the rendezvous");
    for (size_t i = 0; i < MAX_TRANSPORTS; i++)
        free(search.infos[i]);
    free(search.domains);
    return status;
}
