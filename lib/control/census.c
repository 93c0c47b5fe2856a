/* Serves `xylem-info --job`: gathers what every member of the job is waiting for. */
#include "control/census.h"

#include "control/account.h"
#include "control/outages.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/system.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    LINES_VERSION = 1,
    MOST_READERS = 4,
    MOST_LINES = 32, /* of each kind, from one member */
    LINE_BYTES = 2 * ERROR_TEXT_BYTES
};

/* The command waits for less than this. */
static const double flood_seconds = 10;

/* A connection from the command. */
struct reader {
    struct job *job;
    struct connection connection;
    struct watch watch;
    uint64_t flood;
};

/* A request that has passed through this member. */
struct flood {
    struct list node;
    uint64_t id;
    int upstream; /* the member that it came from */
    double since;
};

/* Only the mesh's thread uses it. */
struct census {
    struct job *job;
    int listener;
    struct watch watch;
    struct reader readers[MOST_READERS];
    uint64_t requests;
    struct list floods;
};

/* A line that memory runs out for is left out. */
PRINTF_LIKE(2) static void add_line(struct bytes *lines, const char *format, ...)
{
    char line[LINE_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    bytes_append(lines, line, length + 1);
}

static struct error_text as_field(const char *text)
{
    struct error_text field;
    text_copy_printable(field.text, sizeof field.text, text);
    return field;
}

static const char *name_of(const struct group *group)
{
    return group->name[0] ? group->name : "job";
}

static void add_wait(struct bytes *lines, const struct wait *wait)
{
    static const char *const holds[] = {[HOLD_POSTED] = "posted",
                                        [HOLD_WATCHED] = "watching",
                                        [HOLD_POLLED] = "watching",
                                        [HOLD_BLOCKED] = "waiting"};
    static const char *const kinds[] = {
        [BLAME_UNKNOWN] = "unknown",  [BLAME_SILENT] = "silent",       [BLAME_UNBUILT] = "late",
        [BLAME_LATE] = "late",        [BLAME_UNMATCHED] = "unmatched", [BLAME_BLOCKED] = "blocked",
        [BLAME_DEADLOCK] = "deadlock"};
    const struct group *group = wait->group;
    struct finding finding = wait_finding(wait);
    if (wait->blame.kind == BLAME_OPEN)
        finding.kind = BLAME_UNKNOWN; /* its peer is held up itself, by somebody who has not been found yet */
    double seconds = clock_awake() - wait->since;
    bool has_culprit = finding.kind != BLAME_UNKNOWN && finding.kind != BLAME_DEADLOCK;
    wait_describe(wait, seconds);
    /* The program's locale may write a fraction with a comma. */
    int64_t milliseconds = (int64_t)(seconds * 1e3);
    add_line(lines, "wait\t%d\t%" PRIu64 "\t%s\t%d\t%s\t%" PRId64 ".%03d\t%d\t%s\t%s\t%d\t%s",
             wait->edge.waiter, group->id, name_of(group), group->rank, wait->edge.call, milliseconds / 1000,
             (int)(milliseconds % 1000), wait->edge.member, holds[wait->hold], kinds[finding.kind],
             has_culprit ? finding.edge->member : -1, as_field(error_latest()).text);
}

/* Returns how many lines it added. Waits that hold the process up come first, in case there are too many. */
static int add_troubles(struct bytes *lines, const struct job *job)
{
    int waits = 0, broken = 0;
    for (int hold = HOLD_BLOCKED; hold >= HOLD_POSTED; hold--)
        list_each(struct wait, wait, &job->waits)
            if ((int)wait->hold == hold && waits < MOST_LINES) {
                add_wait(lines, wait);
                waits++;
            }
    list_each(struct group, group, &job->groups)
        if (group->failure != XYLEM_OK && broken < MOST_LINES) {
            add_line(lines, "broken\t%d\t%" PRIu64 "\t%s\t%s\t%s", job->settings.rank, group->id,
                     name_of(group), xylem_status_name(group->failure), as_field(group->failure_text).text);
            broken++;
        }
    return waits + broken;
}

/* Links that are down come first, in case there are too many. */
static void add_links(struct bytes *lines, const struct job *job)
{
    int count = 0;
    for (int down = 1; down >= 0; down--)
        list_each(struct keyed, entry, &job->device_pairs.entries) {
            const struct pair_record *record = container_of(entry, struct pair_record, entry);
            if (record->failures && record->is_down == down && count++ < MOST_LINES)
                add_line(lines, "link\t%d\t%s\t%d\t%s\t%s\t%" PRId64 "e-3\t%u\t%s", job->settings.rank,
                         as_field(record->own_device).text, record->member, record->their_device,
                         down ? "down" : "up", (int64_t)((clock_now() - record->since) * 1e3),
                         record->failures, as_field(record->cause ? record->cause : "").text);
        }
}

static void add_parting(struct bytes *lines, const struct job *job, int member)
{
    enum parting parting = job->partings[member];
    if (parting != PARTING_NONE && parting != PARTING_ABSENT)
        add_line(lines, "gone\t%d\t%s", member, parting == PARTING_GOODBYE ? "left" : "dead");
}

static void add_report(struct bytes *lines, const struct job *job)
{
    struct bytes troubles = {0};
    add_links(lines, job);
    add_line(lines, "rank\t%d\t%d", job->settings.rank, add_troubles(&troubles, job));
    bytes_append(lines, troubles.data, troubles.count);
    bytes_free(&troubles);
    /* Only its contacts hear a member's goodbye. */
    for (int member = 0; member < job->settings.size; member++)
        if (are_neighbours(job->settings.rank, member, job->settings.size))
            add_parting(lines, job, member);
}

static void close_reader(struct reader *reader)
{
    mesh_watch(reader->job->mesh, &reader->watch, 0);
    frame_disconnect(&reader->connection);
}

static void flush(struct reader *reader)
{
    struct connection *connection = &reader->connection;
    if (net_send(connection->socket, &connection->out) != 0 ||
        !mesh_watch(reader->job->mesh, &reader->watch, connection->out.count ? EPOLLIN | EPOLLOUT : EPOLLIN))
        close_reader(reader);
}

/* The command sends nothing, so input means that it has finished. */
static void serve_reader(struct watch *watch)
{
    struct reader *reader = container_of(watch, struct reader, watch);
    char byte;
    if (recv(reader->connection.socket, &byte, 1, 0) < 0 && errno == EAGAIN)
        flush(reader);
    else
        close_reader(reader);
}

static struct flood *find_flood(const struct census *census, uint64_t id)
{
    list_each(struct flood, flood, &census->floods)
        if (flood->id == id)
            return flood;
    return NULL;
}

/* `depth` counts the hops from the command's member. Returns false if memory ran out. */
static bool pass_on_request(struct census *census, uint64_t id, int upstream, uint32_t depth)
{
    list_each_safe(struct flood, old, &census->floods)
        if (clock_now() > old->since + flood_seconds) {
            list_remove(&old->node);
            free(old);
        }
    struct flood *flood = malloc(sizeof *flood);
    if (!flood)
        return false;
    *flood = (struct flood){.id = id, .upstream = upstream, .since = clock_now()};
    list_append(&census->floods, &flood->node);
    mesh_spread(census->job->mesh, upstream, (struct frame){sizeof depth, MAIL_CENSUS, id},
                &(uint32_t){depth + 1});
    return true;
}

/* A report may make only as many hops as its request did, so one whose path was forgotten cannot circle. */
static void pass_on_report(struct census *census, uint64_t id, uint32_t hops_left, const uint8_t *lines,
                           size_t bytes)
{
    for (struct reader *reader = census->readers; reader < census->readers + MOST_READERS; reader++)
        if (reader->flood == id && reader->connection.socket >= 0 &&
            bytes_append(&reader->connection.out, lines, bytes))
            flush(reader);
    const struct flood *flood = find_flood(census, id);
    if (flood && flood->upstream >= 0 && hops_left-- > 0)
        mesh_send(census->job->mesh, flood->upstream,
                  (struct frame){(uint32_t)(sizeof hops_left + bytes), MAIL_CENSUS_REPORT, id}, &hops_left,
                  sizeof hops_left, lines);
}

void census_take_mail(struct job *job, int member, struct frame frame, const uint8_t *body)
{
    uint32_t hops;
    if (!job->census || frame.bytes < sizeof hops)
        return;
    memcpy(&hops, body, sizeof hops);
    if (frame.kind == MAIL_CENSUS_REPORT) {
        pass_on_report(job->census, frame.subject, hops, body + sizeof hops, frame.bytes - sizeof hops);
    } else if (!find_flood(job->census, frame.subject) &&
               pass_on_request(job->census, frame.subject, member, hops)) {
        struct bytes lines = {0};
        add_report(&lines, job);
        pass_on_report(job->census, frame.subject, hops, lines.data, lines.count);
        bytes_free(&lines);
    }
}

static void begin(struct census *census, int socket)
{
    struct job *job = census->job;
    struct reader *reader = &census->readers[census->requests++ % MOST_READERS];
    for (size_t i = 0; i < MOST_READERS && reader->connection.socket >= 0; i++)
        if (census->readers[i].connection.socket < 0)
            reader = &census->readers[i];
    close_reader(reader);
    reader->connection.socket = socket;
    reader->flood = census->requests * MAX_RANKS + (uint64_t)job->settings.rank;
    struct bytes *lines = &reader->connection.out;
    add_line(lines, "job\t%d\t%d\t%d", LINES_VERSION, job->settings.size, job->settings.rank);
    pthread_mutex_lock(&job->lock);
    for (int member = 0; member < job->settings.size; member++)
        add_line(lines, "member\t%d\t%s\t%d", member, as_field(job->members[member].host->name).text,
                 job->members[member].pid);
    for (int member = 0; member < job->settings.size; member++)
        add_parting(lines, job, member);
    add_report(lines, job);
    pthread_mutex_unlock(&job->lock);
    pass_on_request(census, reader->flood, -1, 0);
    flush(reader);
}

static bool may_ask(int socket)
{
    struct ucred caller;
    socklen_t length = sizeof caller;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &length) == 0 &&
           (caller.uid == 0 || caller.uid == geteuid());
}

static void serve_listener(struct watch *watch)
{
    struct census *census = container_of(watch, struct census, watch);
    for (int socket; (socket = net_accept(census->listener)) >= 0;)
        if (may_ask(socket))
            begin(census, socket);
        else
            close(socket);
}

/* The name is random, so that nobody can take it first. The command finds it among the process's sockets. */
static xylem_status listen_for_readers(struct census *census)
{
    uint64_t number;
    TRY(random_bytes(&number, sizeof number));
    census->listener = net_listen_locally(phrase("xylem-job-%016" PRIx64, number).text);
    /* Only a new caller wakes the thread, so one that cannot be accepted does not make it spin. */
    if (census->listener < 0 || !mesh_watch(census->job->mesh, &census->watch, EPOLLIN | EPOLLET))
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot listen on a Unix socket");
    return XYLEM_OK;
}

void census_open(struct job *job)
{
    struct census *census = job->census = malloc(sizeof *census);
    if (census) {
        *census = (struct census){
            .job = job, .listener = -1, .watch = {.descriptor = &census->listener, .ready = serve_listener}};
        list_init(&census->floods);
        for (struct reader *reader = census->readers; reader < census->readers + MOST_READERS; reader++)
            *reader = (struct reader){
                job, {.socket = -1}, {.descriptor = &reader->connection.socket, .ready = serve_reader}, 0};
    }
    if ((census ? listen_for_readers(census) : fail_no_memory("its socket")) != XYLEM_OK)
        log_at(XYLEM_LOG_INFO, "xylem-info --job cannot ask rank %d: %s", job->settings.rank, error_latest());
}

void census_free(struct job *job)
{
    struct census *census = job->census;
    if (!census)
        return;
    for (size_t i = 0; i < MOST_READERS; i++)
        frame_disconnect(&census->readers[i].connection);
    list_each_safe(struct flood, flood, &census->floods)
        free(flood);
    descriptor_close(&census->listener);
    free(census);
}
