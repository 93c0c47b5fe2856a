/* Reads a job's rank, size and root from the launcher that started this process. */
#include "control/launcher.h"

#include "control/pmix.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

/* Below the ports that Linux gives to outgoing connections. */
static const struct port_range slurm_root_ports = {20000, 28999};

struct launcher {
    const char *name;
    const char *rank, *size, *sign; /* variables, which must all be set; with no size, PMIx tells it */
    bool may_serve_pmix;
};

/* A process inherits the variables of every launcher above it, so the usual inner ones come first. */
static const struct launcher launchers[] = {
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", false},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL, true},
    {"PMI", "PMI_RANK", "PMI_SIZE", NULL, true},
    {"PMIx", "PMIX_RANK", NULL, "PMIX_NAMESPACE", true},
    /* Without LOCAL_RANK these were set for a whole container, in which mpirun may run. */
    {"torchrun", "RANK", "WORLD_SIZE", "MASTER_ADDR", false},
    /* A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process. */
    {"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, false},
};

/* Trimmed, and empty if it is unset. */
static struct variable {
    char text[256];
} variable(const char *name)
{
    struct variable value = {""};
    const char *text = getenv(name);
    if (text && !parse_trim(text, value.text, sizeof value.text))
        text_copy(value.text, sizeof value.text, text);
    return value;
}

static bool is_set(const char *name)
{
    return variable(name).text[0] != '\0';
}

static xylem_status read_number(const char *name, int least, int most, int *number)
{
    struct variable value = variable(name);
    long long parsed;
    if (!parse_integer(value.text, &parsed) || parsed < least || parsed > most)
        return fail(XYLEM_ERR_ARGUMENT, "the launcher's %s is \"%s\"; it must be a number from %d to %d",
                    name, value.text, least, most);
    *number = (int)parsed;
    return XYLEM_OK;
}

static bool knows_the_way(const struct settings *settings)
{
    return settings->size == 1 || settings->root.host[0] || settings->store.set;
}

static const struct launcher *find_from(const struct launcher *row)
{
    for (; row < launchers + LENGTH_OF(launchers); row++)
        if (is_set(row->rank) && (!row->size || is_set(row->size)) && (!row->sign || is_set(row->sign)))
            return row;
    return NULL;
}

static const struct launcher *find(const struct settings *settings)
{
    bool knows_itself = settings->size == 1 || (settings->rank != UNSET && settings->size != UNSET);
    return knows_itself && knows_the_way(settings) ? NULL : find_from(launchers);
}

const char *launcher_name(const struct settings *settings)
{
    const struct launcher *launcher = find(settings);
    return launcher ? launcher->name : NULL;
}

/* torchrun's own store listens on MASTER_PORT. */
static xylem_status root_beside_master(struct host_port *root)
{
    int port;
    TRY(read_number("MASTER_PORT", 1, UINT16_MAX - 1, &port));
    struct variable address = variable("MASTER_ADDR");
    const char *host = address.text + (address.text[0] == '[');
    text_append(root->host, sizeof root->host, "%.*s", (int)strcspn(host, "]"), host);
    root->port = (uint16_t)(port + 1);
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

/* One from the setting leaves the range, so that no listener holds it when the next communicator starts. */
static uint16_t reserve_port(struct port_range *ports, const char *step)
{
    if (ports->first)
        return ports->first < ports->last ? ports->first++ : ports->first;
    uint64_t spread = hash_bytes(0, step, strlen(step));
    return (uint16_t)(slurm_root_ports.first +
                      spread % (slurm_root_ports.last - slurm_root_ports.first + 1u));
}

/* Two steps on one host may come to the same port, and the token then keeps their ranks apart. */
static void root_of_slurm_step(struct settings *settings, const char *nodes)
{
    struct phrase step = phrase("%.40s.%.40s", variable("SLURM_JOB_ID").text, variable("SLURM_STEP_ID").text);
    settings->root.port = reserve_port(&settings->ports, step.text);
    bool one_node = strcmp(variable("SLURM_STEP_NUM_NODES").text, "1") == 0;
    first_of_host_list(one_node ? "localhost" : nodes, settings->root.host, sizeof settings->root.host);
    if (!settings->token[0])
        text_copy(settings->token, sizeof settings->token, step.text);
}

/* Under mpirun inside an allocation, the step's tasks are mpirun's daemons and not the ranks. */
static const char *nodes_of_own_step(int size)
{
    long long tasks;
    bool is_own = !is_set("OMPI_COMM_WORLD_RANK") && !is_set("MPI_LOCALNRANKS") && !is_set("LOCAL_RANK") &&
                  parse_integer(variable("SLURM_STEP_NUM_TASKS").text, &tasks) && tasks == size;
    return is_own && is_set("SLURM_STEP_NODELIST") ? getenv("SLURM_STEP_NODELIST") : NULL;
}

static xylem_status find_root(struct settings *settings, const struct launcher *launcher,
                              const char *pmix_trouble)
{
    const char *nodes = nodes_of_own_step(settings->size);
    if (is_set("MASTER_ADDR") && is_set("MASTER_PORT"))
        return root_beside_master(&settings->root);
    if (!nodes)
        return fail(
            XYLEM_ERR_ARGUMENT,
            "the launcher (%s) does not say where rank 0 is%s%s; set XYLEM_ROOT to rank 0's host:port",
            launcher->name, pmix_trouble[0] ? ", since " : "", pmix_trouble);
    root_of_slurm_step(settings, nodes);
    return XYLEM_OK;
}

struct identity {
    int rank, size;
};

static xylem_status read_identity(const struct launcher *launcher, struct identity *identity)
{
    TRY(read_number(launcher->size, 1, MAX_RANKS, &identity->size));
    return read_number(launcher->rank, 0, identity->size - 1, &identity->rank);
}

static void adopt(struct settings *settings, struct identity identity)
{
    if (settings->rank == UNSET)
        settings->rank = identity.rank;
    if (settings->size == UNSET)
        settings->size = identity.size;
}

/* UNSUPPORTED leaves the job to the launcher's variables. */
static xylem_status consult_pmix(struct settings *settings)
{
    struct identity own;
    TRY(pmix_connect(settings->timeout, &own.rank, &own.size));
    adopt(settings, own);
    if (knows_the_way(settings)) {
        pmix_end_turn(); /* threads with roots of their own may start in any order */
        return XYLEM_OK;
    }
    if (settings->rank != own.rank || settings->size != own.size)
        return fail(XYLEM_ERR_UNSUPPORTED, "this is rank %d of %d, but rank %d of %d to PMIx", settings->rank,
                    settings->size, own.rank, own.size);
    settings->store = pmix_store();
    return XYLEM_OK;
}

xylem_status launcher_consult(struct settings *settings)
{
    const struct launcher *launcher = find(settings);
    struct identity identity;
    char pmix_trouble[ERROR_TEXT_BYTES] = "";
    if (!launcher)
        return XYLEM_OK;
    if (launcher->size) {
        TRY(read_identity(launcher, &identity));
        adopt(settings, identity);
        if (knows_the_way(settings))
            return XYLEM_OK;
    }
    if (launcher->may_serve_pmix && is_set("PMIX_RANK")) {
        xylem_status status = consult_pmix(settings);
        if (status != XYLEM_ERR_UNSUPPORTED)
            return status;
        text_copy(pmix_trouble, sizeof pmix_trouble, error_latest());
        log_at(XYLEM_LOG_INFO, "going by the launcher's variables, since %s", pmix_trouble);
    }
    if (settings->rank == UNSET || settings->size == UNSET) {
        const struct launcher *outer = find_from(launcher + 1);
        if (!outer)
            return fail(XYLEM_ERR_ARGUMENT,
                        "the launcher (PMIx) does not say how large the job is, since %s; set XYLEM_RANK, "
                        "XYLEM_SIZE and XYLEM_ROOT",
                        pmix_trouble);
        TRY(read_identity(outer, &identity));
        adopt(settings, identity);
    }
    return knows_the_way(settings) ? XYLEM_OK : find_root(settings, launcher, pmix_trouble);
}

void launcher_leave(void)
{
    pmix_end_turn();
}
