/* Leads the ranks to rank 0 through a key-value store, the caller's or PMIx's.
 *
 * Each rank sets "xylem/RANK/network", from which rank 0 learns whether loopback will do. Rank 0 then sets
 * "xylem/0/root" to "0 NETWORK TOKEN ADDRESS...", or to a status and the reason why there is no root. */
#include "control/store.h"

#include "control/pmix.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    VALUE_BYTES = 2048,
    MOST_RANKS_THAT_ALL_LOOK_FOR = 1024 /* in a larger job, only rank 0 asks the store who is missing */
};

static const double longest_get_seconds = 3600; /* so that no store has to cope with infinity */

static struct phrase key_of(int rank, const char *name)
{
    return phrase("xylem/%d/%s", rank, name);
}

static xylem_status fail_in_store(xylem_status status, const char *verb, const char *key)
{
    bool known = status > XYLEM_OK && status <= XYLEM_ERR_UNSUPPORTED;
    return fail(known ? status : XYLEM_ERR_TRANSPORT, "start-up: the store could not %s %s", verb, key);
}

static xylem_status set(struct rendezvous *rendezvous, const char *name, const char *value)
{
    const xylem_store *store = &rendezvous->settings->store;
    struct phrase key = key_of(rendezvous->settings->rank, name);
    xylem_status status = store->set(store->context, key.text, value);
    return status == XYLEM_OK || pmix_owns_store(store) ? status : fail_in_store(status, "set", key.text);
}

static xylem_status get(struct rendezvous *rendezvous, int rank, const char *name, char value[VALUE_BYTES])
{
    const xylem_store *store = &rendezvous->settings->store;
    struct phrase key = key_of(rank, name);
    if (pmix_owns_store(store))
        return store->get(store->context, key.text, value, VALUE_BYTES, 0);
    xylem_status status;
    do {
        double awake = clock_awake(), real = clock_now();
        double seconds =
            fmin(fmax(fmin(rendezvous->deadline, rendezvous->warn_at) - awake, 0), longest_get_seconds);
        status = store->get(store->context, key.text, value, VALUE_BYTES, seconds);
        rendezvous_charge(rendezvous, awake, fmin(clock_now() - real, seconds));
        if (status == XYLEM_ERR_TIMEOUT && rendezvous_claim_warning(rendezvous))
            log_at(XYLEM_LOG_WARN, "start-up: rank %d waits for rank %d to set %s in the store",
                   rendezvous->settings->rank, rank, key.text);
    } while (status == XYLEM_ERR_TIMEOUT && clock_awake() < rendezvous->deadline);
    value[VALUE_BYTES - 1] = '\0';
    return status == XYLEM_OK ? status : fail_in_store(status, "get", key.text);
}

/* The deadline has passed, so these gets do not wait. */
static xylem_status fail_missing(struct rendezvous *rendezvous)
{
    if (pmix_owns_store(&rendezvous->settings->store))
        return XYLEM_ERR_TIMEOUT;
    int size = rendezvous->settings->size, missing = 0;
    if (size > MOST_RANKS_THAT_ALL_LOOK_FOR && rendezvous->settings->rank > 0)
        return fail(XYLEM_ERR_TIMEOUT,
                    "start-up: rank 0 has not answered by the deadline; look at its output");
    bool *came = calloc((size_t)size, sizeof *came);
    if (!came)
        return fail_no_memory("the rendezvous");
    for (int rank = 0; rank < size; rank++) {
        char value[VALUE_BYTES];
        came[rank] = get(rendezvous, rank, "network", value) == XYLEM_OK;
        missing += !came[rank];
    }
    came[0] &= missing > 0;
    rendezvous_describe_missing(came, size,
                                missing ? "not joined by the deadline" : "not answered by the deadline",
                                missing ? "check that every rank runs" : "look for a stopped process");
    free(came);
    return XYLEM_ERR_TIMEOUT;
}

static struct phrase own_network(void)
{
    return phrase("%016" PRIx64, interfaces_identity());
}

static xylem_status find_whether_all_are_here(struct rendezvous *rendezvous, bool *all_here)
{
    struct phrase own = own_network();
    *all_here = true;
    for (int rank = 1; *all_here && rank < rendezvous->settings->size; rank++) {
        char network[VALUE_BYTES];
        xylem_status status = get(rendezvous, rank, "network", network);
        if (status != XYLEM_OK)
            return status == XYLEM_ERR_TIMEOUT ? fail_missing(rendezvous) : status;
        *all_here = strcmp(network, own.text) == 0;
    }
    return XYLEM_OK;
}

/* A host may have only one kind of address. */
static union address working_loopback(void)
{
    union address loopback = address_loopback(AF_INET);
    return net_is_own(&loopback) ? loopback : address_loopback(AF_INET6);
}

static xylem_status listen_on_free_port(const union address *only, struct port_range ports, int *listener)
{
    const union address everywhere[] = {{.v6 = {.sin6_family = AF_INET6}}, {.v4 = {.sin_family = AF_INET}}};
    xylem_status status = net_listen_within(only ? *only : everywhere[0], ports, 0, listener);
    if (status != XYLEM_OK && !only)
        status = net_listen_within(everywhere[1], ports, 0, listener);
    return status == XYLEM_OK ? status : fail(status, "start-up: rank 0 cannot listen: %s", error_latest());
}

/* The setting stays out of the store, so it guards a job whose store anyone can read. */
static void mix_into_token(struct rendezvous *rendezvous, const char *published)
{
    for (size_t i = 0; i < sizeof rendezvous->token && published[i]; i++)
        rendezvous->token[i] = (char)(rendezvous->token[i] ^ published[i]);
}

static xylem_status open_root(struct rendezvous *rendezvous, int *listener, char card[VALUE_BYTES])
{
    bool all_here;
    uint64_t secret[2];
    struct addresses own = {0};
    TRY(find_whether_all_are_here(rendezvous, &all_here));
    const struct settings *settings = rendezvous->settings;
    TRY(all_here ? XYLEM_OK
                 : interfaces_list(settings->root.host[0] ? settings->root.host : settings->store_host.host,
                                   &own));
    TRY(random_bytes(secret, sizeof secret));
    union address here = working_loopback();
    TRY(listen_on_free_port(all_here ? &here : NULL, settings->ports, listener));
    struct phrase token = phrase("%016" PRIx64 "%016" PRIx64, secret[0], secret[1]);
    mix_into_token(rendezvous, token.text);

    /* The first address is for the ranks on this host. */
    union address bound = net_local_address(*listener);
    address_set_port(&here, address_port(&bound));
    text_append(card, VALUE_BYTES, "0 %s %s %s", own_network().text, token.text, address_text(&here).text);
    for (size_t i = 0; i < own.count; i++) {
        address_set_port(&own.items[i], address_port(&bound));
        text_append(card, VALUE_BYTES, " %s", address_text(&own.items[i]).text);
    }
    return XYLEM_OK;
}

xylem_status store_announce_root(struct rendezvous *rendezvous, int *listener)
{
    char card[VALUE_BYTES] = "";
    TRY(set(rendezvous, "network", own_network().text));
    xylem_status status = open_root(rendezvous, listener, card);
    if (status == XYLEM_OK)
        return set(rendezvous, "root", card);
    text_append(card, sizeof card, "%d %s", status, error_latest());
    set(rendezvous, "root", card);
    return fail(status, "%s", strchr(card, ' ') + 1);
}

static void read_addresses(char *words, size_t most, struct addresses *addresses)
{
    struct host_port name;
    for (const char *word; addresses->count < most && (word = strsep(&words, " "));)
        if (parse_host_port(word, &name))
            addresses->count += address_resolve(&name, &addresses->items[addresses->count], 1);
}

static xylem_status read_card(struct rendezvous *rendezvous, char *card)
{
    long long status = 0;
    bool has_status = parse_integer(strsep(&card, " "), &status) && card;
    if (has_status && status > XYLEM_OK && status <= XYLEM_ERR_UNSUPPORTED)
        return fail((xylem_status)status, "%s", card);
    const char *network = strsep(&card, " "), *token = strsep(&card, " ");
    char *here = strsep(&card, " ");
    if (!has_status || status != XYLEM_OK || !here)
        return fail(XYLEM_ERR_TRANSPORT, "start-up: the store's xylem/0/root is not as rank 0 sets it");
    mix_into_token(rendezvous, token);

    struct addresses *addresses = &rendezvous->root_addresses;
    if (strcmp(network, own_network().text) == 0) {
        read_addresses(here, 1, addresses);
    } else {
        read_addresses(card, LENGTH_OF(addresses->items), addresses);
        TRY(interfaces_sort_out(addresses));
    }
    if (addresses->count == 0)
        return fail(XYLEM_ERR_TRANSPORT,
                    "start-up: rank 0 is on another host, and has no address that this one could reach");
    return XYLEM_OK;
}

xylem_status store_find_root(struct rendezvous *rendezvous)
{
    char card[VALUE_BYTES];
    TRY(set(rendezvous, "network", own_network().text));
    xylem_status status = get(rendezvous, 0, "root", card);
    if (status == XYLEM_ERR_TIMEOUT)
        return fail_missing(rendezvous);
    return status == XYLEM_OK ? read_card(rendezvous, card) : status;
}
