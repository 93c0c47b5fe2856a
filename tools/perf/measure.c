/* The warm-up, timed and checked iterations of one trial. */
#include "measure.h"
#include "gpu.h"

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
    const struct buffer *inputs, *outputs; /* one buffer, in place */
    size_t start;                          /* of slot 0 in each buffer */
    size_t in, out;                        /* where its input and its output start */
    bool one_at_a_time;
    uint64_t starting_nanoseconds;
};

/* Calls that are made to block keep the CPU for all their time. */
static bool times_starts(const struct options *options)
{
    return options->cpu_time && options->blocking == BLOCKING_NONE;
}

static struct run plan_run(struct bench *bench, const struct trial *trial, enum placement placement)
{
    const struct options *options = bench->options;
    size_t misalignment = (size_t)options->unalign * formats[trial->type].bytes;
    struct run run = {
        .bench = bench,
        .trial = trial,
        .in_place = placement == IN_PLACE && !trial->collective->never_in_place,
        .stride = slot_bytes(trial_bytes(trial)),
        .width = formats[trial->type].bytes,
        .in_count = input_count(trial),
        .out_shares = output_shares(trial),
        .outputs = &bench->out,
        .start = misalignment,
        .in = misalignment,
        .out = misalignment,
        .one_at_a_time = options->blocking == BLOCKING_BARRIER || options->blocking == BLOCKING_WAIT ||
                         (options->aggregated == 1 && !times_starts(options)),
    };
    size_t calls = ((size_t)options->warmups + (size_t)options->iterations) * (size_t)options->aggregated;

    run.slots = calls < bench->capacity / run.stride ? calls : bench->capacity / run.stride;
    run.inputs = run.in_place ? &bench->out : &bench->in;
    if (run.in_place) {
        /* The smaller buffer is this rank's slice of the larger. */
        size_t own_slice = trial->offsets[trial->rank] * run.width;
        enum extent input = trial->collective->input.extent, output = trial->collective->output.extent;
        run.in = run.start + (input < output ? own_slice : 0);
        run.out = run.start + (output < input ? own_slice : 0);
    }
    return run;
}

static xylem_status call_next(struct run *run, xylem_request **request)
{
    size_t offset = run->next_slot * run->stride;

    if (++run->next_slot == run->slots)
        run->next_slot = 0;
    return run->trial->collective->call(run->trial, run->inputs->memory + run->in + offset,
                                        run->outputs->memory + run->out + offset, request);
}

static bool run_aggregated_calls(struct run *run)
{
    struct bench *bench = run->bench;
    bool ok = true;
    size_t room = (size_t)bench->options->aggregated * REQUESTS_PER_CALL;
    uint64_t start = times_starts(bench->options) ? now_nanoseconds() : 0;

    for (size_t i = 0; ok && i < room; i += REQUESTS_PER_CALL)
        ok = succeeded(bench, call_next(run, &bench->requests[i]));
    if (times_starts(bench->options))
        run->starting_nanoseconds += now_nanoseconds() - start;
    for (size_t i = 0; i < room; i++) {
        if (!bench->requests[i])
            continue;
        xylem_status status = xylem_wait(bench->requests[i]); /* also after a failure, to free the request */
        bench->requests[i] = NULL;
        ok = ok && succeeded(bench, status);
    }
    return ok;
}

static bool barrier(const struct bench *bench)
{
    return succeeded(bench, xylem_barrier(bench->comm, NULL));
}

static bool run_blocking_calls(struct run *run)
{
    const struct options *options = run->bench->options;

    for (int i = 0; i < options->aggregated; i++) {
        if (!succeeded(run->bench, call_next(run, NULL)) ||
            (options->blocking == BLOCKING_BARRIER && !barrier(run->bench)))
            return false;
    }
    return true;
}

/* A failed call releases its stream too, so only the communicator can tell. */
static bool wait_for_stream(const struct run *run)
{
    return gpu_synchronize(run->bench) && succeeded(run->bench, xylem_comm_status(run->trial->comm));
}

static bool run_on_stream(struct run *run, int iterations)
{
    const struct options *options = run->bench->options;
    bool blocks = options->blocking == BLOCKING_BARRIER || options->blocking == BLOCKING_WAIT;
    uint64_t start = now_nanoseconds();

    for (size_t left = (size_t)iterations * (size_t)options->aggregated; left > 0; left--) {
        if (!succeeded(run->bench, call_next(run, NULL)) || (blocks && !wait_for_stream(run)) ||
            (options->blocking == BLOCKING_BARRIER && !barrier(run->bench)))
            return false;
    }
    run->starting_nanoseconds += now_nanoseconds() - start;
    return blocks || wait_for_stream(run);
}

static bool iterate(struct run *run, int iterations)
{
    if (run->trial->on_stream)
        return run_on_stream(run, iterations);
    for (int i = 0; i < iterations; i++) {
        if (!(run->one_at_a_time ? run_blocking_calls(run) : run_aggregated_calls(run)))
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

/* The clock is read between iterations only if a flag needs it, since that takes as long as a small call. */
static bool time_iterations(struct run *run, struct sample *sample, uint64_t *laps)
{
    const struct options *options = run->bench->options;
    bool pauses = options->blocking == BLOCKING_UNTIMED_BARRIER;
    int at_once = laps || pauses ? 1 : options->iterations;
    uint64_t start = now_nanoseconds();

    run->starting_nanoseconds = 0;
    for (int done = 0; done < options->iterations; done += at_once) {
        if (!iterate(run, at_once))
            return false;
        uint64_t end = now_nanoseconds();
        sample->nanoseconds += end - start;
        if (laps)
            laps[done] = end - start;
        if (pauses && !barrier(run->bench))
            return false;
        start = pauses ? now_nanoseconds() : end;
    }
    sample->cpu_nanoseconds = times_starts(options) ? run->starting_nanoseconds : sample->nanoseconds;
    return true;
}

/* nccl-tests makes one untimed call even with -w 0, so its first line never includes the connecting. */
static bool warm_up(struct run *run)
{
    const struct options *options = run->bench->options;
    return iterate(run, options->program && options->warmups == 0 ? 1 : options->warmups);
}

/* A send may outlast its stream's work, and is counted once its peer has it. The barrier is left out where it
 * would itself be counted. */
static bool finish_sends(const struct run *run)
{
    const struct entrant *entrant = run->bench->entrants;
    return !run->trial->on_stream || entrant->group == entrant->comm || barrier(run->bench);
}

static bool time_calls(struct run *run, struct sample *sample, struct measurement *result)
{
    struct bench *bench = run->bench;
    struct dataset data = dataset_of(run->trial, bench->datasets++);
    xylem_stats before = {.size = sizeof before}, after = {.size = sizeof after};
    size_t bytes = run->slots * run->stride;

    data_fill(&data, (struct origin){run->trial->rank, 0}, run->inputs->on_host + run->start,
              bytes / run->width);
    if (!buffer_upload(bench, run->inputs, run->start + bytes) || !warm_up(run) || !barrier(bench) ||
        !succeeded(bench, xylem_comm_stats(run->trial->comm, &before)) ||
        !time_iterations(run, sample, result->laps.own) || !finish_sends(run) ||
        !succeeded(bench, xylem_comm_stats(run->trial->comm, &after)))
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
        struct span span = output_share(trial, share);
        data_poison(&data, trial->collective->expect(trial, share),
                    run->outputs->on_host + run->out + offset + span.offset * run->width, span.count);
    }
    data_fill(&data, (struct origin){trial->rank, 0}, run->inputs->on_host + run->in + offset, run->in_count);
}

/* A changed input counts as wrong too, unless an output shares its memory. */
static uint64_t count_wrong_in_slot(const struct run *run, size_t slot)
{
    const struct trial *trial = run->trial;
    struct dataset data = dataset_of(trial, run->bench->datasets + slot);
    size_t offset = slot * run->stride;
    uint64_t wrong = 0;

    for (int share = 0; share < run->out_shares; share++) {
        struct span span = output_share(trial, share);
        wrong += data_count_wrong(&data, trial->collective->expect(trial, share),
                                  run->outputs->on_host + run->out + offset + span.offset * run->width,
                                  span.count);
    }
    if (!run->in_place || run->out_shares == 0)
        wrong += data_count_wrong(&data, (struct origin){trial->rank, 0},
                                  run->inputs->on_host + run->in + offset, run->in_count);
    return wrong;
}

static bool carry_checked_slots(const struct run *run, __typeof__(buffer_upload) *carry)
{
    size_t bytes = run->start + (size_t)run->bench->options->aggregated * run->stride;

    return carry(run->bench, run->outputs, bytes) && (run->in_place || carry(run->bench, run->inputs, bytes));
}

static bool check_calls(struct run *run, struct sample *sample)
{
    size_t calls = (size_t)run->bench->options->aggregated;

    for (int i = 0; i < run->bench->options->checks; i++) {
        for (size_t slot = 0; slot < calls; slot++)
            prepare_slot(run, slot);
        run->next_slot = 0;
        if (!carry_checked_slots(run, buffer_upload) || !iterate(run, 1) ||
            !carry_checked_slots(run, buffer_download))
            return false;
        for (size_t slot = 0; slot < calls; slot++)
            sample->wrong += count_wrong_in_slot(run, slot);
        run->bench->datasets += calls;
    }
    run->bench->wrong_here += sample->wrong;
    return true;
}

static double whole_time(const struct sample *sample)
{
    return (double)sample->nanoseconds;
}

static double cpu_time(const struct sample *sample)
{
    return (double)sample->cpu_nanoseconds;
}

static double average_nanoseconds(const struct bench *bench, const struct sample *samples,
                                  double (*time_of)(const struct sample *))
{
    double first = time_of(&samples[0]);
    double averages[AVERAGE_KINDS] = {[AVERAGE_RANK_0] = first, [AVERAGE_MIN] = first};

    for (int rank = 0; rank < bench->ranks; rank++) {
        double time = time_of(&samples[rank]);
        averages[AVERAGE_MEAN] += time / bench->ranks;
        averages[AVERAGE_MIN] = fmin(averages[AVERAGE_MIN], time);
        averages[AVERAGE_MAX] = fmax(averages[AVERAGE_MAX], time);
    }
    return averages[bench->options->average];
}

static void summarize(const struct bench *bench, const struct trial *trial, struct measurement *result)
{
    result->calls = (double)bench->options->iterations * bench->options->aggregated;
    double nanoseconds = average_nanoseconds(bench, result->samples, whole_time) / result->calls;
    size_t omitted = trial->collective->omits_own_share ? trial->count * formats[trial->type].bytes : 0;

    result->microseconds = nanoseconds / 1000;
    result->cpu_microseconds = average_nanoseconds(bench, result->samples, cpu_time) / result->calls / 1000;
    result->algbw = nanoseconds > 0 ? (double)(trial_bytes(trial) - omitted) / nanoseconds : 0;
    result->busbw = result->algbw * trial->collective->bus_factor(trial->ranks);
    for (const struct sample *sample = result->samples; sample < result->samples + bench->ranks; sample++) {
        result->most_sent = fmax(result->most_sent, (double)sample->bytes_sent / result->calls);
        result->most_copied = fmax(result->most_copied, (double)sample->bytes_copied / result->calls);
        result->wrong += sample->wrong;
    }
}

static bool take_measurement(struct bench *bench, const struct trial *trial, enum placement placement,
                             struct measurement *result)
{
    struct run run = plan_run(bench, trial, placement);
    struct sample mine = {0};

    *result = (struct measurement){.samples = result->samples, .laps = result->laps};
    /* Harnesses of nccl-tests read numbers in both halves of a line, so there two buffers are timed again. */
    if (placement == IN_PLACE && trial->collective->never_in_place && !bench->options->program)
        return true;
    result->taken = true;
    result->checked = bench->options->checks > 0 && trial->collective->expect;
    if (!time_calls(&run, &mine, result) || !check_calls(&run, &mine) ||
        !bench_gather(bench, &mine, result->samples, sizeof mine) || !laps_gather(bench, &result->laps))
        return false;
    summarize(bench, trial, result);
    return true;
}

bool measure(struct bench *bench, const struct trial *trial, enum placement placement,
             struct measurement *result)
{
    if (bench->options->memory != MEMORY_CUDA)
        return take_measurement(bench, trial, placement, result);

    xylem_view how = {sizeof how, XYLEM_MEMORY_CUDA, bench->stream};
    struct trial queued = *trial;
    queued.on_stream = true;
    if (!succeeded(bench, xylem_comm_view(trial->comm, &how, &queued.comm)))
        return false;
    bool measured = take_measurement(bench, &queued, placement, result);
    return succeeded(bench, xylem_comm_destroy(queued.comm)) && measured;
}

double shown_microseconds(const struct options *options, const struct measurement *result)
{
    return options->cpu_time ? result->cpu_microseconds : result->microseconds;
}
