/* Stands in for libfabric on a host with EFA or Slingshot adapters. The real library's `tcp;ofi_rxm` carries
 * the data, under their names and with their demands.
 *
 *   MOCK_PROVIDER    efa or cxi
 *   MOCK_LIBFABRIC   the release, as 1.22
 *   MOCK_HOST        ends the host's address; loopback if it is unset
 *   MOCK_GPU         `direct` if the adapters reach one, or `copies` if only CUDA does
 *   MOCK_GPU_MEMORY  the descriptor of its memory and, in hexadecimal, where that is mapped
 *   MOCK_READS       `emulated`, `refused` or `lost`
 *   MOCK_MR_ENDPOINT set to demand that mode, though no region can then be made */
#include "efa.h"

#include <dlfcn.h>
#include <stdio.h>

enum {
    ADAPTERS = 32,
    SEND_QUEUE_ENTRIES = 4096,
    RECEIVE_QUEUE_ENTRIES = 8192,
    PACKET_BYTES = 8928,
    CARRIERS_QUEUE_ENTRIES = 64
};

#define REAL(function) ((__typeof__(function) *)dlsym(dlopen(REAL_LIBFABRIC, RTLD_NOW), #function))

static struct fi_info *carrier;
uint32_t mock_version;
uint64_t mock_capabilities;

static const char *provider(void)
{
    return getenv("MOCK_PROVIDER") ? getenv("MOCK_PROVIDER") : "efa";
}

uint32_t fi_version(void)
{
    char *minor;
    const char *release = getenv("MOCK_LIBFABRIC");
    uint32_t major = (uint32_t)strtoul(release ? release : "1.22", &minor, 10);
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
    char address[32] = "127.0.0.1";
    if (getenv("MOCK_HOST"))
        (void)snprintf(address, sizeof address, "10.8.0.%s", getenv("MOCK_HOST"));
    struct fi_info *asked = fi_dupinfo(hints);
    rename_to(&asked->fabric_attr->prov_name, "tcp;ofi_rxm");
    asked->caps = (asked->caps & ~FI_HMEM) | FI_READ | FI_REMOTE_READ;
    asked->domain_attr->mr_mode = FI_MR_LOCAL;
    int error = REAL(fi_getinfo)(REAL(fi_version)(), address, NULL, FI_SOURCE, asked, &carrier);
    fi_freeinfo(asked);
    if (!error)
        carrier->tx_attr->size = carrier->rx_attr->size = CARRIERS_QUEUE_ENTRIES;
    return error;
}

static struct fi_info *describe_adapter(unsigned index, uint64_t capabilities, uint32_t version)
{
    char name[32];
    (void)snprintf(name, sizeof name, "%s_%u-rdm", provider(), index);
    struct fi_info *info = fi_dupinfo(carrier);
    rename_to(&info->fabric_attr->prov_name, provider());
    rename_to(&info->domain_attr->name, name);
    info->caps = capabilities;
    info->domain_attr->mr_mode |= FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY |
                                  (capabilities & FI_HMEM ? FI_MR_HMEM : 0) |
                                  (getenv("MOCK_MR_ENDPOINT") ? FI_MR_ENDPOINT : 0);
    info->fabric_attr->api_version = version;
    info->tx_attr->size = SEND_QUEUE_ENTRIES;
    info->rx_attr->size = RECEIVE_QUEUE_ENTRIES;
    return info;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    if (!hints || !hints->fabric_attr->prov_name || strcmp(hints->fabric_attr->prov_name, provider()) != 0)
        return REAL(fi_getinfo)(REAL(fi_version)(), node, service, flags, hints, info);
    if (hints->ep_attr->type != FI_EP_RDM || version > fi_version() || (!carrier && find_carrier(hints) != 0))
        return -FI_ENODATA;
    if (hints->caps & FI_HMEM && !(getenv("MOCK_GPU") && hints->domain_attr->mr_mode & FI_MR_HMEM))
        return -FI_ENODATA;
    for (unsigned index = 0; index < (strcmp(provider(), "efa") == 0 ? ADAPTERS : 1);
         index++, info = &(*info)->next)
        *info = describe_adapter(index, hints->caps, version);
    return 0;
}

static struct fi_ops_fabric real_fabric;
static struct fi_ops_domain real_domain;

/* The tests read what it prints. */
static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    if (strcmp(provider(), "cxi") == 0 && info->tx_attr->tclass & FI_TC_DSCP)
        return -FI_EINVAL;
    printf("endpoint on %s pins %zu KiB%s\n", info->domain_attr->name,
           (info->tx_attr->size + info->rx_attr->size) * PACKET_BYTES / 1024,
           (info->caps & (FI_REMOTE_COMM | FI_LOCAL_COMM)) == FI_REMOTE_COMM ? "" : ", with shared memory");
    int error = real_domain.endpoint(domain, carrier, ep, context);
    if (!error)
        mock_adapt_endpoint(*ep);
    return error;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    static struct fi_ops_domain calls;
    mock_version = info->fabric_attr->api_version;
    mock_capabilities = info->caps;
    int error = real_fabric.domain(fabric, carrier, domain, context);
    if (error)
        return error;
    calls = real_domain = *(*domain)->ops;
    calls.endpoint = open_endpoint;
    (*domain)->ops = &calls;
    mock_adapt_domain(*domain);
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
