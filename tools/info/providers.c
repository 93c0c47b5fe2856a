/* Lists libfabric's providers. The library is opened at run time, since a host may lack it. */
#include "info.h"

/* The caller adds the providers, and then closes the list. */
static void open_list(const char *version, const char *filter, const char *error)
{
    open_object("libfabric");
    put_text("version", version);
    put_text("filter", filter);
    put_text("error", error);
    open_array("providers");
}

static void close_list(void)
{
    close_array();
    close_object();
}

#ifdef HAS_LIBFABRIC
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

#define FI(name) ((__typeof__(fi_##name) *)dlsym(library, "fi_" #name))

/* A provider hides what it offers only to callers that obey its modes, so these are the transport's. */
static struct fi_info *query(void *library, uint32_t version)
{
    struct fi_info *hints = FI(dupinfo)(NULL), *offers = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_RMA | FI_MSG;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    int error = FI(getinfo)(version, NULL, NULL, 0, hints, &offers);
    FI(freeinfo)(hints);
    return error ? NULL : offers;
}

static bool same_provider(const struct fi_info *a, const struct fi_info *b)
{
    return strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) == 0;
}

static bool is_first(const struct fi_info *offers, const struct fi_info *offer, bool of_its_domain)
{
    for (; offers != offer; offers = offers->next)
        if (same_provider(offers, offer) &&
            (!of_its_domain || strcmp(offers->domain_attr->name, offer->domain_attr->name) == 0))
            return false;
    return true;
}

static void print_provider(const struct fi_info *first)
{
    char domains[SETTING_TEXT_BYTES] = "";
    open_object(NULL);
    put_text("name", first->fabric_attr->prov_name);
    open_array("devices");
    for (const struct fi_info *offer = first; offer; offer = offer->next) {
        if (same_provider(first, offer) && is_first(first, offer, true)) {
            text_append(domains, sizeof domains, " %s", offer->domain_attr->name);
            put_text(NULL, offer->domain_attr->name);
        }
    }
    close_array();
    close_object();
    say("%-16s%s", first->fabric_attr->prov_name, domains);
}

void list_providers(void)
{
    heading("libfabric providers that write to remote memory, and their devices");
    /* libinfinipath, which some builds link, would take over SIGINT and SIGTERM. */
    setenv("IPATH_NO_BACKTRACE", "1", 0);
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *error = dlerror();
        say("none: %s", error);
        open_list(NULL, NULL, error);
        close_list();
        return;
    }
    uint32_t version = FI(version)(), compiled = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
    const char *filter = getenv("FI_PROVIDER");
    say("libfabric %u.%u%s%s", FI_MAJOR(version), FI_MINOR(version),
        filter ? ", limited by FI_PROVIDER=" : "", filter ? filter : "");
    open_list(phrase("%u.%u", FI_MAJOR(version), FI_MINOR(version)).text, filter, NULL);
    struct fi_info *offers = query(library, version < compiled ? version : compiled);
    if (!offers)
        say("none");
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        if (is_first(offers, offer, false))
            print_provider(offer);
    close_list();
    FI(freeinfo)(offers);
}

#else

void list_providers(void)
{
    heading("libfabric providers");
    say("unknown: xylem was built without libfabric");
    open_list(NULL, NULL, "xylem was built without libfabric");
    close_list();
}

#endif
