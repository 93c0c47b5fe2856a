/* Stands in for libfabric on a host with EFA or Slingshot adapters. The real library's `tcp;ofi_rxm` carries
 * the data, under their names and with their demands.
 *
 *   MOCK_PROVIDER    efa or cxi
 *   MOCK_LIBFABRIC   the release, as 1.22
 *   MOCK_HOST        ends the host's address */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ADAPTERS = 32,
    SEND_QUEUE_ENTRIES = 4096,
    RECEIVE_QUEUE_ENTRIES = 8192,
    PACKET_BYTES = 8928,
    CARRIERS_QUEUE_ENTRIES = 64,
    OPTION_EMULATED_WRITE = 2 - (0xefa << 16)
};

#define REAL(function) ((__typeof__(function) *)dlsym(dlopen(REAL_LIBFABRIC, RTLD_NOW), #function))

static struct fi_info *carrier;
static uint32_t version_asked_for;

static const char *provider(void)
{
    return getenv("MOCK_PROVIDER") ? getenv("MOCK_PROVIDER") : "efa";
}

uint32_t fi_version(void)
{
    char *minor;
    uint32_t major =
        (uint32_t)strtoul(getenv("MOCK_LIBFABRIC") ? getenv("MOCK_LIBFABRIC") : "1.22", &minor, 10);
    return FI_VERSION(major, (uint32_t)strtoul(minor + 1, NULL, 10));
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror)(errnum);
}

static void rename_to(char **name, const char *text)
{
    free(*name);
    *name = strdup(text);
}

static int find_carrier(const struct fi_info *hints)
{
    char address[32];
    (void)snprintf(address, sizeof address, "10.8.0.%s", getenv("MOCK_HOST"));
    struct fi_info *asked = fi_dupinfo(hints);
    rename_to(&asked->fabric_attr->prov_name, "tcp;ofi_rxm");
    int error = REAL(fi_getinfo)(REAL(fi_version)(), address, NULL, FI_SOURCE, asked, &carrier);
    fi_freeinfo(asked);
    if (!error)
        carrier->tx_attr->size = carrier->rx_attr->size = CARRIERS_QUEUE_ENTRIES;
    return error;
}

static struct fi_info *describe_adapter(unsigned index, uint64_t capabilities)
{
    char name[32];
    (void)snprintf(name, sizeof name, "%s_%u-rdm", provider(), index);
    struct fi_info *info = fi_dupinfo(carrier);
    rename_to(&info->fabric_attr->prov_name, provider());
    rename_to(&info->domain_attr->name, name);
    info->caps = capabilities;
    info->domain_attr->mr_mode |= FI_MR_ALLOCATED;
    info->tx_attr->size = SEND_QUEUE_ENTRIES;
    info->rx_attr->size = RECEIVE_QUEUE_ENTRIES;
    return info;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    if (!hints || strcmp(hints->fabric_attr->prov_name, provider()) != 0)
        return REAL(fi_getinfo)(REAL(fi_version)(), node, service, flags, hints, info);
    if (hints->ep_attr->type != FI_EP_RDM || version > fi_version() || (!carrier && find_carrier(hints) != 0))
        return -FI_ENODATA;
    version_asked_for = version;
    for (unsigned index = 0; index < (strcmp(provider(), "efa") == 0 ? ADAPTERS : 1);
         index++, info = &(*info)->next)
        *info = describe_adapter(index, hints->caps);
    return 0;
}

static int get_option(fid_t fid, int level, int name, void *value, size_t *bytes)
{
    (void)fid;
    if (level != FI_OPT_ENDPOINT || name != OPTION_EMULATED_WRITE || *bytes != sizeof(bool) ||
        fi_version() < FI_VERSION(1, 18))
        return -FI_ENOPROTOOPT;
    *(bool *)value = version_asked_for < FI_VERSION(1, 18) || getenv("FI_EFA_USE_DEVICE_RDMA");
    return 0;
}

static struct fi_ops_fabric real_fabric;
static struct fi_ops_domain real_domain;

/* The tests read what it prints. */
static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    static struct fi_ops_ep calls;
    if (strcmp(provider(), "cxi") == 0 && info->tx_attr->tclass & FI_TC_DSCP)
        return -FI_EINVAL;
    printf("endpoint on %s pins %zu KiB%s\n", info->domain_attr->name,
           (info->tx_attr->size + info->rx_attr->size) * PACKET_BYTES / 1024,
           (info->caps & (FI_REMOTE_COMM | FI_LOCAL_COMM)) == FI_REMOTE_COMM ? "" : ", with shared memory");
    int error = real_domain.endpoint(domain, carrier, ep, context);
    if (error)
        return error;
    calls = *(*ep)->ops;
    calls.getopt = get_option;
    (*ep)->ops = &calls;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    static struct fi_ops_domain calls;
    (void)info;
    int error = real_fabric.domain(fabric, carrier, domain, context);
    if (error)
        return error;
    calls = real_domain = *(*domain)->ops;
    calls.endpoint = open_endpoint;
    (*domain)->ops = &calls;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    static struct fi_ops_fabric calls;
    bool is_mocked = strcmp(attr->prov_name, provider()) == 0;
    int error = REAL(fi_fabric)(is_mocked ? carrier->fabric_attr : attr, fabric, context);
    if (error || !is_mocked)
        return error;
    calls = real_fabric = *(*fabric)->ops;
    calls.domain = open_domain;
    (*fabric)->ops = &calls;
    return 0;
}
