/* Finds a slice's spans in the caller's buffers. */
#include "algorithms/schedule.h"

#include "util/numbers.h"
#include "util/types.h"

/* Cuts fall on aligned units, unless parts are so small that they would come out uneven. */
static uint64_t cutting_unit(const struct schedule *s, uint64_t count, uint64_t parts)
{
    uint64_t aligned = CHUNK_ALIGNMENT / type_bytes(s->call->type);
    return count >= 8 * aligned * parts ? aligned : 1;
}

/* Where part `index` starts. The parts differ by at most one unit. */
static uint64_t cut(const struct schedule *s, uint64_t count, uint64_t index, uint64_t parts)
{
    if (index == 0)
        return 0;
    if (index >= parts || parts < 2)
        return count;
    uint64_t unit = cutting_unit(s, count, parts), units = divide_up(count, unit);
    return smaller((units / parts * index + smaller(units % parts, index)) * unit, count);
}

/* Only the two ends know a pairwise share's count, so it has its own number of slices. */
static uint64_t slices_for(const struct schedule *s, uint64_t count)
{
    return operations[s->call->operation].pairwise ? larger(divide_up(count, s->plan->chunk), 1)
                                                   : s->plan->slices;
}

static struct span slice_of(const struct schedule *s, enum buffer buffer, struct share share)
{
    uint64_t slices = slices_for(s, share.count);
    uint64_t start = cut(s, share.count, s->slice, slices), end = cut(s, share.count, s->slice + 1, slices);
    return (struct span){share.offset + start, (uint32_t)(end - start), buffer};
}

struct span message(const struct schedule *s, enum buffer buffer)
{
    return slice_of(s, buffer, (struct share){0, s->call->count});
}

struct share slices_of_share(const struct call *call, const struct plan *plan, uint64_t count, uint64_t first,
                             uint64_t end)
{
    const struct schedule s = {.call = call, .plan = plan};
    uint64_t slices = slices_for(&s, count), start = cut(&s, count, first, slices);
    return (struct share){start, cut(&s, count, end, slices) - start};
}

struct span share_of(const struct schedule *s, enum buffer buffer, int rank)
{
    return slice_of(s, buffer, call_share(s->call, buffer, rank));
}

struct span input_share(const struct schedule *s, int rank)
{
    return rank == NOBODY ? (struct span){.buffer = BUFFER_IN} : share_of(s, BUFFER_IN, rank);
}

struct span output_share(const struct schedule *s, int rank)
{
    return rank == NOBODY ? (struct span){.buffer = BUFFER_OUT} : share_of(s, BUFFER_OUT, rank);
}

struct span own_share(const struct schedule *s, enum buffer buffer)
{
    enum buffer divided = buffer == BUFFER_IN ? BUFFER_OUT : BUFFER_IN;
    return slice_of(s, buffer, (struct share){0, call_share(s->call, divided, s->layout->rank).count});
}

bool has_share(const struct schedule *s, enum buffer buffer, int rank)
{
    return s->slice < slices_for(s, call_share(s->call, buffer, rank).count);
}

uint32_t largest_slice(const struct schedule *s)
{
    /* A smaller share may be cut in other units, so it can exceed the largest share's slice by one. */
    return operations[s->call->operation].uneven && s->plan->slices > 1
               ? (uint32_t)(s->call->count / s->plan->slices +
                            2 * CHUNK_ALIGNMENT / type_bytes(s->call->type))
               : message(s, BUFFER_IN).count;
}

struct span part_of(const struct schedule *s, struct span whole, int index, int parts)
{
    uint64_t start = cut(s, whole.count, (uint64_t)index, (uint64_t)parts);
    uint64_t end = cut(s, whole.count, (uint64_t)index + 1, (uint64_t)parts);
    return within(whole, (uint32_t)start, (uint32_t)(end - start));
}
