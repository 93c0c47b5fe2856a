/* Leads the ranks to rank 0 through a key-value store, the caller's or PMIx's.
 *
 * Each rank sets "xylem/RANK/network", from which rank 0 learns whether loopback will do. Rank 0 then sets
 * "xylem/0/root" to its card.
 *
 * A communicator that grows sets "xylem/lobby/1" to the card of its lobby, the next time "xylem/lobby/2", and
 * so on. */
#include "control/store.h"

#include "control/card.h"
#include "control/greeting.h"
#include "control/pmix.h"
#include "util/clock.h"
#include "util/log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RANKS_THAT_ALL_LOOK_FOR = 1024 /* in a larger job, only rank 0 asks the store who is missing */
};

static const double longest_get_seconds = 3600; /* so that no store has to cope with infinity */

static struct phrase key_of(int rank, const char *name)
{
    return phrase("xylem/%d/%s", rank, name);
}

static xylem_status fail_in_store(xylem_status status, const char *verb, const char *key)
{
    return fail(is_known_failure(status) ? status : XYLEM_ERR_TRANSPORT,
                "start-up: the store could not %s %s", verb, key);
}

static xylem_status set(struct rendezvous *rendezvous, const char *name, const char *value)
{
    const xylem_store *store = &rendezvous->settings->store;
    struct phrase key = key_of(rendezvous->settings->rank, name);
    xylem_status status = store->set(store->context, key.text, value);
    return status == XYLEM_OK || pmix_owns_store(store) ? status : fail_in_store(status, "set", key.text);
}

static xylem_status get(struct rendezvous *rendezvous, int rank, const char *name, char value[CARD_BYTES])
{
    const xylem_store *store = &rendezvous->settings->store;
    struct phrase key = key_of(rank, name);
    if (pmix_owns_store(store))
        return store->get(store->context, key.text, value, CARD_BYTES, 0);
    xylem_status status;
    do {
        double awake = clock_awake(), real = clock_now();
        double seconds =
            fmin(fmax(fmin(rendezvous->deadline, rendezvous->warn_at) - awake, 0), longest_get_seconds);
        status = store->get(store->context, key.text, value, CARD_BYTES, seconds);
        rendezvous_charge(rendezvous, awake, fmin(clock_now() - real, seconds));
        if (status == XYLEM_ERR_TIMEOUT && rendezvous_claim_warning(rendezvous))
            log_at(XYLEM_LOG_WARN, "start-up: rank %d waits for rank %d to set %s in the store",
                   rendezvous->settings->rank, rank, key.text);
    } while (status == XYLEM_ERR_TIMEOUT && clock_awake() < rendezvous->deadline);
    value[CARD_BYTES - 1] = '\0';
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
        char value[CARD_BYTES];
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

static xylem_status find_whether_all_are_here(struct rendezvous *rendezvous, bool *all_here)
{
    struct phrase own = card_own_network();
    *all_here = true;
    for (int rank = 1; *all_here && rank < rendezvous->settings->size; rank++) {
        char network[CARD_BYTES];
        xylem_status status = get(rendezvous, rank, "network", network);
        if (status != XYLEM_OK)
            return status == XYLEM_ERR_TIMEOUT ? fail_missing(rendezvous) : status;
        *all_here = strcmp(network, own.text) == 0;
    }
    return XYLEM_OK;
}

xylem_status store_announce_root(struct rendezvous *rendezvous, int *listener)
{
    struct card card = {""};
    bool all_here;
    TRY(set(rendezvous, "network", card_own_network().text));
    xylem_status status = find_whether_all_are_here(rendezvous, &all_here);
    if (status == XYLEM_OK)
        status = card_open(rendezvous->settings, all_here, listener, &card);
    else
        card_write_failure(&card, status);
    card_take_token(rendezvous, card);
    xylem_status of_store = set(rendezvous, "root", card.text);
    return status == XYLEM_OK ? of_store : fail(status, "%s", strchr(card.text, ' ') + 1);
}

xylem_status store_find_root(struct rendezvous *rendezvous)
{
    struct card card;
    TRY(set(rendezvous, "network", card_own_network().text));
    xylem_status status = get(rendezvous, 0, "root", card.text);
    if (status == XYLEM_ERR_TIMEOUT)
        return fail_missing(rendezvous);
    return status == XYLEM_OK ? card_read(rendezvous, card) : status;
}

static struct phrase key_of_lobby(uint64_t number)
{
    return phrase("xylem/lobby/%" PRIu64, number);
}

static xylem_status get_lobby(const xylem_store *store, uint64_t number, double seconds, struct card *card)
{
    struct phrase key = key_of_lobby(number);
    xylem_status status = store->get(store->context, key.text, card->text, CARD_BYTES, seconds);
    return status == XYLEM_OK ? status : fail_in_store(status, "get", key.text);
}

/* `count` starts at a number of lobbies that are known of. The stride doubles and then halves, since a job
 * may have looked for newcomers after every step. */
static xylem_status count_lobbies(const xylem_store *store, uint64_t *count)
{
    bool has_overshot = false;
    for (uint64_t stride = 1; stride > 0; stride = has_overshot ? stride / 2 : stride * 2) {
        struct card card;
        xylem_status status = get_lobby(store, *count + stride, 0, &card);
        TRY(status == XYLEM_ERR_TIMEOUT ? XYLEM_OK : status);
        has_overshot |= status != XYLEM_OK;
        *count += status == XYLEM_OK ? stride : 0;
    }
    return XYLEM_OK;
}

xylem_status store_announce_lobby(const xylem_store *store, const struct card *card)
{
    uint64_t count = 0;
    TRY(count_lobbies(store, &count));
    struct phrase key = key_of_lobby(count + 1);
    xylem_status status = store->set(store->context, key.text, card->text);
    return status == XYLEM_OK ? status : fail_in_store(status, "set", key.text);
}

xylem_status store_find_lobby(struct rendezvous *rendezvous, uint64_t *latest)
{
    const xylem_store *store = &rendezvous->settings->store;
    struct card card;
    TRY(count_lobbies(store, latest));
    TRY(*latest ? get_lobby(store, *latest, 0, &card) : fail(XYLEM_ERR_TIMEOUT, "the store names no lobby"));
    return card_read(rendezvous, card);
}
