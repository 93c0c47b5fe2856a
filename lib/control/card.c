/* Opens a listener on a free port, and writes and reads its card. */
#include "control/card.h"

#include "util/numbers.h"
#include "util/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct phrase card_own_network(void)
{
    return phrase("%016" PRIx64, interfaces_identity());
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

static xylem_status listen_and_write(const struct settings *settings, bool all_here, int *listener,
                                     struct card *card)
{
    uint64_t secret[2];
    struct addresses own = {0};
    TRY(all_here ? XYLEM_OK
                 : interfaces_list(settings->root.host[0] ? settings->root.host : settings->store_host.host,
                                   &own));
    TRY(random_bytes(secret, sizeof secret));
    union address here = working_loopback();
    TRY(listen_on_free_port(all_here ? &here : NULL, settings->ports, listener));

    /* The first address is for the ranks on this host. */
    union address bound = net_local_address(*listener);
    address_set_port(&here, address_port(&bound));
    text_append(card->text, CARD_BYTES, "0 %s %016" PRIx64 "%016" PRIx64 " %s", card_own_network().text,
                secret[0], secret[1], address_text(&here).text);
    for (size_t i = 0; i < own.count; i++) {
        address_set_port(&own.items[i], address_port(&bound));
        text_append(card->text, CARD_BYTES, " %s", address_text(&own.items[i]).text);
    }
    return XYLEM_OK;
}

void card_write_failure(struct card *card, xylem_status status)
{
    text_append(card->text, CARD_BYTES, "%d %s", status, error_latest());
}

xylem_status card_open(const struct settings *settings, bool all_here, int *listener, struct card *card)
{
    *card = (struct card){""};
    xylem_status status = listen_and_write(settings, all_here, listener, card);
    if (status != XYLEM_OK)
        card_write_failure(card, status);
    return status;
}

/* The setting stays off the card, so it guards a job whose store anyone can read. */
void card_take_token(struct rendezvous *rendezvous, struct card card)
{
    char secret[TOKEN_BYTES] = "";
    (void)sscanf(card.text, "%*s %*s %255s", secret);
    for (size_t i = 0; i < TOKEN_BYTES; i++)
        rendezvous->token[i] = (char)(rendezvous->settings->token[i] ^ secret[i]);
}

static void read_addresses(char *words, size_t most, struct addresses *addresses)
{
    struct host_port name;
    for (const char *word; addresses->count < most && (word = strsep(&words, " "));)
        if (parse_host_port(word, &name))
            addresses->count += address_resolve(&name, &addresses->items[addresses->count], 1);
}

xylem_status card_read(struct rendezvous *rendezvous, struct card card)
{
    card.text[CARD_BYTES - 1] = '\0';
    card_take_token(rendezvous, card);
    char *rest = card.text;
    long long status = 0;
    bool has_status = parse_integer(strsep(&rest, " "), &status) && rest;
    if (has_status && is_known_failure((uint64_t)status))
        return fail((xylem_status)status, "%s", rest);
    const char *network = strsep(&rest, " ");
    strsep(&rest, " "); /* the secret */
    char *here = strsep(&rest, " ");
    if (!has_status || status != XYLEM_OK || !here)
        return fail(XYLEM_ERR_TRANSPORT,
                    "start-up: the store's address of the root is not as rank 0 sets it");

    struct addresses *addresses = &rendezvous->root_addresses;
    addresses->count = 0;
    if (strcmp(network, card_own_network().text) == 0) {
        read_addresses(here, 1, addresses);
    } else {
        read_addresses(rest, LENGTH_OF(addresses->items), addresses);
        TRY(interfaces_sort_out(addresses));
    }
    if (addresses->count == 0)
        return fail(XYLEM_ERR_TRANSPORT,
                    "start-up: rank 0 is on another host, and has no address that this one could reach");
    return XYLEM_OK;
}
