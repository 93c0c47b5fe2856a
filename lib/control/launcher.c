/* Reads a job's rank, size and identity from the launcher that started this process. */
#include "control/launcher.h"

#include "control/launcher_root.h"
#include "control/pmix.h"
#include "control/variables.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/text.h"

#include <string.h>

/* Where a set of variables usually stands when launchers are nested. */
enum nesting {
    NESTING_INNER,
    NESTING_EITHER, /* launchers set them for each process, and container hooks for a whole container */
    NESTING_OUTER
};

struct launcher {
    const char *name;
    const char *rank, *size, *sign; /* variables, which must all be set; with no size, PMIx tells it */
    const char *identity[2];        /* variables that tell its jobs apart */
    enum nesting nesting;
    bool may_serve_pmix;
};

/* A process inherits the variables of every launcher above it, so the usual inner ones come first. */
static const struct launcher launchers[] = {
    {"torchrun",
     "RANK",
     "WORLD_SIZE",
     "TORCHELASTIC_RUN_ID",
     {"TORCHELASTIC_RUN_ID", "MASTER_PORT"},
     NESTING_INNER,
     false},
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", {"MASTER_PORT"}, NESTING_EITHER, false},
    {"Open MPI",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     NULL,
     {"PMIX_NAMESPACE"},
     NESTING_INNER,
     true},
    {"PMI", "PMI_RANK", "PMI_SIZE", NULL, {"PMI_JOBID"}, NESTING_INNER, true},
    {"PMIx", "PMIX_RANK", NULL, "PMIX_NAMESPACE", {"PMIX_NAMESPACE"}, NESTING_INNER, true},
    {"torchrun", "RANK", "WORLD_SIZE", "MASTER_ADDR", {"MASTER_PORT"}, NESTING_OUTER, false},
    /* A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process. */
    {"Slurm",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     NULL,
     {"SLURM_JOB_ID", "SLURM_STEP_ID"},
     NESTING_OUTER,
     false},
};
static const struct launcher *const end = launchers + LENGTH_OF(launchers), *const slurm = end - 1;

static bool knows_the_way(const struct settings *settings)
{
    return settings->size == 1 || settings->root.host[0] || settings_use_card(settings);
}

static bool is_present(const struct launcher *row)
{
    return variable_is_set(row->rank) && (!row->size || variable_is_set(row->size)) &&
           (!row->sign || variable_is_set(row->sign));
}

/* Another launcher that gives another size, or null. */
static const struct launcher *find_rival(const struct launcher *launcher)
{
    for (const struct launcher *row = launchers; launcher->size && row < end; row++)
        if (row->size && is_present(row) && variable_number(row->size) != variable_number(launcher->size))
            return row;
    return NULL;
}

static bool repeats_slurm(const struct launcher *row)
{
    return variable_is_set(slurm->rank) && variable_number(row->rank) == variable_number(slurm->rank) &&
           variable_number(row->size) == variable_number(slurm->size);
}

/* A container's hook copies Slurm's numbers, and mpirun may then run inside the container. */
static bool is_outer_copy(const struct launcher *row)
{
    return row->nesting == NESTING_EITHER && repeats_slurm(row) && find_rival(row);
}

static const struct launcher *find_from(const struct launcher *row)
{
    for (; row < end; row++)
        if (is_present(row) && !is_outer_copy(row))
            return row;
    return NULL;
}

static bool knows_itself(const struct settings *settings)
{
    return settings->size == 1 || (settings->rank != UNSET && settings->size != UNSET);
}

static const struct launcher *find(const struct settings *settings)
{
    return knows_itself(settings) && knows_the_way(settings) ? NULL : find_from(launchers);
}

const char *launcher_name(const struct settings *settings)
{
    const struct launcher *launcher = find(settings);
    return launcher ? launcher->name : NULL;
}

struct place {
    int rank, size;
};

static xylem_status read_place(const struct launcher *launcher, struct place *place)
{
    TRY(variable_read(launcher->size, 1, MAX_RANKS, &place->size));
    return variable_read(launcher->rank, 0, place->size - 1, &place->rank);
}

static void adopt(struct settings *settings, struct place place)
{
    if (settings->rank == UNSET)
        settings->rank = place.rank;
    if (settings->size == UNSET)
        settings->size = place.size;
}

/* UNSUPPORTED leaves the job to the launcher's variables. */
static xylem_status consult_pmix(struct settings *settings)
{
    struct place own;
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

/* Under an mpirun of the same size, a hook's copy of Slurm's numbers may give all its ranks one number. */
static const struct launcher *find_numberer(const struct launcher *launcher)
{
    bool is_copy =
        launcher->nesting == NESTING_EITHER && repeats_slurm(launcher) && launcher_is_under_mpirun();
    const struct launcher *next = is_copy ? find_from(launcher + 1) : NULL;
    return next && next->size ? next : launcher;
}

/* If PMIx is of no use, this succeeds with the way still unknown, and `trouble` says why. */
static xylem_status try_pmix(struct settings *settings, char trouble[ERROR_TEXT_BYTES])
{
    xylem_status status = consult_pmix(settings);
    if (status != XYLEM_ERR_UNSUPPORTED)
        return status;
    text_copy(trouble, ERROR_TEXT_BYTES, error_latest());
    log_at(XYLEM_LOG_INFO, "going by the launcher's variables, since %s", trouble);
    return XYLEM_OK;
}

static xylem_status fail_without_root(const struct launcher *launcher, const char *pmix_trouble)
{
    bool has_address = variable_is_set("MASTER_ADDR"), has_port = variable_is_set("MASTER_PORT");
    return fail(
        XYLEM_ERR_ARGUMENT,
        "the launcher (%s) does not say where rank 0 is%s%s; set XYLEM_ROOT to rank 0's host:port, or %s",
        launcher->name, pmix_trouble[0] ? ", since " : "", pmix_trouble,
        has_address ? "MASTER_PORT to go with MASTER_ADDR"
        : has_port  ? "MASTER_ADDR to go with MASTER_PORT"
                    : "MASTER_ADDR and MASTER_PORT");
}

static xylem_status take_place_and_root(struct settings *settings, const struct launcher *launcher)
{
    struct place place;
    char pmix_trouble[ERROR_TEXT_BYTES] = "";
    if (launcher->size) {
        TRY(read_place(find_numberer(launcher), &place));
        adopt(settings, place);
        if (knows_the_way(settings))
            return XYLEM_OK;
    }
    if (launcher->may_serve_pmix && variable_is_set("PMIX_RANK")) {
        TRY(try_pmix(settings, pmix_trouble));
        if (!pmix_trouble[0])
            return XYLEM_OK;
    }
    if (settings->rank == UNSET || settings->size == UNSET) {
        const struct launcher *outer = find_from(launcher + 1);
        if (!outer)
            return fail(XYLEM_ERR_ARGUMENT,
                        "the launcher (PMIx) does not say how large the job is, since %s; set XYLEM_RANK, "
                        "XYLEM_SIZE and XYLEM_ROOT",
                        pmix_trouble);
        TRY(read_place(outer, &place));
        adopt(settings, place);
    }
    TRY(knows_the_way(settings) ? XYLEM_OK : launcher_find_root(settings));
    /* A script may have copied the numbers of a launcher that serves PMIx. */
    if (!knows_the_way(settings) && !launcher->may_serve_pmix &&
        variable_number("PMIX_RANK") == settings->rank)
        TRY(try_pmix(settings, pmix_trouble));
    return knows_the_way(settings) ? XYLEM_OK : fail_without_root(launcher, pmix_trouble);
}

/* A variable which says that this process was started beside others, or null. A size says most. */
static const char *find_sign_of_others(void)
{
    for (const struct launcher *row = launchers; row < end; row++)
        if (row->size && variable_number(row->size) > 1)
            return row->size;
    if (variable_number("MV2_COMM_WORLD_SIZE") > 1)
        return "MV2_COMM_WORLD_SIZE";
    for (const struct launcher *row = launchers; row < end; row++)
        if (variable_number(row->rank) > 0)
            return row->rank;
    return variable_number("MV2_COMM_WORLD_RANK") > 0 ? "MV2_COMM_WORLD_RANK" : NULL;
}

static void warn_of_job_of_one(const char *reason, const char *if_meant, const char *otherwise)
{
    const char *sign = find_sign_of_others();
    if (sign)
        log_at(XYLEM_LOG_WARN,
               "this process is a job of one rank, since %s, although %s is %lld; if that is meant, %s%s",
               reason, sign, variable_number(sign), if_meant, otherwise);
}

/* Such a job has no start-up that could fail, so a wrong guess would show only in what it learns. */
static xylem_status check_job_of_one(const struct launcher *launcher)
{
    const struct launcher *row = launchers;
    while (row < end && !(row->size && variable_number(row->size) > 1))
        row++;
    struct phrase own = !launcher        ? phrase("no launcher's variables are complete")
                        : launcher->size ? phrase("%s is 1", launcher->size)
                                         : phrase("PMIx counts one process");
    if (row < end && launcher && launcher->nesting != NESTING_INNER && launcher->nesting >= row->nesting &&
        is_present(row))
        return fail(XYLEM_ERR_ARGUMENT,
                    "the launchers' variables disagree: %s, but %s is %lld; unset the one that is left over, "
                    "or set XYLEM_SIZE=1 to run alone",
                    own.text, row->size, variable_number(row->size));
    warn_of_job_of_one(own.text, "set XYLEM_SIZE=1",
                       launcher ? "" : ", and otherwise XYLEM_RANK, XYLEM_SIZE and XYLEM_ROOT");
    return XYLEM_OK;
}

/* Whoever asks to run alone has no use for a root or a token, but xylem-run always gives both. */
static bool is_alone_by_xylem_run(const struct settings *settings)
{
    return settings->size == 1 && variable_number("XYLEM_SIZE") == 1 && variable_is_set("XYLEM_ROOT") &&
           variable_is_set("XYLEM_TOKEN");
}

static bool gives_same_place(const struct launcher *launcher, const struct settings *settings)
{
    return launcher->size && variable_number(launcher->size) == settings->size &&
           variable_number(launcher->rank) == settings->rank;
}

/* A RANK that is left over gives every process one number. It may be right for this one, which may still be
 * the one that finds another root in its way. */
static void hint_at_hidden_rank(struct settings *settings, const struct launcher *launcher)
{
    if (launcher->nesting == NESTING_INNER || !gives_same_place(launcher, settings))
        return;
    for (const struct launcher *row = find_from(launcher + 1); row; row = find_from(row + 1)) {
        bool differs = variable_number(row->rank) != settings->rank;
        if (strcmp(row->rank, launcher->rank) != 0 && (differs || (settings->rank == 0 && row != slurm))) {
            text_append(settings->launcher_hint, sizeof settings->launcher_hint,
                        "; this rank went by %s, which may be left over, and not by %s, which is %.20s",
                        launcher->rank, row->rank, variable(row->rank).text);
            return;
        }
    }
}

static void add_hints(struct settings *settings, const struct launcher *launcher)
{
    const struct launcher *rival = find_rival(launcher);
    /* It is common, and no fault, that Slurm has started another launcher. */
    if (rival && (rival != slurm || launcher->nesting == NESTING_OUTER))
        text_append(settings->launcher_hint, sizeof settings->launcher_hint,
                    "; this rank went by %s and %s, but %s is %.20s", launcher->rank, launcher->size,
                    rival->size, variable(rival->size).text);
    if (!rival)
        hint_at_hidden_rank(settings, launcher);
    if (launcher == slurm && variable_is_set("SLURM_PTY_PORT"))
        text_append(settings->launcher_hint, sizeof settings->launcher_hint,
                    "; to run alone in the shell of `srun --pty`, set XYLEM_SIZE=1");
}

static void add_identity(struct settings *settings, const struct launcher *launcher)
{
    for (size_t i = 0; i < LENGTH_OF(launcher->identity) && launcher->identity[i]; i++)
        if (variable_is_set(launcher->identity[i]))
            text_append(settings->job_identity, sizeof settings->job_identity, "%.100s ",
                        variable(launcher->identity[i]).text);
}

static void take_identity(struct settings *settings, const struct launcher *launcher)
{
    add_identity(settings, launcher);
    /* Scripts copy Slurm's numbers into other variables, and give every job the same port. */
    if (launcher != slurm && launcher->nesting != NESTING_INNER && !launcher_is_under_mpirun() &&
        variable_number(slurm->size) == settings->size)
        add_identity(settings, slurm);
}

xylem_status launcher_consult(struct settings *settings)
{
    const struct launcher *launcher = find(settings), *innermost = find_from(launchers);
    bool gives_size = settings->size == UNSET, is_all_given = !launcher && settings->token[0];
    if (launcher) {
        TRY(take_place_and_root(settings, launcher));
        add_hints(settings, launcher);
    }
    if (gives_size && settings->size <= 1)
        return check_job_of_one(launcher);
    if (is_alone_by_xylem_run(settings))
        warn_of_job_of_one("XYLEM_SIZE is 1, with a root and a token as from `xylem-run -n 1`",
                           "unset XYLEM_ROOT", ", and otherwise start it without xylem-run");
    /* Settings may join the processes of several launches into one job, which is then none of theirs. */
    if (innermost && !is_all_given && !settings_use_card(settings) &&
        (gives_size || gives_same_place(innermost, settings)))
        take_identity(settings, innermost);
    return XYLEM_OK;
}

void launcher_leave(void)
{
    pmix_end_turn();
}
