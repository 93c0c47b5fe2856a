/* Writes a communicator's operations to its process's file, in Chrome's trace format. */
#include "engine/trace.h"

#include "engine/signature.h"
#include "engine/trace_file.h"
#include "util/clock.h"
#include "util/numbers.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_ROWS = 100
};

/* A viewer drops spans that overlap on one row, so requests that are under way together get a row each. */
struct track {
    struct trace_file *file;
    unsigned number, rows;
    int rank, size;
    int64_t row_ends[MOST_ROWS];
};

xylem_status track_open(const struct group *group, struct track **out)
{
    const struct settings *settings = &group->job->settings;
    *out = NULL;
    if (!settings->trace[0] || group->id == GROUP_MEASURING)
        return XYLEM_OK;
    struct trace_file *file;
    TRY(trace_file_open(settings->trace, settings->rank, &file));
    if (!(*out = malloc(sizeof **out)))
        return fail_no_memory("a trace");
    **out = (struct track){file, trace_file_new_track(file), .rank = group->rank, .size = group->size};
    return XYLEM_OK;
}

static unsigned thread_of(const struct track *track, unsigned row)
{
    return track->number * MOST_ROWS + row;
}

/* The first that is free by `start`, or else the last. */
static unsigned find_row(struct track *track, int64_t start)
{
    unsigned row = 0;
    while (row < MOST_ROWS - 1 && track->row_ends[row] > start)
        row++;
    if (row == track->rows)
        trace_file_add(track->file,
                       "\"ph\":\"M\",\"tid\":%u,\"name\":\"thread_name\","
                       "\"args\":{\"name\":\"communicator %u, rank %d of %d\"}",
                       thread_of(track, track->rows++), track->number, track->rank, track->size);
    return row;
}

/* The format counts microseconds, and a double would lose the last digits of today's date. */
static struct phrase microseconds(int64_t nanoseconds)
{
    return phrase("%" PRId64 ".%03d", nanoseconds / 1000, (int)(nanoseconds % 1000));
}

void track_record(struct track *track, const struct xylem_request *request, xylem_status status)
{
    int64_t start = trace_file_date(track->file, request->started);
    int64_t end = trace_file_date(track->file, clock_now());
    unsigned row = find_row(track, start);
    if (start < track->row_ends[row])
        start = track->row_ends[row];
    track->row_ends[row] = end;

    bool p2p = request_is_p2p(request);
    struct phrase call =
        p2p ? signature_amount(signature_of(&request->call)) : signature_text(request->signature);
    trace_file_add(
        track->file,
        "\"ph\":\"X\",\"tid\":%u,\"ts\":%s,\"dur\":%s,\"name\":\"%s\",\"args\":{\"number\":%" PRIu64
        ",\"call\":\"%s\",\"bytes\":%" PRIu64 ",\"algorithm\":\"%s\",\"status\":\"%s\"}",
        thread_of(track, row), microseconds(start).text, microseconds(end - start).text,
        p2p ? request_name(request).text : operations[request->call.operation].name,
        p2p ? 0 : request->sequence, call.text,
        larger(request->buffer_bytes[BUFFER_IN], request->buffer_bytes[BUFFER_OUT]),
        algorithm_names[request->algorithm], xylem_status_name(status));
}

void track_flush(const struct track *track)
{
    if (track)
        trace_file_flush(track->file);
}

void track_close(struct track *track)
{
    track_flush(track);
    free(track);
}
