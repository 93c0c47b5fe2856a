/* Makes a rank's host one of a few real kinds, with the limits and quirks that their drivers have.
 *
 *   MOCK_PROFILE   connectx, bond, efa, broadcom or mana
 *   MOCK_FOLDER    the job's; it gets a made-up sysfs, and each rank's counts when it exits
 *   MOCK_HOST      a number from 1, which ends the host's addresses
 *   MOCK_RAILS     `isolated` if no switch joins the rails
 *   MOCK_DOWN      an adapter whose port is down
 *   MOCK_SILENT    the start of the names of adapters that look right and lead nowhere */
#include "mock.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RAILS = 8,
    EFA_ADAPTERS = 32,
    LIDS_FOR_A_HOST = 64,
    SPEED_UNKNOWN = 1, /* what the kernel reports as 2.5 Gbit/s a lane */
    SPEED_100_GIGABITS = 128,
    BROADCOM = 0x14e4,
    TEXT_BYTES = 64
};

static const char *variable(const char *name)
{
    return getenv(name) ? getenv(name) : "";
}

static unsigned number_in(const char *name)
{
    return (unsigned)strtoul(variable(name), NULL, 10);
}

/* It lasts as long as the process. */
static const char *text_with(const char *before, unsigned number)
{
    static char texts[2 * MOCK_ADAPTERS][TEXT_BYTES];
    static size_t used;
    (void)snprintf(texts[used], TEXT_BYTES, "%s%u", before, number);
    return texts[used++];
}

static void add_management_ports(void)
{
    mock_add_infiniband("ibp115s0f0", "fe80::115");
    mock_add_infiniband("ibp116s0f0", "fe80::116");
}

/* Eight rails of 400 Gbit/s, beside the two ports through which a B200 board manages its NVSwitch. */
static void be_connectx(void)
{
    mock.limits.max_qp_wr = 32768;
    mock.limits.max_cqe = (1 << 22) - 1;
    mock.most_inline = 956;
    mock.ece_options = 0x30000002;
    add_management_ports();
    for (unsigned rail = 0; rail < RAILS; rail++) {
        struct mock_adapter *adapter =
            mock_add_infiniband(text_with("mlx5_", rail), text_with("fe80::", rail + 1));
        adapter->port.active_speed = SPEED_100_GIGABITS;
        adapter->fabric = 1 + (strcmp(variable("MOCK_RAILS"), "isolated") == 0 ? rail : 0);
    }
}

static void be_bond(void)
{
    mock_add_roce("mlx5_bond_0", text_with("::ffff:10.8.0.", number_in("MOCK_HOST")))->fabric = 1;
}

/* libibverbs lists the EFA adapters too, though only libfabric can drive them. */
static void be_efa(void)
{
    add_management_ports();
    for (unsigned i = 0; i < EFA_ADAPTERS; i++)
        mock_add_infiniband(text_with("efa_", i), "fe80::1")->device.transport_type =
            IBV_TRANSPORT_UNSPECIFIED;
}

/* In a container: the table also holds the host's address, which is the lower one. */
static void be_broadcom(void)
{
    mock.limits.vendor_id = BROADCOM;
    mock.most_inline = 96;
    struct mock_adapter *adapter = mock_add_roce("bnxt_re0", "fe80::1");
    adapter->gids[1] = text_with("::ffff:10.1.0.", number_in("MOCK_HOST"));
    adapter->gids[2] = text_with("::ffff:10.8.0.", number_in("MOCK_HOST"));
    adapter->port.active_speed = SPEED_UNKNOWN;
    adapter->fabric = 1;
}

static void be_mana(void)
{
    mock.limits = (struct ibv_device_attr){.phys_port_cnt = 1, .max_qp_wr = 256, .max_cqe = 8191};
    mock.ignores_inline = true;
    struct mock_adapter *adapter =
        mock_add_roce("mana_0", text_with("::ffff:10.8.0.", number_in("MOCK_HOST")));
    adapter->port.max_msg_sz = 0;
    adapter->port.active_speed = SPEED_UNKNOWN;
    adapter->fabric = 1;
}

/* Each adapter is a PCI function, in the order in which they were added. */
static void put_in_slot(struct mock_adapter *adapter, unsigned slot)
{
    char function[PATH_MAX], link[PATH_MAX];
    char *folder = adapter->device.ibdev_path;
    (void)snprintf(function, sizeof function, "%s/0000:%02x:00.0", variable("MOCK_FOLDER"), slot + 1);
    (void)snprintf(folder, sizeof adapter->device.ibdev_path, "%.150s/%s", variable("MOCK_FOLDER"),
                   adapter->device.name);
    (void)snprintf(link, sizeof link, "%s/device", folder);
    mkdir(function, S_IRWXU);
    mkdir(folder, S_IRWXU);
    if (symlink(function, link) != 0 && errno != EEXIST)
        abort();
}

static void cable(struct mock_adapter *adapter, unsigned slot)
{
    const char *name = adapter->device.name, *silent = variable("MOCK_SILENT");
    adapter->port.lid = (uint16_t)(number_in("MOCK_HOST") * LIDS_FOR_A_HOST + slot);
    if (strcmp(name, variable("MOCK_DOWN")) == 0)
        adapter->port.state = IBV_PORT_DOWN;
    if (*silent && strncmp(name, silent, strlen(silent)) == 0)
        adapter->fabric = 0;
}

/* As on a cluster. Nothing is really pinned. */
int getrlimit64(__rlimit_resource_t resource, struct rlimit64 *rlimits)
{
    *rlimits = (struct rlimit64){RLIM_INFINITY, RLIM_INFINITY};
    return resource == RLIMIT_MEMLOCK ? 0 : prlimit64(0, resource, NULL, rlimits);
}

__attribute__((constructor)) static void become_host(void)
{
    static const struct {
        const char *name;
        void (*become)(void);
    } profiles[] = {{"connectx", be_connectx},
                    {"bond", be_bond},
                    {"efa", be_efa},
                    {"broadcom", be_broadcom},
                    {"mana", be_mana}};
    mock_reset();
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (strcmp(profiles[i].name, variable("MOCK_PROFILE")) == 0)
            profiles[i].become();
    for (unsigned slot = 0; slot < mock.adapter_count; slot++) {
        put_in_slot(&mock.adapters[slot], slot);
        cable(&mock.adapters[slot], slot);
    }
    mock_join_wire(variable("MOCK_FOLDER"), number_in("XYLEM_RANK"));
}

__attribute__((destructor)) static void save_counts(void)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/counts%u", variable("MOCK_FOLDER"), number_in("XYLEM_RANK"));
    FILE *file = fopen(path, "we");
    if (!file)
        abort();
    (void)fprintf(file, "name,opens,queue_pairs,large_registrations,bytes_sent,plain_writes\n");
    for (const struct mock_adapter *each = mock.adapters; each < mock.adapters + mock.adapter_count; each++)
        (void)fprintf(file, "%s,%zu,%zu,%zu,%zu,%zu\n", each->device.name, each->opens, each->queue_pairs,
                      each->large_registrations, each->bytes_sent, each->plain_writes);
    (void)fclose(file);
}
