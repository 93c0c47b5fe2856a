/* The text of --help. */
#include "plan.h"

#include <stdio.h>

void print_usage(void)
{
    puts(
        "usage: xylem-plan [COLLECTIVE] [OPTION]...\n"
        "Shows what each algorithm would cost on a cluster, with no network.\n"
        "\n"
        "COLLECTIVE is allreduce (the default), barrier, reduce, reduce-scatter, broadcast, scatter,\n"
        "gather, allgather or alltoall. An uneven form, such as alltoallv, is planned with equal shares.\n"
        "\n"
        "The job:\n"
        "  -n, --ranks N           default: one a host, or 8\n"
        "      --hosts H           default: one a rank\n"
        "      --size BYTES        of the larger buffer, as in xylem-perf; K, M, G and T are powers of 1024\n"
        "                          (default 4MiB)\n"
        "      --type TYPE         default float32\n"
        "      --root RANK         default 0\n"
        "      --algorithm NAME    as the setting of that name (default auto)\n"
        "      --reproducible      as the setting of that name\n"
        "The machines:\n"
        "      --latency TIME      of a small message between hosts (default 5us)\n"
        "      --rate RATE         of a host's link, each way: 200Gbit (the default) is 25GB/s\n"
        "      --burst-rate RATE   of a short burst, where a rate limiter lets that pass faster\n"
        "      --overhead TIME     processor time for one message (default: a quarter of the latency,\n"
        "                          as with an RDMA adapter; for TCP, give the whole latency)\n"
        "      --ranks-per-core X  more than 1 where ranks share processors\n"
        "In place of the table:\n"
        "      --json              the same figures, in bytes and seconds\n"
        "      --steps RANK        that rank's steps for the first slice of the algorithm that would run\n"
        "      --dot ALGORITHM     the ring, tree or double-tree, for Graphviz\n"
        "\n"
        "Columns:\n"
        "  steps         the longest chain of messages in which each waits for the one before\n"
        "  busiest rank  the most that any rank sends, or receives\n"
        "  busiest link  the same for a host's link\n"
        "  link use      the share of the predicted time for which that link is busy\n"
        "Steps and bytes are counted from every rank's steps up to 1024 ranks, and come from closed\n"
        "forms beyond. The time is the prediction by which the library chooses.\n"
        "\n"
        "Examples:\n"
        "  xylem-plan --ranks 64 --hosts 8 --size 4MiB --latency 5us --rate 200Gbit\n"
        "  xylem-plan allgather --ranks 100000 --hosts 12500 --size 1GiB --json\n"
        "  xylem-plan --ranks 4 --size 16 --algorithm ring --steps 0\n"
        "  xylem-plan --ranks 12 --hosts 3 --dot double-tree | dot -Tsvg > trees.svg");
}
