/* Parses the flags of nccl-tests, and refuses a bad one with its remedy. */
#include "../common/abbreviation.h"
#include "nccl_programs.h"
#include "settle.h"
#include "values.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

enum {
    DEFAULT_STEP_BYTES = 1 << 20,
    WARMUPS = 5,
    NCCL_WARMUPS = 1,
    CTA_COUNT_FLAG = UCHAR_MAX + 1, /* -V in nccl-tests, and --version here */
    SECONDS_FLAG,
    FLAGS
};

names memory_names[MEMORY_KINDS] = {
    {"malloc", "0", "plain"},
    {"register", "1", "registered", "xylem_mem_register"},
    {"alloc", "2", "allocated", "xylem_mem_alloc"},
    {"cuda"},
};

names algorithm_choices[ALGORITHMS] = {
    {"auto"},
    {"naive"},
    {"ring"},
    {"tree"},
    {"double-tree"},
    {"recursive-doubling"},
    {"halving-doubling"},
    {"direct"},
    {"hierarchical"},
};

names average_names[AVERAGE_KINDS] = {{"rank0", "0"}, {"mean", "1", "avg"}, {"min", "2"}, {"max", "3"}};

static names blocking_names[BLOCKING_KINDS] = {
    {"none", "0"}, {"barrier", "1"}, {"wait", "2"}, {"untimed-barrier", "3"}};

#define SHORT_FLAGS ":b:e:i:f:n:w:c:m:N:d:o:r:a:R:T:J:A:z:u:C:S:M:I:K:g:t:p:G:y:x:D:hV"

static const struct option long_flags[] = {
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"stepbytes", required_argument, NULL, 'i'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"iters", required_argument, NULL, 'n'},
    {"warmup_iters", required_argument, NULL, 'w'},
    {"warmup-iters", required_argument, NULL, 'w'},
    {"check", required_argument, NULL, 'c'},
    {"agg_iters", required_argument, NULL, 'm'},
    {"agg-iters", required_argument, NULL, 'm'},
    {"run_cycles", required_argument, NULL, 'N'},
    {"run-cycles", required_argument, NULL, 'N'},
    {"datatype", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"average", required_argument, NULL, 'a'},
    {"local_register", required_argument, NULL, 'R'},
    {"local-register", required_argument, NULL, 'R'},
    {"timeout", required_argument, NULL, 'T'},
    {"output_file", required_argument, NULL, 'J'},
    {"output-file", required_argument, NULL, 'J'},
    {"algorithms", required_argument, NULL, 'A'},
    {"ngpus", required_argument, NULL, 'g'},
    {"nthreads", required_argument, NULL, 't'},
    {"blocking", required_argument, NULL, 'z'},
    {"unalign", required_argument, NULL, 'u'},
    {"report_cputime", required_argument, NULL, 'C'},
    {"report-cputime", required_argument, NULL, 'C'},
    {"report_timestamps", required_argument, NULL, 'S'},
    {"report-timestamps", required_argument, NULL, 'S'},
    {"memory", required_argument, NULL, 'M'},
    {"per_iter_timing", required_argument, NULL, 'I'},
    {"per-iter-timing", required_argument, NULL, 'I'},
    {"per_iter_skip", required_argument, NULL, 'K'},
    {"per-iter-skip", required_argument, NULL, 'K'},
    {"parallel_init", required_argument, NULL, 'p'},
    {"parallel-init", required_argument, NULL, 'p'},
    {"cudagraph", required_argument, NULL, 'G'},
    {"stream_null", required_argument, NULL, 'y'},
    {"stream-null", required_argument, NULL, 'y'},
    {"cta_policy", required_argument, NULL, 'x'},
    {"cta-policy", required_argument, NULL, 'x'},
    {"device_implementation", required_argument, NULL, 'D'},
    {"device-implementation", required_argument, NULL, 'D'},
    {"device_cta_count", required_argument, NULL, CTA_COUNT_FLAG},
    {"device-cta-count", required_argument, NULL, CTA_COUNT_FLAG},
    {"seconds", required_argument, NULL, SECONDS_FLAG},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {NULL, 0, NULL, 0},
};

static struct argument argument_of(const struct options *options, int flag, const char *text)
{
    const struct option *option = long_flags;

    while (option->val != flag)
        option++;
    return (struct argument){flag, option->name, text, options->program != NULL};
}

static bool parse_types(struct argument argument, struct options *options)
{
    if (strcmp(argument.text, "f8e4m3") == 0 || strcmp(argument.text, "f8e5m2") == 0)
        return refuse_name(argument, "another type, since xylem has no 8-bit floats:", type_names,
                           TYPE_COUNT);
    return parse_set(argument, type_names, TYPE_COUNT, options->program ? NCCL_TYPES : (1U << TYPE_COUNT) - 1,
                     &options->types);
}

/* mulsum is refused later, and only if the collective reduces. */
static bool parse_ops(struct argument argument, struct options *options)
{
    options->ops = 0;
    return strcmp(argument.text, "mulsum") == 0 ||
           parse_set(argument, op_names, OP_COUNT, options->program ? NCCL_OPS : (1U << OP_COUNT) - 1,
                     &options->ops);
}

/* These flags of nccl-tests ask for GPUs and threads, so only a value that asks for neither is taken. */
static bool parse_gpu_argument(struct argument argument)
{
    int unused;

    switch (argument.flag) {
    case 'g':
        return parse_only(argument, 1,
                          "a process is one rank, with at most one GPU; for more, use `xylem-run -n N`");
    case 't':
        return parse_only(argument, 1,
                          "a process is one rank, with one thread; for more, use `xylem-run -n N`");
    case 'G':
        return parse_only(argument, 0, "xylem has no CUDA graphs");
    case 'y':
        return parse_only(argument, 0, "there are no CUDA streams but the one that -R cuda makes");
    case 'D':
        return parse_only(argument, 0, "xylem has no GPU kernels");
    case 'x':
        return strcmp(argument.text, "-1") == 0 ||
               parse_only(argument, 0, "xylem has no GPU thread blocks (CTAs)");
    default: /* The count of CTAs matters only to the kernels of -D. */
        return parse_count(argument, 0, &unused);
    }
}

static bool parse_argument(struct argument argument, struct options *options)
{
    int choice;

    switch (argument.flag) {
    case 'b':
        return parse_size(argument, &options->min_bytes);
    case 'e':
        return parse_size(argument, &options->max_bytes);
    case 'i':
        return parse_size(argument, &options->step_bytes);
    case 'f':
        return parse_count(argument, 0, &options->step_factor);
    case 'n':
        return parse_count(argument, 1, &options->iterations);
    case 'w':
        return parse_count(argument, 0, &options->warmups);
    case 'c':
        return parse_count(argument, 0, &options->checks);
    case 'm':
        return parse_count(argument, 1, &options->aggregated);
    case 'N':
        return parse_count(argument, 0, &options->cycles);
    case 'd':
        return parse_types(argument, options);
    case 'o':
        return parse_ops(argument, options);
    case 'A':
        return parse_set(argument, algorithm_choices, ALGORITHMS, (1U << ALGORITHMS) - 1,
                         &options->algorithms);
    case 'r':
        options->root = ALL_RANKS;
        return strcasecmp(argument.text, "all") == 0 || parse_count(argument, ALL_RANKS, &options->root);
    case 'a':
        choice = parse_choice(argument, average_names, AVERAGE_KINDS);
        options->average = (enum average)choice;
        return choice >= 0;
    case 'R':
        choice = parse_choice(argument, memory_names, MEMORY_KINDS);
        options->memory = (enum memory_kind)choice;
        return choice >= 0;
    case 'T':
        options->timeout = argument.text;
        return true;
    case 'J':
        options->json_path = argument.text;
        return true;
    case 'z':
        choice = parse_choice(argument, blocking_names, BLOCKING_KINDS);
        options->blocking = (enum blocking)choice;
        return choice >= 0;
    case 'u':
        return parse_count(argument, 0, &options->unalign);
    case 'C':
        return parse_switch(argument, &options->cpu_time);
    case 'S':
        return parse_switch(argument, &options->timestamps);
    case 'M':
        return parse_switch(argument, &options->memory_usage);
    case 'I':
        return parse_switch(argument, &options->laps);
    case 'K':
        return parse_count(argument, 0, &options->skipped_laps);
    case SECONDS_FLAG:
        return parse_count(argument, 1, &options->seconds);
    case 'p':
        return parse_switch(argument, &options->parallel_init);
    default:
        return parse_gpu_argument(argument);
    }
}

static bool refuse_flag(int outcome, const char *word)
{
    if (outcome == ':')
        return complain("%s needs a value; see --help", word);
    if (optopt && !strchr(SHORT_FLAGS, optopt))
        return complain("unknown option '-%c'; see --help", optopt);
    return complain("unknown option '%s'; see --help", word);
}

static struct options defaults(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const struct program *program = find_program(name);

    return (struct options){
        .program = program,
        .called_as = name,
        .step_bytes = DEFAULT_STEP_BYTES,
        .step_factor = 1,
        .iterations = 20,
        .warmups = program ? NCCL_WARMUPS : WARMUPS,
        .checks = 1,
        .aggregated = 1,
        .cycles = 1,
        .types = 1U << XYLEM_FLOAT32,
        .ops = 1U << XYLEM_SUM,
        .average = AVERAGE_MEAN,
        .expected_busbw = NO_EXPECTED_BUSBW,
        .memory = program ? MEMORY_MALLOC : MEMORY_ALLOCATED,
    };
}

enum parse_outcome parse_options(int argc, char **argv, struct options *options)
{
    *options = defaults(argv[0]);
    const char *short_flags = options->program ? SHORT_FLAGS ":" : SHORT_FLAGS;
    bool given[FLAGS] = {false};

    for (int flag, found = -1; (flag = getopt_long(argc, argv, short_flags, long_flags, &found)) != -1;
         found = -1) {
        /* nccl-tests takes the start of a name, so its harnesses may give one. */
        const char *start = options->program ? NULL : abbreviation(argv, long_flags, found);
        if (start) {
            complain(ABBREVIATION_REFUSAL, start, long_flags[found].name);
            return PARSE_REFUSED;
        }
        if (flag == 'V' && options->program && found < 0)
            flag = CTA_COUNT_FLAG;
        if (flag == 'h') {
            print_usage(stdout);
            return PARSE_ANSWERED;
        }
        if (flag == 'V') {
            printf("xylem-perf %s\n", xylem_version());
            return PARSE_ANSWERED;
        }
        bool known = flag != ':' && flag != '?';
        if (!(known ? parse_argument(argument_of(options, flag, optarg), options)
                    : refuse_flag(flag, argv[optind - 1])))
            return PARSE_REFUSED;
        given[flag] = true;
    }
    options->words = argv;
    return settle_options(options, argv + optind, given) ? PARSE_RUN : PARSE_REFUSED;
}
