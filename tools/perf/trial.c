/* Divides a trial's message into the ranks' shares. */
#include "collectives.h"

enum {
    EVEN_SHARE_GRAIN = 16 /* bytes; nccl-tests rounds shares down to this */
};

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

/* In an all-to-all each rank starts one share further on. All then hold the same total, and two ranks trade
 * equal amounts, as a call in place needs. */
struct span trial_share(const struct trial *trial, int holder, int share)
{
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
        bytes -= trial->collective->uneven ? 0 : bytes % EVEN_SHARE_GRAIN;
    }
    trial->count = bytes / width;
    for (int rank = 0; rank < trial->ranks; rank++) {
        struct span share = trial_share(trial, trial->rank, rank);
        trial->counts[rank] = share.count;
        trial->offsets[rank] = share.offset;
    }
}

int side_shares(const struct trial *trial, struct side side)
{
    if (side.holders == (trial->rank == trial->root ? ALL_BUT_ROOT : ROOT_ONLY))
        return 0;
    return side.extent == SHARE_PER_RANK ? trial->ranks : side.extent == OWN_SHARE;
}

struct span side_share(const struct trial *trial, struct side side, int share)
{
    if (side.extent == OWN_SHARE)
        return (struct span){0, trial->counts[trial->rank]};
    return (struct span){trial->offsets[share], trial->counts[share]};
}

size_t side_count(const struct trial *trial, struct side side)
{
    int shares = side_shares(trial, side);

    if (shares == 0)
        return 0;
    struct span last = side_share(trial, side, shares - 1);
    return last.offset + last.count;
}

size_t trial_bytes(const struct trial *trial)
{
    size_t shares = is_divided(trial->collective) ? (size_t)trial->ranks : 1;
    return shares * trial->count * formats[trial->type].bytes;
}

const char *trial_type_name(const struct trial *trial)
{
    return trial->collective->input.extent != NO_SHARES ? type_names[trial->type][0] : "none";
}

const char *trial_op_name(const struct trial *trial)
{
    return trial->collective->reduces ? op_names[trial->op][0] : "none";
}
