/* A process's trace: a JSON array with an event on each line, which is complete after every flush. */
#include "engine/trace_file.h"

#include "util/clock.h"
#include "util/fork.h"
#include "util/json.h"
#include "util/log.h"
#include "util/settings.h"
#include "util/streams.h"
#include "util/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 1 << 16,
    EVENT_BYTES = 8192,    /* more than the longest */
    MOST_NAMESAKES = 1024, /* running processes that have one rank and one folder */
    EXIT_PATIENCE_SECONDS = 1,
    NANOSECONDS = 1000000000
};

/* So that a rank that is killed leaves most of its trace. */
static const double flush_seconds = 1;

struct trace_file {
    struct trace_file *next;
    char folder[SETTING_TEXT_BYTES];
    unsigned fork_depth;
    int rank;
    int process;       /* its number in the viewer */
    int64_t boot_date; /* when clock_now was 0 */
    _Atomic unsigned tracks;

    pthread_mutex_t lock; /* guards the rest */
    int descriptor;       /* -1 after an error */
    off_t written;        /* before the array's end, which the next flush overwrites */
    double flushed_at;
    size_t used;
    char buffer[BUFFER_BYTES];
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static struct trace_file *_Atomic files;

static void flush(struct trace_file *file)
{
    char *end = file->buffer + file->used;
    *end = '\0';
    /* JSON wants no comma after the last member. The space keeps this one out of a merge by lines. */
    text_append(end, EVENT_BYTES,
                " {\"pid\":%d,\"ph\":\"M\",\"name\":\"process_sort_index\",\"args\":{\"sort_index\":%d}}]\n",
                file->process, file->process);
    size_t bytes = file->used + strlen(end);
    errno = ENOSPC; /* stands for a short write */
    if (file->descriptor >= 0 &&
        pwrite(file->descriptor, file->buffer, bytes, file->written) != (ssize_t)bytes) {
        log_at(XYLEM_LOG_WARN, "rank %d stops its trace in %s: %s", file->rank, file->folder,
               strerror(errno));
        /* Viewers accept an array that is not closed, but no half of an event. */
        if (ftruncate(file->descriptor, file->written) != 0)
            log_at(XYLEM_LOG_INFO, "its last line may be cut short");
        descriptor_close(&file->descriptor);
    }
    file->written += (off_t)file->used;
    file->used = 0;
    file->flushed_at = clock_now();
}

void trace_file_flush(struct trace_file *file)
{
    pthread_mutex_lock(&file->lock);
    if (file->used)
        flush(file);
    pthread_mutex_unlock(&file->lock);
}

bool lock_at_exit(pthread_mutex_t *lock)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_PATIENCE_SECONDS;
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}

bool trace_file_flush_at_exit(struct trace_file *file)
{
    if (!lock_at_exit(&file->lock))
        return false;
    if (file->used)
        flush(file);
    pthread_mutex_unlock(&file->lock);
    return true;
}

void trace_file_add(struct trace_file *file, const char *format, ...)
{
    char members[EVENT_BYTES - sizeof "{\"pid\":-2147483648,},\n"];
    members[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    text_append_list(members, sizeof members, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&file->lock);
    char *line = file->buffer + file->used;
    *line = '\0';
    text_append(line, EVENT_BYTES, "{\"pid\":%d,%s},\n", file->process, members);
    file->used += strlen(line);
    if (file->used > BUFFER_BYTES - 2 * EVENT_BYTES || clock_now() > file->flushed_at + flush_seconds)
        flush(file);
    pthread_mutex_unlock(&file->lock);
}

unsigned trace_file_new_track(struct trace_file *file)
{
    return ++file->tracks;
}

int64_t trace_file_date(const struct trace_file *file, double time)
{
    return file->boot_date + (int64_t)(time * NANOSECONDS);
}

static void name_process(struct trace_file *file)
{
    char host[JSON_GROWTH * sizeof(struct phrase)];
    json_escape(host, sizeof host, host_name().text);
    trace_file_add(file,
                   "\"ph\":\"M\",\"name\":\"process_name\",\"args\":{\"name\":\"rank %d (%s, pid %d)\"}",
                   file->rank, host, getpid());
}

static xylem_status open_with_folders(char *path, int *descriptor)
{
    RESERVE_STANDARD_STREAMS();
    const mode_t readable = 0666, searchable = 0777;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, searchable) != 0 && errno != EEXIST && access(path, F_OK) != 0)
            return fail_errno(XYLEM_ERR_ARGUMENT, "the setting trace names a folder, but %s cannot be made",
                              path);
    }
    *descriptor = move_off_streams(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, readable));
    return *descriptor >= 0 ? XYLEM_OK
                            : fail_errno(XYLEM_ERR_ARGUMENT,
                                         "the setting trace names a folder, but %s cannot be written", path);
}

/* False if another process writes it. A file system that has no locks cannot tell. */
static bool claim(int descriptor)
{
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return false;
    return ftruncate(descriptor, 0) == 0 || errno == EINVAL; /* a device has no length */
}

/* Jobs that run side by side, such as a framework's subgroups, each have a rank 0. */
static xylem_status create_in(const char *folder, int rank, struct trace_file *file)
{
    for (int earlier = 0; earlier < MOST_NAMESAKES; earlier++) {
        char path[SETTING_TEXT_BYTES + sizeof "/rank-1048575.1024.json"] = "";
        text_append(path, sizeof path, "%s/rank-%d%s.json", folder, rank,
                    earlier ? phrase(".%d", earlier + 1).text : "");
        TRY(open_with_folders(path, &file->descriptor));
        file->process = earlier * MAX_RANKS + rank;
        if (claim(file->descriptor))
            return XYLEM_OK;
        descriptor_close(&file->descriptor);
    }
    return fail(XYLEM_ERR_RESOURCE,
                "every file for rank %d in %s is in use; give each job's trace its own folder", rank, folder);
}

static xylem_status add_file(const char *folder, int rank, struct trace_file **out)
{
    struct trace_file *file = calloc(1, sizeof *file);
    xylem_status status = file ? create_in(folder, rank, file) : fail_no_memory("a trace");
    if (status != XYLEM_OK) {
        free(file);
        return status;
    }
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    file->boot_date = date.tv_sec * (int64_t)NANOSECONDS + date.tv_nsec - trace_file_date(file, clock_now());
    file->next = files;
    file->fork_depth = fork_depth;
    file->rank = rank;
    text_copy(file->folder, sizeof file->folder, folder);
    pthread_mutex_init(&file->lock, NULL);
    text_copy(file->buffer, sizeof file->buffer, "[\n");
    file->used = strlen(file->buffer);
    name_process(file);
    files = file;
    *out = file;
    return XYLEM_OK;
}

xylem_status trace_file_open(const char *folder, int rank, struct trace_file **out)
{
    pthread_mutex_lock(&files_lock);
    struct trace_file *file = files;
    while (file && (file->fork_depth != fork_depth || strcmp(file->folder, folder) != 0))
        file = file->next;
    *out = file;
    xylem_status status = file ? XYLEM_OK : add_file(folder, rank, out);
    pthread_mutex_unlock(&files_lock);
    return status;
}
