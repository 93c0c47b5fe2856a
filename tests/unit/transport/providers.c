/* The libfabric transport's choice among providers that this host lacks, made from their descriptions. */
#include "fabric.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct library libfabric;

/* What the host offers beside TCP: a provider, and its fabrics in the order in which it lists them. */
static const char *adapter, *fabrics[2];
static char said[512];
static unsigned warnings;
static struct fi_info *chosen;

static struct fi_info *offer(const struct fi_info *hints, const char *fabric, struct fi_info *next)
{
    struct fi_info *info = fi_dupinfo(hints);
    info->fabric_attr->name = strdup(fabric);
    info->domain_attr->name = strdup("adapter0");
    info->domain_attr->mr_mode = 0;
    info->next = next;
    return info;
}

static int get_offers(uint32_t version, const char *node, const char *service, uint64_t flags,
                      const struct fi_info *hints, struct fi_info **offers)
{
    (void)version, (void)node, (void)service, (void)flags;
    const char *wanted = hints->fabric_attr->prov_name;
    if (strcmp(wanted, "tcp") == 0)
        *offers = offer(hints, "ethernet", NULL);
    else if (strcmp(wanted, adapter) == 0 && hints->ep_attr->type == FI_EP_RDM)
        *offers = offer(hints, fabrics[0], fabrics[1] ? offer(hints, fabrics[1], NULL) : NULL);
    else
        return -FI_ENODATA;
    return 0;
}

__attribute__((format(printf, 2, 3))) static xylem_status record(xylem_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(said, sizeof said, format, arguments);
    va_end(arguments);
    return status;
}

__attribute__((format(printf, 2, 3))) static void warn(xylem_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(said, sizeof said, format, arguments);
    va_end(arguments);
    warnings += level == XYLEM_LOG_WARN;
}

static void forget_choice(void)
{
    fi_freeinfo(chosen);
    chosen = NULL;
}

TestSuite(providers, .fini = forget_choice);

/* Only described to the stand-in; nothing is sent there. */
static const struct sockaddr *route(void)
{
    static struct sockaddr_in address = {.sin_family = AF_INET};
    inet_pton(AF_INET, "192.0.2.1", &address.sin_addr);
    return (const struct sockaddr *)&address;
}

static xylem_status choose(const char *provider, uint32_t release)
{
    static const xylem_services services = {.size = sizeof services, .fail = record, .log = warn};
    libfabric = (struct library){
        .getinfo = get_offers, .dupinfo = fi_dupinfo, .freeinfo = fi_freeinfo, .release = release};
    xylem_device_request request = {
        .services = &services, .route = route(), .devices = "", .provider = provider};
    forget_choice();
    return choose_provider(&request, &chosen);
}

Test(providers, efa_uses_its_full_fabric_though_the_direct_one_comes_first)
{
    adapter = fabrics[1] = "efa";
    fabrics[0] = "efa-direct";
    cr_assert_eq(choose("", FI_VERSION(2, 2)), XYLEM_OK);
    cr_assert_str_eq(chosen->fabric_attr->name, "efa");
}

Test(providers, one_that_cannot_notify_yet_is_passed_over_with_one_warning_or_refused_by_name)
{
    adapter = fabrics[0] = "cxi";
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(choose("", FI_VERSION(2, 4)), XYLEM_OK);
        cr_assert(provider_is(chosen, "tcp"));
    }
    cr_assert_eq(warnings, 1);
    cr_assert_not_null(strstr(said, "cxi provider needs libfabric 2.5"), "%s", said);

    said[0] = '\0';
    cr_assert_eq(choose("cxi", FI_VERSION(2, 4)), XYLEM_ERR_TRANSPORT);
    cr_assert_not_null(strstr(said, "cxi provider needs libfabric 2.5"), "%s", said);
    cr_assert_eq(choose("", FI_VERSION(2, 5)), XYLEM_OK);
    cr_assert(provider_is(chosen, "cxi"));
}

Test(providers, an_adapter_that_needs_no_pinning_still_costs_less_than_tcp)
{
    adapter = fabrics[0] = "opx";
    xylem_device_info tcp = {0}, opx = {0};
    cr_assert_eq(choose("tcp", FI_VERSION(2, 1)), XYLEM_OK);
    estimate_costs(chosen, route(), &tcp);
    cr_assert_eq(choose("", FI_VERSION(2, 1)), XYLEM_OK);
    estimate_costs(chosen, route(), &opx);
    cr_assert(opx.latency < tcp.latency && opx.bandwidth > tcp.bandwidth);
}
