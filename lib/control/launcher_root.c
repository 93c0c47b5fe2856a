/* Works out a root that all ranks of a job come to alike, with ports to spare for when other jobs are near.
 */
#include "control/launcher_root.h"

#include "control/variables.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

/* Below the ports that Linux gives to outgoing connections. */
static const struct port_range slurm_root_ports = {20000, 28999};

/* Among those that Linux gives to any listener, so a firewall that lets ranks talk is open for these too. */
static const struct port_range master_spare_ports = {49152, 60999};

static uint16_t compute_port(struct port_range range, const char *seed, uint64_t turn)
{
    uint64_t spread = hash_number(hash_bytes(0, seed, strlen(seed)), turn);
    return (uint16_t)(range.first + spread % (range.last - range.first + 1u));
}

/* A port that comes from the setting ports is taken out of that range, so that no listener holds it when the
 * next communicator starts. */
static uint16_t reserve_port(struct port_range *ports, struct port_range otherwise, const char *seed)
{
    if (!ports->first)
        return compute_port(otherwise, seed, 0);
    return ports->first < ports->last ? ports->first++ : ports->first;
}

static void add_spare_ports(struct settings *settings, struct port_range otherwise, const char *seed)
{
    struct port_range range = settings->ports;
    size_t count = 0;
    for (uint32_t turn = 0; turn < MAX_SPARE_ROOT_PORTS; turn++) {
        uint32_t port = range.first ? range.first + turn : compute_port(otherwise, seed, 1 + turn);
        if (port != settings->root.port && (!range.first || port <= range.last))
            settings->spare_root_ports[count++] = (uint16_t)port;
    }
}

/* torchrun's own store listens on MASTER_PORT. */
static xylem_status root_beside_master(struct settings *settings)
{
    int port;
    TRY(variable_read("MASTER_PORT", 1, UINT16_MAX, &port));
    struct variable address = variable("MASTER_ADDR");
    struct phrase seed = phrase("%d", port);
    const char *host = address.text + (address.text[0] == '[');
    text_append(settings->root.host, sizeof settings->root.host, "%.*s", (int)strcspn(host, "]"), host);
    settings->root.port = port < UINT16_MAX ? (uint16_t)(port + 1)
                                            : reserve_port(&settings->ports, master_spare_ports, seed.text);
    /* The next port is the one that a second job is most likely to be given as its own MASTER_PORT. */
    settings->prefers_spare_ports = !settings->ports.first;
    add_spare_ports(settings, master_spare_ports, seed.text);
    return XYLEM_OK;
}

/* "rack[1-2]n[07,09-12],gpu3" begins with rack1n07. */
static void first_of_host_list(const char *list, char *host, size_t capacity)
{
    bool in_brackets = false, past_first = false;
    for (; *list && (in_brackets || *list != ','); list++)
        if (*list == '[' || *list == ']') {
            in_brackets = *list == '[';
            past_first = false;
        } else if (in_brackets && (*list == '-' || *list == ',')) {
            past_first = true;
        } else if (!past_first) {
            text_append(host, capacity, "%c", *list);
        }
}

/* Slurm may lay the tasks out in another order than it lists the nodes. */
static void root_on_first_node(struct settings *settings, const char *nodes)
{
    first_of_host_list(nodes, settings->root.host, sizeof settings->root.host);
    long long node = variable_number("SLURM_NODEID"), task = variable_number("SLURM_LOCALID");
    /* A heterogeneous step does not even number its nodes in that order. */
    if (variable_is_set("SLURMD_NODENAME"))
        node = strcmp(variable("SLURMD_NODENAME").text, settings->root.host) != 0;
    if (node >= 0 && task >= 0)
        settings->root_role = node == 0 && task == 0 ? ROOT_HERE : ROOT_ELSEWHERE;
    text_append(settings->launcher_hint, sizeof settings->launcher_hint,
                "; the root is the first of SLURM_STEP_NODELIST, so if Slurm's names for nodes are not host "
                "names, use --mpi=pmix or set XYLEM_ROOT");
}

static void root_of_slurm_step(struct settings *settings, const char *nodes)
{
    struct phrase step = phrase("%.40s.%.40s", variable("SLURM_JOB_ID").text, variable("SLURM_STEP_ID").text);
    settings->root.port = reserve_port(&settings->ports, slurm_root_ports, step.text);
    add_spare_ports(settings, slurm_root_ports, step.text);
    if (variable_number("SLURM_STEP_NUM_NODES") == 1)
        text_copy(settings->root.host, sizeof settings->root.host, "localhost");
    else
        root_on_first_node(settings, nodes);
    if (!settings->token[0])
        text_copy(settings->token, sizeof settings->token, step.text);
}

bool launcher_is_under_mpirun(void)
{
    return variable_is_set("OMPI_COMM_WORLD_RANK") || variable_is_set("MPI_LOCALNRANKS");
}

static bool is_own_step(int size)
{
    return !launcher_is_under_mpirun() && !variable_is_set("LOCAL_RANK") &&
           variable_number("SLURM_STEP_NUM_TASKS") == size;
}

static bool has_master(void)
{
    return variable_is_set("MASTER_ADDR") && variable_is_set("MASTER_PORT");
}

/* Only a root that a launcher gave has spare ports. */
struct root_variables launcher_root_variables(const struct settings *settings)
{
    if (settings->spare_root_ports[0] && has_master())
        return (struct root_variables){"MASTER_ADDR", "MASTER_PORT", "MASTER_ADDR and MASTER_PORT"};
    return (struct root_variables){"XYLEM_ROOT", "XYLEM_ROOT", "XYLEM_ROOT"};
}

xylem_status launcher_find_root(struct settings *settings)
{
    if (has_master())
        return root_beside_master(settings);
    const char *nodes = getenv("SLURM_STEP_NODELIST");
    if (nodes && *nodes && is_own_step(settings->size))
        root_of_slurm_step(settings, nodes);
    return XYLEM_OK;
}
