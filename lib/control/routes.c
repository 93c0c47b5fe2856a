/* Finds which transport reaches each member: the first, in order of preference, whose devices reach each
 * other.
 *
 * Transports are tried until one reaches everybody, so a job on one host never loads a network library. */
#include "control/job.h"

#include "control/proof.h"
#include "control/sharing.h"
#include "memory/segment.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NO_ROUTE = UINT8_MAX,
    NO_DOMAIN = -1
};

/* What one member has of one transport. Each part is a column of the roster. */
struct transport_info {
    struct transport_terms {
        uint32_t status;
        uint16_t has_choice;   /* among devices that the user has not named */
        uint16_t may_take_tcp; /* in place of libfabric's adapters */
        struct route_limits limits;
    } terms;
    uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES]; /* of its first device */
    char text[320];                              /* the devices' names, or why there is none */
};

enum column {
    COLUMN_TERMS,
    COLUMN_ADDRESS,
    COLUMN_TEXT,
    COLUMNS
};

struct search {
    struct job *job;
    struct rendezvous *rendezvous;
    const struct transport_list *transports;
    const char *provider;
    struct roster infos[MAX_TRANSPORTS];
    int32_t *domains;                   /* by member: the lowest one that its device reaches */
    bool was_disproved[MAX_TRANSPORTS]; /* it does not join all the members that it seemed to */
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
    TRY(route_open(route, &choice, settings->queue_pairs));
    xylem_status status = route->maps ? segment_check_sharing() : XYLEM_OK;
    if (status == XYLEM_OK && !route_limits_are_possible(route_limits_of(route)))
        status = fail(XYLEM_ERR_TRANSPORT, "the device %s reports impossible limits",
                      route_name_devices(route).text);
    if (status != XYLEM_OK)
        route_release(route);
    return status;
}

static void describe_transport(const struct search *search, const char *name, struct route *route,
                               struct transport_info *info)
{
    memset(info, 0, sizeof *info);
    info->terms.status = open_route(search, name, route);
    if (info->terms.status != XYLEM_OK) {
        text_copy(info->text, sizeof info->text, error_latest());
        log_at(info->terms.status == XYLEM_ERR_UNSUPPORTED ? XYLEM_LOG_INFO : XYLEM_LOG_WARN,
               "cannot use %s: %s", name, error_latest());
        return;
    }
    info->terms.limits = route_limits_of(route);
    bool is_listed = device_choice_is_listed(&route->devices[0]->choice);
    info->terms.has_choice = route->device_count > 1 && !is_listed;
    info->terms.may_take_tcp =
        strcmp(name, "libfabric") == 0 && route->pins && !search->provider[0] && !is_listed;
    memcpy(info->address, route->devices[0]->info.address, sizeof info->address);
    text_copy(info->text, sizeof info->text, route_name_devices(route).text);
}

static struct transport_terms terms_of(const struct roster *infos, int member)
{
    struct transport_terms terms;
    roster_read_cell(infos, member, COLUMN_TERMS, &terms, sizeof terms);
    return terms;
}

static struct transport_info info_of(const struct roster *infos, int member)
{
    struct transport_info info = {.terms = terms_of(infos, member)};
    roster_read_cell(infos, member, COLUMN_ADDRESS, info.address, sizeof info.address);
    roster_read_cell(infos, member, COLUMN_TEXT, info.text, sizeof info.text);
    info.text[sizeof info.text - 1] = '\0';
    return info;
}

static xylem_status agree_on_limits(struct route *route, const struct roster *infos, int size)
{
    route_forget_limits(route);
    for (uint32_t value = 0; value < infos->columns[COLUMN_TERMS].count; value++) {
        struct transport_terms terms;
        roster_read_value(infos, COLUMN_TERMS, value, &terms, sizeof terms);
        if (terms.status != XYLEM_OK)
            continue;
        if (route_limits_are_possible(terms.limits)) {
            route_take_limits(route, terms.limits);
            continue;
        }
        int member = 0;
        while (member < size - 1 && roster_value_of(infos, member, COLUMN_TERMS) != value)
            member++;
        return fail(XYLEM_ERR_TRANSPORT, "start-up: rank %d's device %s reports impossible limits", member,
                    info_of(infos, member).text);
    }
    return XYLEM_OK;
}

static bool reaches(const struct route *route, const struct roster *infos, int member)
{
    struct transport_info info = info_of(infos, member);
    for (uint32_t i = 0; i < route->device_count && info.terms.status == XYLEM_OK; i++)
        if (device_might_reach(route->devices[i], info.address))
            return true;
    return false;
}

static int32_t own_domain(const struct job *job, const struct route *route, const struct roster *infos)
{
    int self = job->settings.rank;
    if (!route->device_count)
        return NO_DOMAIN;
    /* A transport that maps cannot reach another machine, and each question to it costs a system call. */
    for (int i = 0; i < self; i++)
        if ((!route->maps || job->members[i].host->machine == job->members[self].host->machine) &&
            reaches(route, infos, i))
            return i;
    return self;
}

static xylem_status exchange_domains(struct search *search, int32_t own)
{
    struct roster all = {0};
    xylem_status status =
        rendezvous_share(search->rendezvous, &(struct roster_row){&own, .own_bytes = sizeof own}, &all);
    for (int i = 0; status == XYLEM_OK && i < search->job->settings.size; i++)
        roster_read_own(&all, i, &search->domains[i]);
    roster_free(&all);
    return status;
}

static xylem_status share_info(struct search *search, size_t index, const struct transport_info *info)
{
    struct roster *infos = &search->infos[index];
    roster_free(infos);
    struct roster_row row = {.column_count = COLUMNS,
                             .values = {[COLUMN_TERMS] = {&info->terms, sizeof info->terms},
                                        [COLUMN_ADDRESS] = {info->address, sizeof info->address},
                                        [COLUMN_TEXT] = {info->text, sizeof info->text}}};
    TRY(rendezvous_share(search->rendezvous, &row, infos));
    return agree_on_limits(&search->job->routes[index], infos, search->job->settings.size);
}

static xylem_status exchange_infos(struct search *search, size_t index)
{
    struct route *route = &search->job->routes[index];
    struct transport_info info;
    route_release(route);
    describe_transport(search, search->transports->items[index], route, &info);
    TRY(share_info(search, index, &info));
    return exchange_domains(search, own_domain(search->job, route, &search->infos[index]));
}

/* Each flag holds if it does for any member. */
static struct transport_terms terms_of_any(const struct roster *infos)
{
    struct transport_terms any = {0}, terms;
    for (uint32_t value = 0; value < infos->columns[COLUMN_TERMS].count; value++) {
        roster_read_value(infos, COLUMN_TERMS, value, &terms, sizeof terms);
        any.has_choice |= terms.has_choice;
        any.may_take_tcp |= terms.may_take_tcp;
    }
    return any;
}

static bool joins_hosts(const struct search *search)
{
    const struct member *members = search->job->members;
    for (int i = 0; i < search->job->settings.size; i++) {
        int32_t domain = search->domains[i];
        if (domain >= 0 && domain < i && members[domain].host != members[i].host &&
            search->job->host_of_member[domain] != search->job->host_of_member[i])
            return true;
    }
    return false;
}

static void warn_of_disproof(const struct search *search, size_t index, const struct proof *proof)
{
    const struct member *members = search->job->members;
    log_at(search->job->settings.rank == 0 ? XYLEM_LOG_WARN : XYLEM_LOG_DEBUG,
           "%s does not work between rank %d (%s) and rank %d (%s): %s; trying the next way for the hosts "
           "that it does not join; `xylem-perf check` tries each adapter",
           search->transports->items[index], proof->from, members[proof->from].host->name, proof->to,
           members[proof->to].host->name, proof->cause);
}

/* With no other way to turn to, the domains stand, and the first call that needs a dead link reports it. */
static xylem_status prove(struct search *search, size_t index)
{
    struct job *job = search->job;
    struct transport_terms any = terms_of_any(&search->infos[index]);
    bool has_other_way = index + 1 < search->transports->count || any.may_take_tcp;
    if (job->routes[index].maps || !(has_other_way || any.has_choice) || !joins_hosts(search))
        return XYLEM_OK;
    /* Ranks that came late have more time left than the rest, and would use it. All start afresh. */
    search->rendezvous->deadline = clock_awake() + job->settings.timeout;
    size_t bytes = (size_t)job->settings.size * sizeof *search->domains;
    struct proof proof = {.domains = malloc(bytes)};
    if (!proof.domains)
        return fail_no_memory("the rendezvous");
    memcpy(proof.domains, search->domains, bytes);
    xylem_status status = proof_run(job, search->rendezvous, index, &proof);
    if (status == XYLEM_OK && proof.from >= 0 && has_other_way) {
        memcpy(search->domains, proof.domains, bytes);
        search->was_disproved[index] = true;
        warn_of_disproof(search, index, &proof);
    }
    free(proof.domains);
    return status;
}

/* The limits then count only the devices that will be used. */
static xylem_status share_out_devices(struct search *search, size_t index)
{
    struct route *route = &search->job->routes[index];
    struct transport_info info = info_of(&search->infos[index], search->job->settings.rank);
    if (!terms_of_any(&search->infos[index]).has_choice)
        return XYLEM_OK;
    if (route->device_count) {
        route_read_limits(route);
        sharing_choose_own_devices(search->job, route);
        route_read_limits(route);
        info.terms.limits = route_limits_of(route);
    }
    return share_info(search, index, &info);
}

/* Each host takes its best libfabric provider, so one that lacks the others' adapter is out of reach. */
static xylem_status settle_on_tcp_if_providers_differ(struct search *search, size_t index)
{
    const struct settings *settings = &search->job->settings;
    const struct roster *infos = &search->infos[index];
    int odd = 0;
    while (odd < settings->size && search->domains[odd] <= 0)
        odd++;
    if (odd == settings->size || !search->job->routes[index].pins)
        return XYLEM_OK;
    if (!settings->provider[0]) {
        search->provider = "tcp";
        if (settings->rank == 0)
            log_at(XYLEM_LOG_WARN, "libfabric uses tcp, since %s here does not reach %s on rank %d (%s)",
                   info_of(infos, 0).text, info_of(infos, odd).text, odd,
                   search->job->members[odd].host->name);
    }
    return exchange_infos(search, index);
}

static void note_rates(struct job *job, const struct roster *infos)
{
    for (int i = 0; i < job->settings.size; i++) {
        struct transport_terms terms = terms_of(infos, i);
        if (terms.status == XYLEM_OK)
            job->members[i].rate =
                fmin(job->members[i].rate, terms.limits.bandwidth * (double)larger(terms.limits.rails, 1));
    }
}

static xylem_status try_transport(struct search *search, size_t index, bool *reaches_all)
{
    struct job *job = search->job;
    int size = job->settings.size;
    struct route *route = &job->routes[index];
    TRY(exchange_infos(search, index));
    TRY(prove(search, index));
    if (strcmp(search->transports->items[index], "libfabric") == 0)
        TRY(settle_on_tcp_if_providers_differ(search, index));
    TRY(share_out_devices(search, index));

    int32_t domain = search->domains[job->settings.rank];
    *reaches_all = true;
    for (int i = 0; i < size; i++) {
        bool valid = search->domains[i] >= 0 && search->domains[i] <= i;
        *reaches_all &= search->domains[i] == 0;
        route->needed |= valid && job->host_of_member[search->domains[i]] != job->host_of_member[i];
        if (valid && search->domains[i] == domain && job->route_of_member[i] == NO_ROUTE)
            job->route_of_member[i] = (uint8_t)index;
        /* Memory makes a host only as the first choice, where all of the host's ranks do use it. */
        if (valid && route->maps && index == 0)
            job->host_of_member[i] = search->domains[i];
    }
    if (route->needed && !route->maps)
        note_rates(job, &search->infos[index]);
    return XYLEM_OK;
}

static xylem_status fail_unreachable(const struct search *search, int member)
{
    const struct job *job = search->job;
    int self = job->settings.rank;
    xylem_status status = XYLEM_ERR_UNSUPPORTED;
    error_set("no transport reaches rank %d (%s)", member, job->members[member].host->name);
    for (size_t i = 0; i < job->route_count; i++) {
        const struct roster *infos = &search->infos[i];
        int lacking = terms_of(infos, self).status != XYLEM_OK ? self : member;
        if (terms_of(infos, lacking).status == XYLEM_OK)
            error_set("%s; %s: %s here and %s there do not reach each other", error_latest(),
                      search->transports->items[i], info_of(infos, self).text, info_of(infos, member).text);
        else
            error_set("%s; %s on rank %d: %s", error_latest(), search->transports->items[i], lacking,
                      info_of(infos, lacking).text);
        if (terms_of(infos, lacking).status != XYLEM_OK &&
            terms_of(infos, lacking).status < XYLEM_ERR_UNSUPPORTED)
            status = (xylem_status)terms_of(infos, lacking).status;
    }
    return fail(status, "%s%s", error_latest(),
                job->settings.transport.count ? " (see the setting transport)" : "");
}

/* A network that this host has is never passed over in silence. */
static void warn_of_slower_route(const struct search *search, int member)
{
    const struct job *job = search->job;
    const char *host = job->members[member].host->name;
    const char *taken = search->transports->items[job->route_of_member[member]];
    for (size_t i = 0; i < job->route_of_member[member]; i++) {
        struct transport_info own = info_of(&search->infos[i], job->settings.rank),
                              theirs = info_of(&search->infos[i], member);
        const char *name = search->transports->items[i];
        if (own.terms.status != XYLEM_OK)
            continue;
        if (theirs.terms.status != XYLEM_OK)
            log_at(XYLEM_LOG_WARN, "rank %d (%s) is reached by %s, since it cannot use %s: %s", member, host,
                   taken, name, theirs.text);
        else if (!own.terms.limits.maps && !search->was_disproved[i])
            log_at(XYLEM_LOG_WARN,
                   "rank %d (%s) is reached by %s, since %s has %s here and %s there, which start on "
                   "different networks; if they share one, name its devices in XYLEM_DEVICES",
                   member, host, taken, name, own.text, theirs.text);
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
        roster_free(&search.infos[i]);
    free(search.domains);
    return status;
}
