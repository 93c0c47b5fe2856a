/* The warm-up, timed and checked iterations of one trial. */
#include "measure.h"

#include <math.h>
#include <time.h>

/* Calls move through the buffers slot by slot, so that small sizes do not time a warm cache. */
struct run {
    struct bench *bench;
    const struct trial *trial;
    bool in_place;
    size_t stride, slots, next_slot;
    size_t width, in_count; /* bytes in an element; elements in this rank's input */
    int out_shares;
    char *in, *out; /* of slot 0 */
};

static struct run plan_run(struct bench *bench, const struct trial *trial, enum placement placement)
{
    struct run run = {
        .bench = bench,
        .trial = trial,
        .in_place = placement == IN_PLACE,
        .stride = slot_bytes(trial_bytes(trial)),
        .width = formats[trial->type].bytes,
        .in_count = side_count(trial, trial->collective->input),
        .out_shares = side_shares(trial, trial->collective->output),
        .in = bench->in.memory,
        .out = bench->out.memory,
    };
    const struct options *options = bench->options;
    size_t calls = ((size_t)options->warmups + (size_t)options->iterations) * (size_t)options->aggregated;

    run.slots = calls < bench->capacity / run.stride ? calls : bench->capacity / run.stride;
    if (run.in_place) {
        /* The smaller buffer is this rank's slice of the larger. */
        size_t own_slice = trial->offsets[trial->rank] * run.width;
        enum extent input = trial->collective->input.extent, output = trial->collective->output.extent;
        run.in = bench->out.memory + (input < output ? own_slice : 0);
        run.out = bench->out.memory + (output < input ? own_slice : 0);
    }
    return run;
}

static xylem_status call_next(struct run *run, xylem_request **request)
{
    size_t offset = run->next_slot * run->stride;

    if (++run->next_slot == run->slots)
        run->next_slot = 0;
    return run->trial->collective->call(run->trial, run->in + offset, run->out + offset, request);
}

static bool run_aggregated_calls(struct run *run)
{
    struct bench *bench = run->bench;
    bool ok = true;
    size_t room = (size_t)bench->options->aggregated * REQUESTS_PER_CALL;

    for (size_t i = 0; ok && i < room; i += REQUESTS_PER_CALL)
        ok = succeeded(bench, call_next(run, &bench->requests[i]));
    for (size_t i = 0; i < room; i++) {
        if (!bench->requests[i])
            continue;
        xylem_status status = xylem_wait(bench->requests[i]); /* also after a failure, to free the request */
        bench->requests[i] = NULL;
        ok = ok && succeeded(bench, status);
    }
    return ok;
}

static bool iterate(struct run *run, int iterations)
{
    bool blocking = run->bench->options->aggregated == 1;

    for (int i = 0; i < iterations; i++) {
        if (!(blocking ? succeeded(run->bench, call_next(run, NULL)) : run_aggregated_calls(run)))
            return false;
    }
    return true;
}

static struct dataset dataset_of(const struct trial *trial, uint64_t iteration)
{
    return (struct dataset){trial->type, trial->op, trial->ranks, iteration};
}

uint64_t now_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool time_calls(struct run *run, struct sample *sample, struct measurement *result)
{
    struct bench *bench = run->bench;
    struct dataset data = dataset_of(run->trial, bench->datasets++);
    xylem_stats before = {.size = sizeof before}, after = {.size = sizeof after};

    data_fill(&data, (struct origin){bench->rank, 0}, run->in_place ? bench->out.memory : bench->in.memory,
              run->slots * run->stride / formats[data.type].bytes);
    if (!iterate(run, bench->options->warmups) || !succeeded(bench, xylem_barrier(bench->comm, NULL)) ||
        !succeeded(bench, xylem_comm_stats(bench->comm, &before)))
        return false;

    uint64_t start = now_nanoseconds();
    bool ok = iterate(run, bench->options->iterations);
    sample->nanoseconds = now_nanoseconds() - start;

    if (!ok || !succeeded(bench, xylem_comm_stats(bench->comm, &after)))
        return false;
    sample->bytes_sent = after.bytes_sent - before.bytes_sent;
    sample->bytes_copied = after.bytes_copied - before.bytes_copied;
    snprintf(result->algorithm, NAME_BYTES, "%s",
             after.algorithm && *after.algorithm ? after.algorithm : "none");
    snprintf(result->transports, NAME_BYTES, "%s",
             after.transports && *after.transports ? after.transports : "none");
    return true;
}

static void prepare_slot(const struct run *run, size_t slot)
{
    const struct trial *trial = run->trial;
    struct dataset data = dataset_of(trial, run->bench->datasets + slot);
    size_t offset = slot * run->stride;

    for (int share = 0; share < run->out_shares; share++) {
        struct span span = side_share(trial, trial->collective->output, share);
        data_poison(&data, trial->collective->expect(trial, share),
                    run->out + offset + span.offset * run->width, span.count);
    }
    data_fill(&data, (struct origin){trial->rank, 0}, run->in + offset, run->in_count);
}

/* A changed input counts as wrong too, unless an output shares its memory. */
static uint64_t count_wrong_in_slot(const struct run *run, size_t slot)
{
    const struct trial *trial = run->trial;
    struct dataset data = dataset_of(trial, run->bench->datasets + slot);
    size_t offset = slot * run->stride;
    uint64_t wrong = 0;

    for (int share = 0; share < run->out_shares; share++) {
        struct span span = side_share(trial, trial->collective->output, share);
        wrong += data_count_wrong(&data, trial->collective->expect(trial, share),
                                  run->out + offset + span.offset * run->width, span.count);
    }
    if (!run->in_place || run->out_shares == 0)
        wrong += data_count_wrong(&data, (struct origin){trial->rank, 0}, run->in + offset, run->in_count);
    return wrong;
}

static bool check_calls(struct run *run, struct sample *sample)
{
    size_t calls = (size_t)run->bench->options->aggregated;

    for (int i = 0; i < run->bench->options->checks; i++) {
        for (size_t slot = 0; slot < calls; slot++)
            prepare_slot(run, slot);
        run->next_slot = 0;
        if (!iterate(run, 1))
            return false;
        for (size_t slot = 0; slot < calls; slot++)
            sample->wrong += count_wrong_in_slot(run, slot);
        run->bench->datasets += calls;
    }
    run->bench->wrong_here += sample->wrong;
    return true;
}

static double average_nanoseconds(const struct bench *bench, const struct sample *samples)
{
    double first = (double)samples[0].nanoseconds;
    double averages[AVERAGE_KINDS] = {[AVERAGE_RANK_0] = first, [AVERAGE_MIN] = first};

    for (int rank = 0; rank < bench->ranks; rank++) {
        double time = (double)samples[rank].nanoseconds;
        averages[AVERAGE_MEAN] += time / bench->ranks;
        averages[AVERAGE_MIN] = fmin(averages[AVERAGE_MIN], time);
        averages[AVERAGE_MAX] = fmax(averages[AVERAGE_MAX], time);
    }
    return averages[bench->options->average];
}

static void summarize(const struct bench *bench, const struct trial *trial, struct measurement *result)
{
    result->calls = (double)bench->options->iterations * bench->options->aggregated;
    double nanoseconds = average_nanoseconds(bench, result->samples) / result->calls;

    result->microseconds = nanoseconds / 1000;
    result->algbw = nanoseconds > 0 ? (double)trial_bytes(trial) / nanoseconds : 0;
    result->busbw = result->algbw * trial->collective->bus_factor(trial->ranks);
    for (const struct sample *sample = result->samples; sample < result->samples + bench->ranks; sample++) {
        result->most_sent = fmax(result->most_sent, (double)sample->bytes_sent / result->calls);
        result->most_copied = fmax(result->most_copied, (double)sample->bytes_copied / result->calls);
        result->wrong += sample->wrong;
    }
}

bool measure(struct bench *bench, const struct trial *trial, enum placement placement,
             struct measurement *result)
{
    struct run run = plan_run(bench, trial, placement);
    struct sample mine = {0};

    *result = (struct measurement){.samples = result->samples};
    if (run.in_place && trial->collective->never_in_place)
        return true;
    result->taken = true;
    result->checked = bench->options->checks > 0 && trial->collective->expect;
    if (!time_calls(&run, &mine, result) || !check_calls(&run, &mine) ||
        !bench_gather(bench, &mine, result->samples, sizeof mine))
        return false;
    summarize(bench, trial, result);
    return true;
}
