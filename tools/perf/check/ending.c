/* Brings the records to one rank, which gives the verdict and saves the report. */
#include "../report.h"
#include "check.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    EXIT_WARNINGS = 3,
    GRACE_SECONDS = 3 /* for rank 0 to report a failure, since a launcher ends the job when one rank exits */
};

static const int exit_statuses[SEVERITIES] = {EXIT_SUCCESS, EXIT_WARNINGS, EXIT_FAILURE};

const char *host_of(const struct check *check, int rank)
{
    if (check->survey.host_count > 0 && rank >= 0 && rank < check->bench.ranks)
        return check->bench.identities[rank].host;
    return check->hosts[0].name;
}

/* Returns the list to keep: on rank 0 that of all ranks, and elsewhere or after a failure its own. */
static void *gather_list(const struct bench *bench, void *own, size_t *count, size_t bytes_each, bool *ok)
{
    size_t *bytes = calloc((size_t)bench->ranks, sizeof *bytes), own_bytes = *count * bytes_each, total = 0;

    *ok = *ok && (bytes || complain("out of memory"));
    if (!bytes)
        return own;
    *ok = *ok && succeeded(bench, xylem_gather(bench->comm, &own_bytes, bytes, sizeof own_bytes, XYLEM_UINT8,
                                               0, NULL));
    for (int rank = 0; *ok && rank < bench->ranks; rank++)
        total += bytes[rank];
    void *all = calloc(total / bytes_each + 1, bytes_each);
    *ok =
        *ok && (all || complain("out of memory")) &&
        succeeded(bench, xylem_gatherv(bench->comm, own, own_bytes, all, bytes, NULL, XYLEM_UINT8, 0, NULL));
    free(bytes);
    if (!*ok || bench->rank != 0) {
        free(all);
        return own;
    }
    free(own);
    *count = total / bytes_each;
    return all;
}

static bool is_newer(const struct stat *now, const struct stat *earlier)
{
    return now->st_size > 0 && (now->st_mtim.tv_sec != earlier->st_mtim.tv_sec ||
                                now->st_mtim.tv_nsec != earlier->st_mtim.tv_nsec);
}

/* Another rank saves its own view only if nobody has saved one. The lock keeps two from mixing theirs. */
static bool save_report(const struct check *check)
{
    const char *path = check->options.json_path;
    struct stat now;
    FILE *file = fopen(path, "ae");

    if (!file)
        return complain("-J: cannot write '%s': %s", path, strerror(errno));
    flock(fileno(file), LOCK_EX);
    bool is_file = fstat(fileno(file), &now) == 0 && S_ISREG(now.st_mode);
    if (check->rank != 0 && (!is_file || is_newer(&now, &check->earlier_report)))
        return json_close(file, path);
    bool emptied = !is_file || ftruncate(fileno(file), 0) == 0 ||
                   complain("-J: cannot empty '%s': %s", path, strerror(errno));
    if (emptied)
        write_report(file, check);
    return json_close(file, path) && emptied;
}

static int report(const struct check *check)
{
    bool saved = !check->options.json_path || save_report(check);

    print_report(check);
    bool printed = table_flush();
    return saved && printed ? exit_statuses[gravest(check->findings, check->finding_count)] : EXIT_FAILURE;
}

int end_alone(struct check *check, const char *step)
{
    add_finding(SEVERITY_FAILURE, "error",
                "put right what this names, and run `xylem-info` under the same launcher; if the cause stays "
                "unclear, attach the report of -J to a bug",
                "%s failed, and the check ended there: %s", step, first_complaint());
    if (check->bench.comm)
        xylem_comm_abort(check->bench.comm);
    if (check->rank != 0)
        sleep(GRACE_SECONDS);
    if (!check->is_examined)
        examine_host(check);
    check->finding_count = copy_findings(check->findings, check->rank);
    report(check);
    return EXIT_FAILURE;
}

int end_together(struct check *check)
{
    const struct bench *bench = &check->bench;
    bool ok = true;

    if (check->is_examined)
        judge_host(check);
    size_t count = copy_findings(check->findings, check->rank);
    check->hosts = gather_list(bench, check->hosts, &check->host_count, sizeof *check->hosts, &ok);
    check->devices = gather_list(bench, check->devices, &check->device_count, sizeof *check->devices, &ok);
    check->findings = gather_list(bench, check->findings, &count, sizeof *check->findings, &ok);
    if (!ok)
        return end_alone(check, "the gathering of the report");
    check->finding_count = count;
    int32_t status = check->rank == 0 ? report(check) : exit_statuses[gravest(check->findings, count)];
    int32_t own = status;

    /* No rank leaves before the report is out. */
    if (!succeeded(bench, xylem_broadcast(bench->comm, &status, 1, XYLEM_INT32, 0, NULL)) ||
        !succeeded(bench, xylem_barrier(bench->comm, NULL)))
        return EXIT_FAILURE;
    return own == EXIT_FAILURE ? own : status;
}
