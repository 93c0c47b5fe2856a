/* Divides a trial's message into the ranks' shares. */
#include "collectives.h"

bool has_root(const struct collective *collective)
{
    return collective->input.holders != EVERY_RANK || collective->output.holders != EVERY_RANK;
}

static bool is_divided(const struct collective *collective)
{
    return collective->input.extent == SHARE_PER_RANK || collective->output.extent == SHARE_PER_RANK;
}

/* The elements before a share. Uneven shares grow as 1 : 2 : ... : n, and start again after the last. */
static size_t elements_before(const struct trial *trial, int share)
{
    size_t ranks = (size_t)trial->ranks, place = (size_t)share % ranks;

    if (!trial->collective->uneven)
        return (size_t)share * trial->count;
    return ((size_t)share - place) * trial->count + trial->count * place * (place + 1) / (ranks + 1);
}

size_t trial_total_bytes(const struct trial *trial)
{
    size_t shares = is_divided(trial->collective) ? (size_t)trial->ranks : 1;
    return shares * trial->count * formats[trial->type].bytes;
}

static size_t count_between(const struct trial *trial, int from, int to)
{
    return traffic_between(trial->traffic, trial->ranks, trial_total_bytes(trial), from, to) /
           formats[trial->type].bytes;
}

static struct span share_by_traffic(const struct trial *trial, int holder, int share)
{
    struct span span = {0, count_between(trial, holder, share)};

    for (int earlier = 0; earlier < share; earlier++)
        span.offset += count_between(trial, holder, earlier);
    return span;
}

static void divide_by_traffic(struct trial *trial)
{
    size_t sent = 0, received = 0;

    if (trial->traffic->matrix)
        trial->count = 0;
    trial->peak_bytes = traffic_peak(trial->traffic, trial->ranks, trial_total_bytes(trial));
    for (int rank = 0; rank < trial->ranks; rank++) {
        trial->offsets[rank] = sent;
        trial->counts[rank] = count_between(trial, trial->rank, rank);
        sent += trial->counts[rank];
        trial->received_offsets[rank] = received;
        trial->received_counts[rank] = count_between(trial, rank, trial->rank);
        received += trial->received_counts[rank];
    }
}

/* In an all-to-all each rank starts one share further on. All then hold the same total, and two ranks trade
 * equal amounts, as a call in place needs. */
struct span trial_share(const struct trial *trial, int holder, int share)
{
    if (trial->collective->by_traffic)
        return share_by_traffic(trial, holder, share);

    int first = trial->collective->input.extent == trial->collective->output.extent ? holder : 0;
    size_t start = elements_before(trial, first + share);

    return (struct span){start - elements_before(trial, first),
                         elements_before(trial, first + share + 1) - start};
}

void trial_resize(struct trial *trial, size_t bytes)
{
    size_t width = formats[trial->type].bytes;

    if (is_divided(trial->collective)) {
        bytes /= (size_t)trial->ranks;
        bytes -= trial->collective->uneven ? 0 : bytes % SHARE_GRAIN;
    }
    trial->count = bytes / width;
    if (trial->collective->by_traffic) {
        divide_by_traffic(trial);
        return;
    }
    for (int rank = 0; rank < trial->ranks; rank++) {
        struct span share = trial_share(trial, trial->rank, rank);
        trial->counts[rank] = share.count;
        trial->offsets[rank] = share.offset;
    }
}

static int side_shares(const struct trial *trial, struct side side)
{
    if (side.holders == (trial->rank == trial->root ? ALL_BUT_ROOT : ROOT_ONLY))
        return 0;
    return side.extent == SHARE_PER_RANK ? trial->ranks : side.extent == OWN_SHARE;
}

static struct span side_share(const struct trial *trial, struct side side, int share)
{
    if (side.extent == OWN_SHARE)
        return (struct span){0, trial->counts[trial->rank]};
    return (struct span){trial->offsets[share], trial->counts[share]};
}

int output_shares(const struct trial *trial)
{
    return side_shares(trial, trial->collective->output);
}

struct span output_share(const struct trial *trial, int share)
{
    if (trial->collective->by_traffic)
        return (struct span){trial->received_offsets[share], trial->received_counts[share]};
    return side_share(trial, trial->collective->output, share);
}

size_t input_count(const struct trial *trial)
{
    struct side side = trial->collective->input;
    int shares = side_shares(trial, side);

    if (shares == 0)
        return 0;
    struct span last = side_share(trial, side, shares - 1);
    return last.offset + last.count;
}

size_t trial_bytes(const struct trial *trial)
{
    return trial->collective->by_traffic ? trial->peak_bytes : trial_total_bytes(trial);
}

const char *trial_type_name(const struct trial *trial)
{
    return trial->collective->input.extent != NO_SHARES ? type_names[trial->type][0] : "none";
}

const char *trial_op_name(const struct trial *trial)
{
    return trial->collective->reduces ? op_names[trial->op][0] : "none";
}
