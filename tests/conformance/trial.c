/* One checked collective: its buffers, its data and everything that must hold afterwards. */
#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Share s of a rank's input starts s times this far into its endless data, wherever it lies in the buffer. */
static const size_t share_stride = (size_t)1 << 32;

static const struct {
    const char *name;
    bool in_divided, out_divided, from_root, to_root, reduces;
} traits[COLLECTIVES] = {
    [ALLREDUCE] = {"allreduce", .reduces = true},
    [REDUCE] = {"reduce", .to_root = true, .reduces = true},
    [REDUCE_SCATTER] = {"reduce_scatter", .in_divided = true, .reduces = true},
    [BROADCAST] = {"broadcast", .from_root = true},
    [SCATTER] = {"scatter", .in_divided = true, .from_root = true},
    [GATHER] = {"gather", .out_divided = true, .to_root = true},
    [ALLGATHER] = {"allgather", .out_divided = true},
    [ALLTOALL] = {"alltoall", .in_divided = true, .out_divided = true},
    [REDUCE_SCATTERV] = {"reduce_scatterv", .in_divided = true, .reduces = true},
    [SCATTERV] = {"scatterv", .in_divided = true, .from_root = true},
    [GATHERV] = {"gatherv", .out_divided = true, .to_root = true},
    [ALLGATHERV] = {"allgatherv", .out_divided = true},
    [ALLTOALLV] = {"alltoallv", .in_divided = true, .out_divided = true},
};

struct shape plain_shape(size_t count)
{
    return (struct shape){.type = XYLEM_FLOAT32, .op = XYLEM_SUM, .count = count};
}

bool has_shares(enum collective collective)
{
    return traits[collective].in_divided || traits[collective].out_divided;
}

static bool is_uneven(const struct shape *shape)
{
    return shape->collective >= REDUCE_SCATTERV;
}

struct dataset fresh_dataset(xylem_comm *comm, xylem_type type, xylem_op op)
{
    return (struct dataset){.type = type, .op = op, .ranks = xylem_comm_size(comm), .seed = case_seed()};
}

uint64_t inexact_bits(xylem_type type, int rank, size_t index)
{
    uint64_t random = reference_random(type, rank, index);
    return reference_float_bits(type, ldexp((double)(int64_t)random, (int)(random % 16) - 72));
}

/* Only then can an uneven all-to-all be in place. */
static bool pairs_swap_equal_counts(const struct shape *shape)
{
    return shape->seed % 2;
}

static size_t count_between(const struct shape *shape, int from, int to)
{
    if (!is_uneven(shape))
        return shape->count;
    int source = traits[shape->collective].out_divided ? from : 0;
    int target = traits[shape->collective].in_divided ? to : 0;
    bool swap = pairs_swap_equal_counts(shape) && source > target;
    uint64_t random =
        reference_random(~shape->seed, swap ? target : source, (size_t)(swap ? source : target));
    const size_t choices[] = {0, shape->count, (random >> 8) % (shape->count + 1),
                              (random >> 8) % (shape->count / 16 + 1)};
    return choices[random % LENGTH_OF(choices)];
}

/* Half of the uneven calls get their shares in any order, with gaps, and each rank has its own. */
static void place_shares(const struct trial *trial, struct side *side, uint64_t seed)
{
    side->packed =
        !is_uneven(&trial->shape) || side->shares == 1 || reference_random(seed, trial->rank, 0) % 2;
    int order[MOST_RANKS] = {0};
    for (int i = 1; i < side->shares; i++) {
        int other =
            side->packed ? i : (int)(reference_random(seed, trial->rank, (size_t)i) % (uint64_t)(i + 1));
        order[i] = order[other];
        order[other] = i;
    }
    size_t end = 0;
    for (int i = 0; i < side->shares; i++) {
        end += side->packed ? 0 : reference_random(seed + 1, trial->rank, (size_t)i) % 4;
        side->offsets[order[i]] = end;
        end += side->counts[order[i]];
    }
}

static void lay_out(struct trial *trial)
{
    const struct shape *shape = &trial->shape;
    enum collective collective = shape->collective;
    int rank = trial->rank, ranks = trial->data.ranks;
    if (rank == shape->root || !traits[collective].from_root)
        trial->in.shares = traits[collective].in_divided ? ranks : 1;
    if (rank == shape->root || !traits[collective].to_root)
        trial->out.shares = traits[collective].out_divided ? ranks : 1;
    for (int peer = 0; peer < ranks; peer++) {
        trial->in.counts[peer] = count_between(shape, rank, peer);
        trial->out.counts[peer] = count_between(shape, peer, rank);
    }
    place_shares(trial, &trial->in, shape->seed);
    place_shares(trial, &trial->out, shape->in_place ? shape->seed : ~shape->seed);
}

static void allocate(struct side *side, xylem_type type, enum memory_kind kind, size_t offset)
{
    if (side->shares == 0)
        return;
    size_t end = 0;
    for (int i = 0; i < side->shares; i++)
        if (side->offsets[i] + side->counts[i] > end)
            end = side->offsets[i] + side->counts[i];
    side->buffer = buffer_create(kind, end * reference_bytes(type), offset);
    side->wanted = buffer_create(MEMORY_MALLOC, side->buffer.bytes, 0);
    side->data = side->buffer.data;
}

static unsigned char *share_at(const struct trial *trial, const struct side *side, int share)
{
    return side->data + side->offsets[share] * reference_bytes(trial->shape.type);
}

static void allocate_sides(struct trial *trial)
{
    const struct shape *shape = &trial->shape;
    bool in_is_larger = trial->in.shares >= trial->out.shares;
    struct side *larger = in_is_larger ? &trial->in : &trial->out;
    struct side *smaller = in_is_larger ? &trial->out : &trial->in;
    if (!shape->in_place || in_is_larger)
        allocate(&trial->in, shape->type, shape->in_kind, shape->in_offset);
    if (!shape->in_place || !in_is_larger)
        allocate(&trial->out, shape->type, shape->out_kind, shape->out_offset);
    if (shape->in_place && smaller->shares > 0)
        smaller->data =
            smaller->shares == larger->shares ? larger->data : share_at(trial, larger, trial->rank);
}

static void fill_input(struct trial *trial)
{
    struct side *in = &trial->in, *out = &trial->out;
    for (int share = 0; share < in->shares; share++)
        reference_input(&trial->data, trial->rank, (size_t)share * share_stride, in->counts[share],
                        share_at(trial, in, share));
    if (in->buffer.block)
        memcpy(in->wanted.data, in->buffer.data, in->buffer.bytes);
    if (out->buffer.block)
        memcpy(out->wanted.data, out->buffer.data, out->buffer.bytes);
}

static void predict_output(struct trial *trial)
{
    enum collective collective = trial->shape.collective;
    const struct side *out = &trial->out, *owner = out->buffer.block ? out : &trial->in;
    size_t first = traits[collective].in_divided ? (size_t)trial->rank * share_stride : 0;
    for (int share = 0; share < out->shares; share++) {
        unsigned char *wanted = owner->wanted.data + (share_at(trial, out, share) - owner->buffer.data);
        int source = traits[collective].from_root ? trial->shape.root : share;
        if (traits[collective].reduces)
            reference_reduction(&trial->data, first, out->counts[share], wanted);
        else
            reference_input(&trial->data, source, first, out->counts[share], wanted);
    }
}

static void describe(struct trial *trial)
{
    const struct shape *shape = &trial->shape;
    snprintf(trial->description, sizeof trial->description,
             "%s of %zu x %s %s, root %d, seed %#" PRIx64 ", rank %d of %d, %s %s+%zu to %s+%zu",
             traits[shape->collective].name, shape->count, reference_type_name(shape->type),
             reference_op_name(shape->op), shape->root, shape->seed, trial->rank, trial->data.ranks,
             shape->in_place ? "in place," : "from", memory_kind_name(shape->in_kind), shape->in_offset,
             memory_kind_name(shape->out_kind), shape->out_offset);
}

void trial_prepare(struct trial *trial, xylem_comm *comm, struct shape shape)
{
    cr_assert_leq(xylem_comm_size(comm), MOST_RANKS, "a trial takes at most %d ranks", MOST_RANKS);
    if (!shape.seed)
        shape.seed = case_seed();
    if (shape.collective == BROADCAST)
        shape.in_place = true;
    if (shape.collective == ALLTOALLV && !pairs_swap_equal_counts(&shape))
        shape.in_place = false;
    *trial = (struct trial){.shape = shape,
                            .data = {shape.type, shape.op, xylem_comm_size(comm), shape.seed},
                            .rank = xylem_comm_rank(comm)};
    lay_out(trial);
    allocate_sides(trial);
    fill_input(trial);
    predict_output(trial);
    describe(trial);
}

static xylem_status call_even(const struct shape *shape, xylem_comm *comm, const void *in, void *out,
                              xylem_request **request)
{
    switch (shape->collective) {
    case ALLREDUCE:
        return xylem_allreduce(comm, in, out, shape->count, shape->type, shape->op, request);
    case REDUCE:
        return xylem_reduce(comm, in, out, shape->count, shape->type, shape->op, shape->root, request);
    case REDUCE_SCATTER:
        return xylem_reduce_scatter(comm, in, out, shape->count, shape->type, shape->op, request);
    case BROADCAST:
        return xylem_broadcast(comm, out, shape->count, shape->type, shape->root, request);
    case SCATTER:
        return xylem_scatter(comm, in, out, shape->count, shape->type, shape->root, request);
    case GATHER:
        return xylem_gather(comm, in, out, shape->count, shape->type, shape->root, request);
    case ALLGATHER:
        return xylem_allgather(comm, in, out, shape->count, shape->type, request);
    default:
        return xylem_alltoall(comm, in, out, shape->count, shape->type, request);
    }
}

static xylem_status call_uneven(const struct shape *shape, xylem_comm *comm, const struct side *in,
                                const struct side *out, xylem_request **request)
{
    const size_t *in_counts = in->shares ? in->counts : NULL, *in_offsets = in->packed ? NULL : in->offsets;
    const size_t *out_counts = out->shares ? out->counts : NULL,
                 *out_offsets = out->packed ? NULL : out->offsets;
    switch (shape->collective) {
    case REDUCE_SCATTERV:
        return xylem_reduce_scatterv(comm, in->data, out->data, in_counts, in_offsets, shape->type, shape->op,
                                     request);
    case SCATTERV:
        return xylem_scatterv(comm, in->data, in_counts, in_offsets, out->data, out->counts[0], shape->type,
                              shape->root, request);
    case GATHERV:
        return xylem_gatherv(comm, in->data, in->counts[0], out->data, out_counts, out_offsets, shape->type,
                             shape->root, request);
    case ALLGATHERV:
        return xylem_allgatherv(comm, in->data, out->data, out_counts, out_offsets, shape->type, request);
    default:
        return xylem_alltoallv(comm, in->data, in_counts, in_offsets, out->data, out_counts, out_offsets,
                               shape->type, request);
    }
}

void trial_start(struct trial *trial, xylem_comm *comm, xylem_request **request)
{
    const struct shape *shape = &trial->shape;
    xylem_status status = is_uneven(shape) ? call_uneven(shape, comm, &trial->in, &trial->out, request)
                                           : call_even(shape, comm, trial->in.data, trial->out.data, request);
    cr_assert_eq(status, XYLEM_OK, "%s: %s", trial->description, xylem_last_error());
    /* The library has promised to copy these. */
    memset(trial->in.counts, UINT8_MAX, sizeof trial->in.counts);
    memset(trial->in.offsets, UINT8_MAX, sizeof trial->in.offsets);
    memset(trial->out.counts, UINT8_MAX, sizeof trial->out.counts);
    memset(trial->out.offsets, UINT8_MAX, sizeof trial->out.offsets);
    if (request)
        return;
    size_t used = strlen(trial->description);
    snprintf(trial->description + used, sizeof trial->description - used, ", by %s",
             stats_of(comm).algorithm);
}

void assert_same(xylem_type type, const void *got, const void *wanted, size_t count, const char *what,
                 const char *description)
{
    if (memcmp(got, wanted, count * reference_bytes(type)) == 0)
        return;
    size_t i = 0;
    while (reference_load(type, got, i) == reference_load(type, wanted, i))
        i++;
    cr_assert_fail("%s: element %zu of the %s is %#" PRIx64 ", not %#" PRIx64, description, i, what,
                   reference_load(type, got, i), reference_load(type, wanted, i));
}

void assert_reduced(const struct dataset *data, const void *out, size_t count, const char *description)
{
    struct buffer wanted = buffer_create(MEMORY_MALLOC, count * reference_bytes(data->type), 0);
    reference_reduction(data, 0, count, wanted.data);
    assert_same(data->type, out, wanted.data, count, "result", description);
    buffer_destroy(&wanted);
}

static void check_side(const struct trial *trial, const struct side *side, const char *what)
{
    if (!side->buffer.block)
        return;
    xylem_type type = trial->shape.type;
    assert_same(type, side->buffer.data, side->wanted.data, side->buffer.bytes / reference_bytes(type), what,
                trial->description);
    cr_assert(buffer_guards_intact(&side->buffer), "%s: wrote beside the %s", trial->description, what);
}

void trial_check(struct trial *trial)
{
    check_side(trial, &trial->out, "result");
    check_side(trial, &trial->in, trial->shape.in_place ? "buffer" : "input");
    trial_release(trial);
}

void trial_release(struct trial *trial)
{
    buffer_destroy(&trial->in.buffer);
    buffer_destroy(&trial->in.wanted);
    buffer_destroy(&trial->out.buffer);
    buffer_destroy(&trial->out.wanted);
}

void check_collective(xylem_comm *comm, struct shape shape)
{
    struct trial trial;
    trial_prepare(&trial, comm, shape);
    trial_start(&trial, comm, NULL);
    trial_check(&trial);
}
