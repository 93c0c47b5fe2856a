/* Opens the root's listener, whatever its name means on its own host and whoever else is near. */
#include "control/root_listener.h"

#include "control/joining.h"
#include "control/launcher_root.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

/* Debian maps a host's own name to 127.0.1.1, while other hosts know its real address by that name. */
static bool only_looks_like_loopback(const char *host, const union address *address)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    return address_is_loopback(address) && !strcasestr(host, "localhost") && !strcasestr(host, "loopback") &&
           !inet_aton(host, &ipv4) && inet_pton(AF_INET6, host, &ipv6) != 1;
}

/* Returns 0 or an errno, with EEXIST where a job that cannot be told from this one has the port. */
static int listen_at_one_of(struct rendezvous *rendezvous, int *listener, union address *addresses,
                            size_t count, uint16_t port)
{
    int cause = 0;
    for (size_t i = 0; i < count; i++) {
        address_set_port(&addresses[i], port);
        if ((*listener = net_listen(&addresses[i])) >= 0)
            return 0;
        if ((cause = errno) == EADDRINUSE)
            return rendezvous->settings->spare_root_ports[0] && joining_finds_twin(rendezvous, &addresses[i])
                       ? EEXIST
                       : cause;
    }
    return cause;
}

static int listen_on_free_port(struct rendezvous *rendezvous, int *listener, bool spares_first,
                               union address *addresses, size_t count)
{
    struct root_ports ports = rendezvous_root_ports(rendezvous->settings, spares_first);
    int error = EADDRINUSE;
    for (const uint16_t *port = ports.items; *port && (error == EADDRINUSE || error == EACCES); port++)
        error = listen_at_one_of(rendezvous, listener, addresses, count, *port);
    return error;
}

/* Other jobs hold a launcher's ports only while their own ranks join, so those are worth waiting for. */
static int listen_on_a_root_port(struct rendezvous *rendezvous, int *listener, bool spares_first,
                                 union address *addresses, size_t count)
{
    const struct settings *settings = rendezvous->settings;
    for (double started = clock_awake();; rendezvous_pause(rendezvous, clock_awake() - started)) {
        int error = listen_on_free_port(rendezvous, listener, spares_first, addresses, count);
        if (error != EADDRINUSE || !settings->spare_root_ports[0] || clock_awake() >= rendezvous->deadline)
            return error;
        if (rendezvous_claim_warning(rendezvous))
            log_at(XYLEM_LOG_WARN,
                   "start-up: rank %d waits for other programs to free port %u or a spare one",
                   settings->rank, settings->root.port);
    }
}

/* A pod's name may enter DNS only after the pod has started. */
static xylem_status await_own_name(struct rendezvous *rendezvous, struct addresses *own)
{
    for (double started = clock_awake();
         !(own->count = rendezvous_resolve_root(rendezvous, own->items, LENGTH_OF(own->items)));) {
        if (clock_awake() >= rendezvous->deadline)
            return fail(XYLEM_ERR_ARGUMENT, "start-up: %s; check %s", error_latest(),
                        launcher_root_variables(rendezvous->settings).host);
        if (rendezvous_claim_warning(rendezvous))
            log_at(XYLEM_LOG_WARN, "start-up: rank %d waits for its own name: %s%s",
                   rendezvous->settings->rank, error_latest(), rendezvous->settings->launcher_hint);
        rendezvous_pause(rendezvous, clock_awake() - started);
    }
    return XYLEM_OK;
}

xylem_status root_listen(struct rendezvous *rendezvous, int *listener, char remedy[REMEDY_BYTES])
{
    const struct settings *settings = rendezvous->settings;
    const struct host_port *root = &settings->root;
    union address everywhere[] = {{.v6.sin6_family = AF_INET6}, {.v4.sin_family = AF_INET}};
    struct addresses own;
    TRY(await_own_name(rendezvous, &own));
    bool is_disguised = only_looks_like_loopback(root->host, &own.items[0]);
    bool spares_first = settings->prefers_spare_ports;
    int error =
        is_disguised ? 0 : listen_on_a_root_port(rendezvous, listener, spares_first, own.items, own.count);
    struct root_variables variables = launcher_root_variables(settings);
    text_copy(remedy, REMEDY_BYTES,
              phrase("check that every rank runs, with the same %s", variables.both).text);
    /* A service's or a NAT's address leads here without being this host's, and may forward just the one port.
     */
    if (error == EADDRNOTAVAIL)
        text_append(remedy, REMEDY_BYTES,
                    "; %.100s is not an address of %s's own host, so it must forward there", root->host,
                    rendezvous_root_name(settings));
    else if (!is_disguised && address_is_loopback(&own.items[0]))
        text_append(
            remedy, REMEDY_BYTES,
            "; as the root is \"%.100s\", %s listens on loopback only, where no other host can reach it",
            root->host, rendezvous_root_name(settings));
    if (is_disguised || error == EADDRNOTAVAIL)
        error = listen_on_a_root_port(rendezvous, listener, spares_first && is_disguised, everywhere,
                                      LENGTH_OF(everywhere));
    if (!error)
        return XYLEM_OK;
    if (error == EEXIST)
        return fail(
            XYLEM_ERR_RESOURCE,
            "start-up: another root is waiting for ranks at %s, and nothing tells its job from this one; "
            "give each job its own MASTER_PORT or XYLEM_TOKEN, and check that only one process is rank 0",
            root->host);
    errno = error;
    error_set_errno("start-up: %s cannot listen at %s:%u", rendezvous_root_name(settings), root->host,
                    root->port);
    return fail(XYLEM_ERR_RESOURCE, "%s%s", error_latest(),
                error == EADDRINUSE || error == EACCES
                    ? phrase("; choose another port in %s", variables.port).text
                    : "");
}
