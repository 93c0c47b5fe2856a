/* Reads NCCL_PROTO as NCCL does: entries between semicolons, of which the first may be for all collectives.
 */
#include "protocols.h"

#include "util/numbers.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *entries(void)
{
    const char *all = getenv("NCCL_PROTO");
    return all ? all + strspn(all, ";") : "";
}

static bool leaves_it_to_nccl(const char *all)
{
    return !*all || all[strcspn(all, ":;")] == ':';
}

/* The comma is for NCCL before 2.24, which would read the semicolon as part of a name. */
bool protocols_turn_ll128_off(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const char *all = entries();
    char *with_ours = NULL;
    bool adds = leaves_it_to_nccl(all) && asprintf(&with_ours, "^LL128%s%s", *all ? ",;" : "", all) >= 0;
    if (adds) {
        setenv("NCCL_PROTO", with_ours, 1);
        free(with_ours);
    }
    pthread_mutex_unlock(&lock);
    return adds;
}

/* In the first so many bytes of a comma list. */
static bool names_ll128(const char *list, size_t bytes)
{
    const char *end = list + bytes;
    for (size_t length; list < end; list += length + 1) {
        length = smaller(strcspn(list, ","), (size_t)(end - list));
        if (length == strlen("LL128") && strncasecmp(list, "LL128", length) == 0)
            return true;
    }
    return false;
}

/* An entry is a comma list, perhaps after "collective:". With a leading "^" it allows what it omits. */
static bool allows_ll128(const char *entry)
{
    size_t prefix = strcspn(entry, ":;");
    entry += entry[prefix] == ':' ? prefix + 1 : 0;
    bool inverted = *entry == '^';
    entry += inverted;
    return names_ll128(entry, strcspn(entry, ";")) != inverted;
}

/* Before 2.24 the whole variable is one list, so a name that touches a semicolon is not recognized. */
static bool old_nccl_allows_ll128(const char *all)
{
    return *all == '^' && !names_ll128(all + 1, strlen(all + 1));
}

xylem_status protocols_check(bool nccl_may_be_old)
{
    const char *all = entries();
    bool is_allowed = leaves_it_to_nccl(all) || (nccl_may_be_old && old_nccl_allows_ll128(all));
    for (const char *entry = all; *(entry += strspn(entry, ";")); entry += strcspn(entry, ";"))
        is_allowed |= allows_ll128(entry);
    if (!is_allowed)
        return XYLEM_OK;
    return fail(XYLEM_ERR_MISMATCH,
                "NCCL_PROTO is \"%.200s\", which %s LL128 on, and that could give wrong results over this "
                "plugin; set it to ^LL128, with a comma before any semicolon",
                all, leaves_it_to_nccl(all) ? "may leave" : "forces");
}
