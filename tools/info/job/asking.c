/* Reads the answers of all of a process's jobs at once, and has each one shown. */
#include "../allocation.h"
#include "../output.h"
#include "job.h"
#include "sockets.h"

#include "util/clock.h"
#include "util/system.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <unistd.h>

static const double patience_seconds = 3;

/* False once nothing more is wanted from it. */
static bool read_more(int descriptor, struct snapshot *snapshot)
{
    static char bytes[1 << 16];
    ssize_t count = read(descriptor, bytes, sizeof bytes);
    if (count > 0)
        snapshot_take(snapshot, bytes, (size_t)count);
    else
        snapshot->cut_short = count == 0 || (errno != EAGAIN && errno != EINTR);
    return !snapshot->cut_short && !snapshot_is_whole(snapshot);
}

static void read_all(const struct connections *connections, struct snapshot *snapshots)
{
    struct pollfd *watched = zeroed(connections->count, sizeof *watched);
    for (size_t i = 0; i < connections->count; i++)
        watched[i] = (struct pollfd){.fd = connections->descriptors[i], .events = POLLIN};
    double deadline = clock_now() + patience_seconds;
    for (size_t open = connections->count; open > 0;) {
        double seconds_left = deadline - clock_now();
        if (seconds_left <= 0)
            break;
        if (poll(watched, connections->count, (int)ceil(seconds_left * 1e3)) <= 0)
            continue;
        for (size_t i = 0; i < connections->count; i++) {
            if (watched[i].revents && !read_more(watched[i].fd, &snapshots[i])) {
                descriptor_close(&watched[i].fd);
                open--;
            }
        }
    }
    for (size_t i = 0; i < connections->count; i++) {
        descriptor_close(&watched[i].fd);
        snapshot_finish(&snapshots[i]);
    }
    free(watched);
}

static void report_no_answer(int pid, const struct snapshot *snapshot)
{
    if (snapshot->version != 0)
        problem("use the xylem-info that came with the job's library",
                "process %d answers in a form that this command does not know (version %d)", pid,
                snapshot->version);
    else if (snapshot->cut_short)
        problem("run this as the process's user, or as root",
                "process %d hung up without an answer: it refuses this user, or its job has just ended", pid);
    else
        report_silence(pid);
}

/* Shows either the jobs that are well or the others, and returns how many it has shown. */
static size_t show_jobs(const struct snapshot *snapshots, size_t count, bool well)
{
    size_t shown = 0;
    for (const struct snapshot *snapshot = snapshots; snapshot < snapshots + count; snapshot++) {
        if (!snapshot->ranks || snapshot_is_well(snapshot) != well)
            continue;
        struct culprits culprits = culprits_find(snapshot);
        (writes_json() ? put_snapshot : print_snapshot)(snapshot, &culprits);
        culprits_destroy(&culprits);
        shown++;
    }
    return shown;
}

enum job_outcome examine_jobs(int pid)
{
    struct connections connections = connect_to_jobs(pid);
    struct snapshot *snapshots = zeroed(connections.count, sizeof *snapshots);
    read_all(&connections, snapshots);
    for (size_t i = 0; i < connections.count; i++)
        if (!snapshots[i].ranks)
            report_no_answer(connections.pid, &snapshots[i]);

    put_number("pid", connections.pid);
    open_array("jobs");
    size_t troubled = show_jobs(snapshots, connections.count, false);
    show_jobs(snapshots, connections.count, true);
    close_array();

    for (size_t i = 0; i < connections.count; i++)
        snapshot_destroy(&snapshots[i]);
    free(snapshots);
    free(connections.descriptors);
    if (troubled > 0)
        return JOB_IS_IN_TROUBLE;
    return problem_count() > 0 ? JOB_CANNOT_BE_ASKED : JOBS_ARE_WELL;
}
