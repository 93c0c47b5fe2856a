/* Writes a communicator's operations to its process's file, in Chrome's trace format. */
#include "engine/trace.h"

#include "engine/engine.h"
#include "engine/signature.h"
#include "engine/trace_file.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/numbers.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_ROWS = 100
};

/* A viewer drops spans that overlap on one row, so requests that are under way together get a row each. */
struct track {
    struct list node;
    struct engine *engine;
    struct trace_file *file;
    unsigned number, rows;
    bool ended; /* the process is exiting, and the calls that were under way have their spans */
    int64_t row_ends[MOST_ROWS];
};

static pthread_mutex_t tracks_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list tracks = {&tracks, &tracks};

xylem_status track_open(struct engine *engine, struct track **out)
{
    const struct group *group = &engine->group;
    const struct settings *settings = &group->job->settings;
    *out = NULL;
    if (!settings->trace[0] || group->id == GROUP_MEASURING)
        return XYLEM_OK;
    struct trace_file *file;
    TRY(trace_file_open(settings->trace, settings->rank, &file));
    if (!(*out = malloc(sizeof **out)))
        return fail_no_memory("a trace");
    **out = (struct track){.engine = engine, .file = file, .number = trace_file_new_track(file)};
    pthread_mutex_lock(&tracks_lock);
    list_append(&tracks, &(*out)->node);
    pthread_mutex_unlock(&tracks_lock);
    return XYLEM_OK;
}

static unsigned thread_of(const struct track *track, unsigned row)
{
    return track->number * MOST_ROWS + row;
}

static void name_row(const struct track *track, unsigned row)
{
    const struct group *group = &track->engine->group;
    char name[JSON_GROWTH * sizeof group->name];
    json_escape(name, sizeof name, group->name);
    trace_file_add(track->file,
                   "\"ph\":\"M\",\"tid\":%u,\"name\":\"thread_name\","
                   "\"args\":{\"name\":\"communicator %u, rank %d of %d%s%s\"}",
                   thread_of(track, row), track->number, group->rank, group->size, name[0] ? ": " : "", name);
}

/* The first that is free by `start`, or else the last. */
static unsigned find_row(struct track *track, int64_t start)
{
    unsigned row = 0;
    while (row < MOST_ROWS - 1 && track->row_ends[row] > start)
        row++;
    if (row == track->rows)
        name_row(track, track->rows++);
    return row;
}

/* The format counts microseconds, and a double would lose the last digits of today's date. */
static struct phrase microseconds(int64_t nanoseconds)
{
    return phrase("%" PRId64 ".%03d", nanoseconds / 1000, (int)(nanoseconds % 1000));
}

/* `error` is null unless the call has failed. */
static void add_span(struct track *track, const struct xylem_request *request, const char *algorithm,
                     const char *status, const char *error)
{
    if (track->ended)
        return;
    int64_t start = trace_file_date(track->file, request->started);
    int64_t end = trace_file_date(track->file, clock_now());
    unsigned row = find_row(track, start);
    if (start < track->row_ends[row])
        start = track->row_ends[row];
    track->row_ends[row] = end;

    bool p2p = request_is_p2p(request);
    struct phrase call =
        p2p ? signature_amount(signature_of(&request->call)) : signature_text(request->signature);
    char name[JSON_GROWTH * sizeof(struct phrase)], reason[JSON_GROWTH * ERROR_TEXT_BYTES];
    json_escape(name, sizeof name,
                p2p ? request_name(request).text : operations[request->call.operation].name);
    json_escape(reason, sizeof reason, error ? error : "");
    trace_file_add(
        track->file,
        "\"ph\":\"X\",\"tid\":%u,\"ts\":%s,\"dur\":%s,\"name\":\"%s\",\"args\":{\"number\":%" PRIu64
        ",\"call\":\"%s\",\"bytes\":%" PRIu64 ",\"algorithm\":\"%s\",\"status\":\"%s%s%s\"}",
        thread_of(track, row), microseconds(start).text, microseconds(end - start).text, name,
        p2p ? 0 : request->sequence, call.text,
        larger(request->buffer_bytes[BUFFER_IN], request->buffer_bytes[BUFFER_OUT]), algorithm, status,
        error ? "\",\"error\":\"" : "", reason);
}

void track_record(struct track *track, const struct xylem_request *request, xylem_status status)
{
    add_span(track, request, algorithm_names[request->algorithm], xylem_status_name(status),
             status == XYLEM_OK ? NULL : track->engine->failure_text);
}

void track_record_refusal(struct track *track, struct xylem_request *wanted)
{
    struct engine *engine = wanted->engine = track->engine;
    wanted->started = clock_now();
    wanted->sequence = 0;
    wanted->phase = PHASE_ANY;
    wanted->signature = signature_of(&wanted->call);
    if (operations[wanted->call.operation].uneven)
        wanted->signature.count = signature_uneven_count(&wanted->call, engine->group.size);
    add_span(track, wanted, "none", xylem_status_name(engine->failure), engine->failure_text);
    track_flush(track);
}

void track_flush(const struct track *track)
{
    if (track)
        trace_file_flush(track->file);
}

void track_close(struct track *track)
{
    if (!track)
        return;
    track_flush(track);
    pthread_mutex_lock(&tracks_lock);
    list_remove(&track->node);
    pthread_mutex_unlock(&tracks_lock);
    free(track);
}

static void add_pending(struct track *track, const struct list *requests)
{
    list_each(struct xylem_request, request, requests)
        add_span(track, request, algorithm_names[request->algorithm], "pending", NULL);
}

static void end_track(struct track *track)
{
    struct engine *engine = track->engine;
    engine->contenders++;
    bool locked = lock_at_exit(&engine->lock);
    engine->contenders--;
    if (!locked)
        return;
    add_pending(track, &engine->collectives);
    add_pending(track, &engine->p2p);
    track->ended = true;
    track_flush(track);
    engine_unlock(engine);
}

/* For a program that exits without destroying its communicators. Its other threads may still be in calls. */
__attribute__((destructor)) static void end_all_tracks(void)
{
    if (!lock_at_exit(&tracks_lock))
        return;
    list_each(struct track, track, &tracks)
        if (trace_file_flush_at_exit(track->file))
            end_track(track);
    pthread_mutex_unlock(&tracks_lock);
}

/* The parent's communicators are not the child's to record. */
static void reset_in_child(void)
{
    tracks_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    list_init(&tracks);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
