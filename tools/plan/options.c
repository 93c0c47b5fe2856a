/* Turns the command line into a call and a model of the machines. */
#include "../common/abbreviation.h"
#include "plan.h"

#include "channel/route.h"
#include "util/numbers.h"
#include "util/types.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum option_code {
    OPTION_HELP = 'h',
    OPTION_VERSION = 'V',
    OPTION_RANKS = 'n',
    OPTION_TYPE = 'd',
    OPTION_ROOT = 'r',
    OPTION_HOSTS = 256,
    OPTION_BYTES,
    OPTION_ALGORITHM,
    OPTION_REPRODUCIBLE,
    OPTION_LATENCY,
    OPTION_RATE,
    OPTION_BURST_RATE,
    OPTION_RACKS,
    OPTION_UPLINK,
    OPTION_SLOW,
    OPTION_OVERHEAD,
    OPTION_RANKS_PER_CORE,
    OPTION_DESCRIPTORS,
    OPTION_JSON,
    OPTION_STEPS,
    OPTION_DOT
};

static const struct option options[] = {{"help", no_argument, NULL, OPTION_HELP},
                                        {"version", no_argument, NULL, OPTION_VERSION},
                                        {"ranks", required_argument, NULL, OPTION_RANKS},
                                        {"hosts", required_argument, NULL, OPTION_HOSTS},
                                        {"bytes", required_argument, NULL, OPTION_BYTES},
                                        {"datatype", required_argument, NULL, OPTION_TYPE},
                                        {"root", required_argument, NULL, OPTION_ROOT},
                                        {"algorithm", required_argument, NULL, OPTION_ALGORITHM},
                                        {"reproducible", optional_argument, NULL, OPTION_REPRODUCIBLE},
                                        {"latency", required_argument, NULL, OPTION_LATENCY},
                                        {"rate", required_argument, NULL, OPTION_RATE},
                                        {"burst-rate", required_argument, NULL, OPTION_BURST_RATE},
                                        {"racks", required_argument, NULL, OPTION_RACKS},
                                        {"uplink", required_argument, NULL, OPTION_UPLINK},
                                        {"slow", required_argument, NULL, OPTION_SLOW},
                                        {"overhead", required_argument, NULL, OPTION_OVERHEAD},
                                        {"ranks-per-core", required_argument, NULL, OPTION_RANKS_PER_CORE},
                                        {"descriptors", required_argument, NULL, OPTION_DESCRIPTORS},
                                        {"json", no_argument, NULL, OPTION_JSON},
                                        {"steps", required_argument, NULL, OPTION_STEPS},
                                        {"dot", required_argument, NULL, OPTION_DOT},
                                        {0}};

enum {
    DEFAULT_RANKS = 8
};

static const double largest_size = 0x1p50, longest_delay = 3600, fastest_rate = 1e18;

static int read_integer(const char *option, const char *text, int least, int most)
{
    struct phrase digits = {""};
    for (const char *letter = text; *letter; letter++) {
        bool groups_thousands = (*letter == ',' || *letter == '_') && strspn(letter + 1, "0123456789") == 3;
        if (!groups_thousands)
            text_append(digits.text, sizeof digits.text, "%c", *letter);
    }
    long long value;
    if (!parse_integer(digits.text, &value) || value < least || value > most)
        refuse("%s takes a whole number from %d to %d, not '%s'", option, least, most, text);
    return (int)value;
}

/* Null names are not on offer. */
static int read_name(const char *what, const char *text, const char *const *names, int count)
{
    char known[ERROR_TEXT_BYTES] = "";
    for (int i = 0; i < count; i++) {
        if (!names[i])
            continue;
        if (names_match(text, names[i]))
            return i;
        text_append(known, sizeof known, "%s%s", *known ? ", " : "", names[i]);
    }
    refuse("'%s' is no %s; choose from %s", text, what, known);
}

static enum operation read_collective(const char *text)
{
    const char *names[OPERATION_SPLIT];
    for (int i = 0; i < OPERATION_SPLIT; i++)
        names[i] = operations[i].name;
    /* People write all-reduce, all_to_all and ReduceScatter. */
    for (int i = 0; i < OPERATION_SPLIT; i++) {
        const char *a = text, *b = names[i];
        for (; *a && *b && strncasecmp(a, b, 1) == 0; b += 1 + (b[1] == '_'))
            a += 1 + strspn(a + 1, "-_ ");
        if (!*a && !*b)
            return (enum operation)i;
    }
    return (enum operation)read_name("collective", text, names, OPERATION_SPLIT);
}

static xylem_type read_type(const char *text)
{
    static const struct {
        const char *name;
        xylem_type type;
    } aliases[] = {{"half", XYLEM_FLOAT16},  {"fp16", XYLEM_FLOAT16}, {"bf16", XYLEM_BFLOAT16},
                   {"float", XYLEM_FLOAT32}, {"fp32", XYLEM_FLOAT32}, {"double", XYLEM_FLOAT64},
                   {"fp64", XYLEM_FLOAT64}};
    for (size_t i = 0; i < LENGTH_OF(aliases); i++)
        if (names_match(text, aliases[i].name))
            return aliases[i].type;
    const char *names[TYPE_COUNT];
    for (int i = 0; i < TYPE_COUNT; i++)
        names[i] = type_name((xylem_type)i);
    return (xylem_type)read_name("type", text, names, TYPE_COUNT);
}

static enum algorithm read_shape(const char *text)
{
    const char *names[ALGORITHM_COUNT] = {0};
    for (int i = ALGORITHM_RING; i <= ALGORITHM_DOUBLE_TREE; i++)
        names[i] = algorithm_names[i];
    return (enum algorithm)read_name("shape that --dot draws", text, names, ALGORITHM_COUNT);
}

static double read_delay(const char *option, const char *text)
{
    double seconds;
    if (!parse_delay(text, &seconds) || seconds > longest_delay)
        refuse("%s takes a time with its unit, such as 5us or 0.2ms, up to an hour; not '%s'", option, text);
    return seconds;
}

static double read_rate(const char *option, const char *text)
{
    double rate;
    if (!parse_rate(text, &rate) || rate < 1 || rate > fastest_rate)
        refuse("%s takes a rate with its unit, such as 200Gbit or 25GB/s, not '%s'", option, text);
    return rate;
}

static void read_slow_host(struct question *question, const char *text)
{
    size_t length = strcspn(text, ":=");
    struct phrase host, rate;
    if (!text[length] || !parse_trim(phrase("%.*s", (int)length, text).text, host.text, sizeof host.text) ||
        !parse_trim(text + length + 1, rate.text, sizeof rate.text))
        refuse("--slow takes a host's number and its rate, such as 3:50Gbit, not '%s'", text);
    if (question->slow_count == MOST_SLOW_HOSTS)
        refuse("--slow may be given at most %d times", MOST_SLOW_HOSTS);
    question->slow[question->slow_count++] =
        (struct slow_host){read_integer("--slow, before its colon,", host.text, 0, MAX_RANKS - 1),
                           read_rate("--slow", rate.text)};
}

static void choose_output(struct question *question, enum output output)
{
    if (question->output != OUTPUT_TABLE && question->output != output)
        refuse("give only one of %s", "--json, --steps and --dot");
    question->output = output;
}

static void read_machine_option(struct model *model, int code, const char *text)
{
    char *end;
    switch (code) {
    case OPTION_LATENCY:
        model->network.latency = read_delay("--latency", text);
        break;
    case OPTION_OVERHEAD:
        model->network.overhead = read_delay("--overhead", text);
        break;
    case OPTION_RATE:
        model->network.bandwidth = read_rate("--rate", text);
        break;
    case OPTION_UPLINK:
        model->network.uplink_bandwidth = read_rate("--uplink", text);
        break;
    case OPTION_DESCRIPTORS:
        model->descriptor_limit =
            names_match(text, "unlimited") ? 0 : (uint64_t)read_integer("--descriptors", text, 1, INT_MAX);
        break;
    case OPTION_BURST_RATE:
        model->network.burst_bandwidth = read_rate("--burst-rate", text);
        break;
    default:
        model->crowding = strtod(text, &end);
        if (*end || !(model->crowding > 0 && model->crowding <= MAX_RANKS))
            refuse("--ranks-per-core takes a positive number, such as 4 or 1.5, not '%s'", text);
        model->crowding = fmax(model->crowding, 1);
    }
}

static void read_option(struct question *question, double *size, int code, const char *text)
{
    switch (code) {
    case OPTION_HELP:
        print_usage();
        exit(EXIT_SUCCESS);
    case OPTION_VERSION:
        printf("xylem-plan %s\n", xylem_version());
        exit(EXIT_SUCCESS);
    case OPTION_RANKS:
        question->ranks = read_integer("--ranks", text, 1, MAX_RANKS);
        break;
    case OPTION_HOSTS:
        question->hosts = read_integer("--hosts", text, 1, MAX_RANKS);
        break;
    case OPTION_RACKS:
        question->racks = read_integer("--racks", text, 1, MAX_RANKS);
        break;
    case OPTION_SLOW:
        read_slow_host(question, text);
        break;
    case OPTION_BYTES:
        if (!parse_size(text, size) || *size > largest_size)
            refuse("--bytes takes bytes, such as 4096, 64K or 4MiB, up to 1024TiB; not '%s'", text);
        break;
    case OPTION_TYPE:
        question->call.type = read_type(text);
        break;
    case OPTION_ROOT:
        question->call.root = read_integer("--root", text, 0, MAX_RANKS - 1);
        break;
    case OPTION_ALGORITHM:
        question->model.forced =
            (enum algorithm)read_name("algorithm", text, algorithm_names, ALGORITHM_COUNT);
        break;
    case OPTION_REPRODUCIBLE:
        if (!parse_switch(*text ? text : "1", &question->model.reproducible))
            refuse("--reproducible takes 0 or 1, or nothing, not '%s'", text);
        break;
    case OPTION_JSON:
        choose_output(question, OUTPUT_JSON);
        break;
    case OPTION_STEPS:
        choose_output(question, OUTPUT_STEPS);
        question->listed_rank = read_integer("--steps", text, 0, MAX_RANKS - 1);
        break;
    case OPTION_DOT:
        choose_output(question, OUTPUT_DOT);
        question->drawn = read_shape(text);
        break;
    default:
        read_machine_option(&question->model, code, text);
    }
}

static void check_rank(const char *option, int rank, int ranks)
{
    if (rank >= ranks)
        refuse("%s %d is not one of the %d ranks, which count from 0", option, rank, ranks);
}

static void complete_job(struct question *question, double size)
{
    if (!question->ranks)
        question->ranks = question->hosts ? question->hosts : DEFAULT_RANKS;
    if (!question->hosts)
        question->hosts = question->ranks;
    if (question->hosts > question->ranks)
        refuse("%d ranks cannot fill %d hosts; --ranks counts the whole job", question->ranks,
               question->hosts);
    struct call *call = &question->call;
    check_rank("--steps", question->listed_rank, question->ranks);
    check_rank("--root", call->root, question->ranks);
    if (call->root && !operations[call->operation].rooted)
        refuse("%s has no root; leave out --root", operations[call->operation].name);
    call->count = (uint64_t)ceil(size / (double)(type_bytes(call->type) * shares_in_buffer(question)));
    if (call->operation == OPERATION_BARRIER)
        *call = (struct call){OPERATION_BARRIER, XYLEM_UINT8, XYLEM_BOR, .count = 1, .in_place = true};
}

static void complete_layout(struct question *question)
{
    const struct link_cost *network = &question->model.network;
    if (question->racks > 1 && question->racks >= question->hosts)
        refuse("--racks %d needs more hosts than that, and there are %d", question->racks, question->hosts);
    if (question->racks == 1 && network->uplink_bandwidth > 0)
        refuse("--uplink needs --racks %d or more", 2);
    for (const struct slow_host *slow = question->slow; slow < question->slow + question->slow_count;
         slow++) {
        if (slow->host >= question->hosts)
            refuse("--slow %d is not one of the %d hosts, which count from 0", slow->host, question->hosts);
        if (slow->rate > network->bandwidth)
            refuse("--slow gives host %d more than --rate, which is that of the fastest hosts", slow->host);
    }
    question->layout = spread_over_hosts(question->ranks, question->hosts);
    spread_over_racks(&question->layout, question->racks, question->slow,
                      question->hosts > 1 ? question->slow_count : 0, network->bandwidth);
}

static void complete_model(struct question *question)
{
    struct model *model = &question->model;
    model->scale = scale_of(&question->layout);
    if (isnan(model->network.overhead))
        model->network.overhead = model->network.latency / 4;
    /* Only an adapter takes a message off the processor's hands. */
    struct route route = {.latency = model->network.latency,
                          .pins = model->network.overhead < model->network.latency,
                          .max_write = MIB};
    model->network.descriptors = !route.pins;
    route_size_slots(&route);
    model->eager_limit = route.eager_limit;
    model->slots = route.slots;
}

struct question read_question(int argc, char **argv)
{
    struct question question = {.racks = 1,
                                .call = {OPERATION_ALLREDUCE, XYLEM_FLOAT32, .op = XYLEM_SUM},
                                .model = {.local = shared_memory_cost,
                                          .network = {.latency = 5e-6, .overhead = NAN, .bandwidth = 25e9},
                                          .crowding = 1,
                                          .core_cache_bytes = MIB}};
    double size = 4 * MIB;
    for (int code, found = -1; (code = getopt_long(argc, argv, ":hVn:d:r:", options, &found)) != -1;
         found = -1) {
        const char *start = abbreviation(argv, options, found);
        if (start)
            refuse(ABBREVIATION_REFUSAL, start, options[found].name);
        if (code == ':')
            refuse("%s needs a value; see --help", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < OPTION_HOSTS && !strchr("hV", optopt))
            refuse("unknown option '-%c'; see --help", optopt);
        if (code == '?')
            refuse("unknown option '%s'; see --help", argv[optind - 1]);
        struct phrase value;
        if (!parse_trim(optarg ? optarg : "", value.text, sizeof value.text))
            refuse("the value '%.20s...' is too long", optarg);
        read_option(&question, &size, code, value.text);
    }
    if (optind < argc)
        question.call.operation = read_collective(argv[optind]);
    if (optind + 1 < argc)
        refuse("unexpected '%s'; give one collective, and the rest as options", argv[optind + 1]);
    complete_job(&question, size);
    complete_layout(&question);
    complete_model(&question);
    return question;
}
