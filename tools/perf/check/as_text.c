/* Prints the check's tables, findings and verdict. Long lists are cut short, and the JSON has them whole. */
#include "check.h"
#include "util/numbers.h"

#include <math.h>
#include <string.h>

enum {
    MOST_ROWS = 32,
    MOST_OF_A_SUBJECT = 4
};

static const double microseconds_per_mebibyte = 0x1p20 * MICROSECONDS_PER_SECOND;

/* Text from a host or a user must not steer the terminal. */
PRINTF_LIKE(1) static void say(const char *format, ...)
{
    char raw[2 * FINDING_BYTES] = "", line[sizeof raw];
    va_list arguments;

    va_start(arguments, format);
    text_append_list(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_copy_printable(line, sizeof line, raw);
    puts(line);
}

static void print_results(const struct check *check)
{
    printf("\nCollectives on %d rank%s\n", check->bench.ranks, check->bench.ranks == 1 ? "" : "s");
    say("  %-10s %6s %6s  %s", "memory", "cases", "wrong", "largest");
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        size_t cases = 0, wrong = 0, largest = 0;
        for (const struct result *each = check->results; each < check->results + check->result_count;
             each++) {
            if ((int)each->memory != kind)
                continue;
            cases++;
            wrong += each->wrong > 0;
            largest = larger(largest, each->bytes);
        }
        if (kind != MEMORY_CUDA || cases > 0)
            say("  %-10s %6zu %6zu  %s", memory_names[kind][0], cases, wrong, phrase_bytes(largest).text);
    }
}

static void print_link(const struct check *check, const struct device_record *device)
{
    bool works = device->state == LINK_WORKS;
    const char *lack = device->state == LINK_DEAD ? "dead" : "-";

    say("  %-16s %-14s %13s %13s %10s %10s  %s", host_of(check, device->rank), device->name,
        works ? phrase_rate(device->bandwidth).text : lack, phrase_rate(device->claimed_bandwidth).text,
        works ? phrase_seconds(device->latency).text : lack, phrase_seconds(device->claimed_latency).text,
        device->state == LINK_UNTRIED
            ? "-"
            : phrase("%s %s", host_of(check, device->peer), device->peer_device).text);
}

static struct phrase cost_text(struct registration cost)
{
    if (isnan(cost.seconds))
        return phrase("refused");
    return phrase("%.1f + %.1f/MiB", cost.seconds * MICROSECONDS_PER_SECOND,
                  cost.seconds_per_byte * microseconds_per_mebibyte);
}

static void print_registration(const struct check *check, const struct device_record *device)
{
    const struct host_record *host = check->hosts;

    while (host->rank != device->rank && host + 1 < check->hosts + check->host_count)
        host++;
    say("  %-16s %-14s %22s %22s %10.1f/MiB", host->name, device->name,
        cost_text(device->registration[0]).text, cost_text(device->registration[1]).text,
        host->copy_seconds_per_byte * microseconds_per_mebibyte);
}

static void print_rows(const struct check *check,
                       void (*print)(const struct check *, const struct device_record *))
{
    for (size_t i = 0; i < check->device_count && i < MOST_ROWS; i++)
        print(check, &check->devices[i]);
    if (check->device_count > MOST_ROWS)
        say("  and %zu more, which -J saves", check->device_count - MOST_ROWS);
}

static void print_devices(const struct check *check)
{
    puts("\nLinks");
    say("  %-16s %-14s %13s %13s %10s %10s  %s", "host", "device", "sends", "claims", "latency", "claims",
        "to");
    print_rows(check, print_link);
    puts("\nRegistration, in microseconds");
    say("  %-16s %-14s %22s %22s %14s", "host", "device", memory_names[timed_memories[0]][0],
        memory_names[timed_memories[1]][0], "a copy");
    print_rows(check, print_registration);
}

static bool are_alike(const struct finding *a, const struct finding *b)
{
    return a->severity == b->severity && strcmp(a->subject, b->subject) == 0 &&
           strcmp(a->remedy, b->remedy) == 0;
}

static bool is_first_of_its_kind(const struct check *check, const struct finding *finding)
{
    const struct finding *first = check->findings;

    while (!are_alike(first, finding))
        first++;
    return first == finding;
}

static void print_alike(const struct check *check, const struct finding *first)
{
    size_t count = 0;

    putchar('\n');
    for (const struct finding *each = first; each < check->findings + check->finding_count; each++) {
        if (are_alike(each, first) && count++ < MOST_OF_A_SUBJECT)
            say("%7s: rank %d (%s): %s", severity_names[each->severity], each->rank,
                host_of(check, each->rank), each->text);
    }
    if (count > MOST_OF_A_SUBJECT)
        say("         and %zu more of this kind, which -J saves", count - MOST_OF_A_SUBJECT);
    say(" remedy: %s", first->remedy);
}

void print_report(const struct check *check)
{
    if (check->rank == 0 && check->result_count > 0)
        print_results(check);
    if (check->rank == 0 && check->device_count > 0)
        print_devices(check);
    /* The gravest come last, next to the verdict. */
    for (int severity = 0; severity < SEVERITIES; severity++) {
        for (const struct finding *each = check->findings; each < check->findings + check->finding_count;
             each++) {
            if ((int)each->severity == severity && is_first_of_its_kind(check, each))
                print_alike(check, each);
        }
    }
    printf("\nVerdict: %s (xylem %s, %.0f s)\n",
           verdict_names[gravest(check->findings, check->finding_count)], xylem_version(),
           seconds_since(check->start));
}
