/* The help text and error messages. */
#include "options.h"

#include <stdarg.h>

enum {
    MESSAGE_BYTES = 2048,
    NAMES_PER_LINE = 8
};

static const char flags_and_examples[] =
    "It takes the flags of nccl-tests. Defaults are in brackets. In a name, - may stand for _.\n"
    "Sizes, such as 4096, 64K, 1.5M or 1GiB (K, M and G are powers of 1024):\n"
    "  -b, --minbytes SIZE        the first size (32M)\n"
    "  -e, --maxbytes SIZE        the last size (32M)\n"
    "  -i, --stepbytes SIZE       add this for the next size (1M)\n"
    "  -f, --stepfactor N         or multiply by this\n"
    "Calls:\n"
    "  -d, --datatype LIST        int8 ... uint64, half, bfloat16, float, double, or all (float)\n"
    "  -o, --op LIST              sum, prod, min, max, avg, band, bor, bxor, or all (sum)\n"
    "  -r, --root RANK            the root of a collective that has one, or all (0)\n"
    "  -R, --local_register KIND  buffers: 0 malloc, 1 register, 2 alloc, or cuda for GPU memory (alloc)\n"
    "  -u, --unalign N            start the buffers this many elements late (0)\n"
    "  -z, --blocking KIND        0 none, 1 barrier or 2 wait after each call, or 3 untimed-barrier\n"
    "                             after each iteration (none)\n"
    "  -T, --timeout TIME         give up after this long without progress: 30, 500ms, 10m\n"
    "Measurement:\n"
    "  -n, --iters N              timed iterations (20)\n"
    "  -w, --warmup_iters N       untimed iterations before them (5)\n"
    "  -c, --check N              checked iterations after them; 0 checks nothing (1)\n"
    "  -m, --agg_iters N          calls in flight in each iteration (1)\n"
    "  -N, --run_cycles N         repeat the whole run; 0 for ever (1)\n"
    "  -a, --average KIND         the time shown: 0 rank0, 1 mean, 2 min, 3 max (mean)\n"
    "  -A, --algorithms LIST      compare these side by side: auto, ring, tree ..., or all\n"
    "  -J, --output_file FILE     also write JSON, with every rank's figures\n"
    "More figures, each turned on by 1:\n"
    "  -C, --report_cputime 0|1   show the time that it takes to start a call\n"
    "  -I, --per_iter_timing 0|1  show how the iterations' times vary\n"
    "  -K, --per_iter_skip N      leave the first iterations out of that (0)\n"
    "  -S, --report_timestamps 0|1  end each line with the date and time\n"
    "  -M, --memory 0|1           show the memory that the library and the buffers take\n"
    "Taken with the values that ask for no second GPU or thread, and no kernel:\n"
    "  -g, --ngpus 1; -t, --nthreads 1; -p, --parallel_init 0|1\n"
    "  -G, --cudagraph 0; -y, --stream_null 0; -x, --cta_policy 0\n"
    "  -D, --device_implementation 0; --device_cta_count N\n"
    "Others:\n"
    "  -h, --help; -V, --version\n"
    "\n"
    "With -R cuda, a rank takes the GPU of its place on its host, modulo the number of GPUs. It queues\n"
    "the iterations on a stream, and waits once. check tries CUDA memory if every rank has a GPU.\n"
    "\n"
    "links takes -R (but not cuda), -T and -J, and these:\n"
    "  -e SIZE                    the largest transfer; on a slow link it stops at one of 50 ms (32M)\n"
    "  -n N                       transfers each way, of which the quickest counts (3)\n"
    "\n"
    "check takes -T (60, or XYLEM_TIMEOUT), -J for a report that holds no secret, and this:\n"
    "  --seconds N                the time to aim for; sizes are scaled to it (60)\n"
    "\n"
    "Through a link with the name of a program of nccl-tests, such as all_reduce_perf, it takes no\n"
    "COLLECTIVE, and has that program's table, JSON and defaults (-w 1, -R 0). There -V is\n"
    "short for --device_cta_count. The links are installed in libexec/xylem/nccl-tests.\n"
    "\n"
    "Examples:\n"
    "  xylem-run -n 2 -- xylem-perf allreduce -b 8 -e 128M -f 2\n"
    "  xylem-run -n 4 -- xylem-perf allreduce -b 1M -e 1M -d bf16,float -o all -J result.json\n"
    "  xylem-run -n 4 -- xylem-perf all_gather -b 1K -e 16M -f 4 --algorithms all\n"
    "  xylem-run -n 2 -- xylem-perf allreduce -b 1K -e 128M -f 2 -R cuda\n"
    "  XYLEM_TRANSPORT=verbs xylem-rig --hosts 2 -n 4 -- xylem-perf allreduce -b 8 -e 4M -f 8\n"
    "  mpirun --map-by node -n 16 xylem-perf links -J links.json\n"
    "  srun -N 4 xylem-perf check -J report.json\n"
    "\n"
    "Exit status: 0 if all went well, 1 for a wrong result or a failed call, 2 for bad usage,\n"
    "3 if links marked a link or check has warnings. A check that fails gives 1.\n";

void print_usage(FILE *to)
{
    fputs("Usage: xylem-perf COLLECTIVE [OPTION]...\n"
          "       xylem-perf links [OPTION]...\n"
          "       xylem-perf check [OPTION]...\n"
          "Times a collective and checks its results. links times the link between each pair of hosts and\n"
          "marks the slow ones. check tries every collective, kind of memory and device, and ends in a\n"
          "verdict with remedies. Start one copy for each rank.\n\n"
          "Collectives:",
          to);
    for (const struct collective *collective = collectives; collective->name; collective++)
        fprintf(to, "%s %s", collective - collectives == NAMES_PER_LINE ? "\n            " : "",
                collective->name);
    fprintf(to, "\n\n%s", flags_and_examples);
}

static char first[MESSAGE_BYTES];

const char *first_complaint(void)
{
    return first;
}

bool complain(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "xylem-perf: %s\n", message); /* in one write, so that ranks' lines do not mix */
    if (!first[0])
        snprintf(first, sizeof first, "%s", message);
    return false;
}
