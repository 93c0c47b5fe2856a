/* Stands in for what start-up finds on a host: its description, its devices and the control connections. */
#include "hosts.h"

#include "control/crossing.h"
#include "control/job.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

enum {
    NETWORKS = 9 /* an adapter for each rank, and one more for the rest */
};

union address host_address(int host, int network)
{
    uint32_t address = (uint32_t)(10 + network) << 24 | (uint32_t)(host + 1);
    union address result = {.v6 = {0}};
    result.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(address)};
    return result;
}

static int own_host(void)
{
    return (int)(ntohl(network_self()->address.v4.sin_addr.s_addr) & 0xffffff) - 1;
}

/* An address is a host's number, and then that of the process. */
static bool reaches_own_host(xylem_device *device, const uint8_t *address)
{
    (void)device;
    return memcmp(address, &(int){own_host()}, sizeof(int)) == 0;
}

static bool reaches_all(xylem_device *device, const uint8_t *address)
{
    (void)device, (void)address;
    return true;
}

static const xylem_transport memory = {.name = "shm", .reaches = reaches_own_host},
                             adapters = {.name = "verbs", .reaches = reaches_all};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names */
void __wrap_host_describe(struct host_info *host);
size_t __wrap_interfaces_list_others(const union address *known, union address *others, size_t capacity);
xylem_status __wrap_transport_load(const char *name, const xylem_transport **transport);
xylem_status __wrap_route_open(struct route *route, const struct device_choice *first, int queue_pairs);
void __wrap_route_release(struct route *route);
xylem_status __wrap_mesh_create(union address *address, const uint8_t *key, const struct settings *settings,
                                struct mesh **out);
xylem_status __wrap_mesh_start(struct mesh *mesh, struct mesh_owner owner);
bool __wrap_mesh_send(struct mesh *mesh, int member, struct frame frame, const void *head, size_t head_bytes,
                      const void *rest);
void __wrap_mesh_await_dials(struct mesh *mesh, double deadline);
void __wrap_census_open(struct job *job);
xylem_status __wrap_crossings_run(struct job *job, const struct charter *charter, struct route *route,
                                  struct crossing *crossings, size_t count, double deadline);

void __wrap_host_describe(struct host_info *host)
{
    memset(host, 0, sizeof *host);
    host->machine = host->pid_space = (uint64_t)own_host() + 1;
    text_append(host->name, sizeof host->name, "node%06d", own_host());
}

size_t __wrap_interfaces_list_others(const union address *known, union address *others, size_t capacity)
{
    (void)known;
    size_t count = 0;
    for (; count < capacity && count < NETWORKS - 1; count++)
        others[count] = host_address(own_host(), (int)count + 1);
    return count;
}

xylem_status __wrap_transport_load(const char *name, const xylem_transport **transport)
{
    *transport = strcmp(name, memory.name) == 0 ? &memory : &adapters;
    return XYLEM_OK;
}

xylem_status __wrap_route_open(struct route *route, const struct device_choice *first, int queue_pairs)
{
    struct device *device = calloc(1, sizeof *device);
    if (!device)
        return fail_no_memory("a device");
    bool maps = first->transport == &memory;
    int host = own_host();
    device->transport = first->transport;
    text_copy(device->info.name, sizeof device->info.name, maps ? "memory" : "mlx5_0:1");
    memcpy(device->info.address, &host, sizeof host);
    memcpy(device->info.address + sizeof host, &(uintptr_t){(uintptr_t)network_self()}, sizeof(uintptr_t));
    *route = (struct route){.devices = {device},
                            .device_count = 1,
                            .rails = 1,
                            .queue_pairs = (uint32_t)queue_pairs,
                            .max_write = UINT32_MAX,
                            .latency = 1e-6,
                            .bandwidth = 1e10,
                            .maps = maps};
    return XYLEM_OK;
}

void __wrap_route_release(struct route *route)
{
    free(route->devices[0]);
    *route = (struct route){0};
}

xylem_status __wrap_mesh_create(union address *address, const uint8_t *key, const struct settings *settings,
                                struct mesh **out)
{
    (void)key;
    address_set_port(address, control_port(settings->rank));
    *out = NULL;
    return XYLEM_OK;
}

xylem_status __wrap_mesh_start(struct mesh *mesh, struct mesh_owner owner)
{
    (void)mesh, (void)owner;
    return XYLEM_OK;
}

/* Start-up sends each contact one frame, and a contact has a connection each way. */
bool __wrap_mesh_send(struct mesh *mesh, int member, struct frame frame, const void *head, size_t head_bytes,
                      const void *rest)
{
    (void)mesh, (void)member, (void)head, (void)head_bytes, (void)rest;
    network_count_connection();
    network_count_connection();
    network_self()->bytes_sent += sizeof frame + frame.bytes;
    return true;
}

void __wrap_mesh_await_dials(struct mesh *mesh, double deadline)
{
    (void)mesh, (void)deadline;
}

/* Each neighbour becomes a contact. */
xylem_status __wrap_crossings_run(struct job *job, const struct charter *charter, struct route *route,
                                  struct crossing *crossings, size_t count, double deadline)
{
    (void)charter, (void)route, (void)deadline;
    for (size_t i = 0; i < count; i++)
        crossings[i].was_heard =
            __wrap_mesh_send(job->mesh, crossings[i].member, (struct frame){0}, NULL, 0, NULL);
    return XYLEM_OK;
}

void __wrap_census_open(struct job *job)
{
    (void)job;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
