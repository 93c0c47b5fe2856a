/* Prints the survey of links: a line for each host, every link while that fits a screen, and the verdict. */
#include "links.h"

#include <math.h>

enum {
    MOST_HOSTS_IN_MATRIX = 12,
    MOST_LINKS_LISTED = 20
};

struct table {
    FILE *to;
    const struct survey *survey;
    const struct identity *identities;
};

struct ends {
    int from, to;
};

/* A number written with at least three significant digits, and never with an exponent. */
struct figure {
    char text[24];
};

static struct figure figure(double value)
{
    struct figure shown;
    int decimals = 0;

    while (decimals < 5 && value * pow(10, decimals) < 99.95)
        decimals++;
    snprintf(shown.text, sizeof shown.text, "%.*f", decimals, value);
    return shown;
}

static struct figure gigabits(double bandwidth)
{
    return figure(bandwidth * GIGABITS_PER_BYTE);
}

static struct figure microseconds(double seconds)
{
    return figure(seconds * MICROSECONDS_PER_SECOND);
}

static const char *name_of(const struct table *table, int host)
{
    return table->identities[table->survey->hosts[host].rank].host;
}

static char mark(bool marked)
{
    return marked ? '*' : ' ';
}

static void print_hosts(const struct table *table)
{
    fprintf(table->to,
            "#\n# Each host's median link. * marks a host all of whose links are slow, or late.\n");
    fprintf(table->to, "#%5s %6s %9s  %9s  %9s  %6s  %s\n", "host", "rank", "sends", "receives", "latency",
            "marked", "name");
    fprintf(table->to, "#%12s %9s  %9s  %9s  %6s\n", "", "(Gbit/s)", "(Gbit/s)", "(us)", "links");
    for (int i = 0; i < table->survey->host_count; i++) {
        const struct host *host = &table->survey->hosts[i];
        fprintf(table->to, "%6d %6d %9s%c %9s%c %9s%c %6d  %s\n", i, host->rank, gigabits(host->sends).text,
                mark(host->sends_slowly), gigabits(host->receives).text, mark(host->receives_slowly),
                microseconds(host->latency).text, mark(host->late), host->marked_links, name_of(table, i));
    }
}

static void print_matrix(const struct table *table, const char *title, bool of_latency)
{
    const struct survey *survey = table->survey;

    fprintf(table->to, "#\n# %s\n#%5s", title, "");
    for (int to = 0; to < survey->host_count; to++)
        fprintf(table->to, " %7d ", to);
    for (int from = 0; from < survey->host_count; from++) {
        fprintf(table->to, "\n#%5d", from);
        for (int to = 0; to < survey->host_count; to++) {
            const struct link *link = survey_link(survey, from, to);
            struct figure shown = of_latency ? microseconds(link->latency) : gigabits(link->bandwidth);
            fprintf(table->to, " %7s%c", from == to ? "-" : shown.text,
                    mark(of_latency ? link_is_late(survey, from, to) : link_is_slow(survey, from, to)));
        }
    }
    fputc('\n', table->to);
}

static void print_host_verdict(const struct table *table, int index)
{
    const struct host *host = &table->survey->hosts[index];
    const char *direction = host->sends_slowly ? "from" : "to";

    if (host->sends_slowly || host->receives_slowly)
        fprintf(table->to,
                "# SLOW host %d (%s): every link %s it, at %s Gbit/s; check its adapter and cable\n", index,
                name_of(table, index),
                host->sends_slowly && host->receives_slowly ? "to and from" : direction,
                gigabits(fmin(host->sends, host->receives)).text);
    if (host->late)
        fprintf(table->to, "# LATE host %d (%s): every link of it, at %s us; check its load and transport\n",
                index, name_of(table, index), microseconds(host->latency).text);
}

/* Slow links come before late ones, which a busy host can cause. */
static bool is_worse(const struct survey *survey, struct ends a, struct ends b)
{
    const struct link *first = survey_link(survey, a.from, a.to), *second = survey_link(survey, b.from, b.to);
    bool slow = link_alone_is_slow(survey, a.from, a.to);

    if (slow != link_alone_is_slow(survey, b.from, b.to))
        return slow;
    return slow ? first->bandwidth < second->bandwidth : first->latency > second->latency;
}

/* Puts the worst links in `worst`, in order. Returns how many marked links no named host explains. */
static size_t find_worst(const struct survey *survey, struct ends worst[MOST_LINKS_LISTED + 1])
{
    size_t count = 0;

    for (struct ends ends = {0}; ends.from < survey->host_count; ends.from++) {
        for (ends.to = 0; ends.to < survey->host_count; ends.to++) {
            if (!link_alone_is_slow(survey, ends.from, ends.to) &&
                !link_alone_is_late(survey, ends.from, ends.to))
                continue;
            size_t place = count < MOST_LINKS_LISTED ? count : MOST_LINKS_LISTED;
            for (; place > 0 && is_worse(survey, ends, worst[place - 1]); place--)
                worst[place] = worst[place - 1];
            worst[place] = ends;
            count++;
        }
    }
    return count;
}

static void print_verdict(const struct table *table)
{
    const struct survey *survey = table->survey;
    struct ends worst[MOST_LINKS_LISTED + 1];
    size_t count = find_worst(survey, worst);

    fprintf(table->to, "#\n# A usual link carries %s Gbit/s, with a latency of %s us.%s\n",
            gigabits(survey->usual_bandwidth).text, microseconds(survey->usual_latency).text,
            survey_is_even(survey) ? " None is slow or late." : "");
    for (int host = 0; host < survey->host_count; host++)
        print_host_verdict(table, host);
    for (size_t i = 0; i < count && i < MOST_LINKS_LISTED; i++) {
        int from = worst[i].from, to = worst[i].to;
        const struct link *link = survey_link(survey, from, to);
        fprintf(table->to, "# %s link from host %d (%s) to host %d (%s): %s Gbit/s and %s us, by %.*s\n",
                link_alone_is_slow(survey, from, to) ? "SLOW" : "LATE", from, name_of(table, from), to,
                name_of(table, to), gigabits(link->bandwidth).text, microseconds(link->latency).text,
                TRANSPORT_NAME_BYTES, link->transport);
    }
    if (count > MOST_LINKS_LISTED)
        fprintf(table->to, "# and %zu more; -J lists every link\n", count - MOST_LINKS_LISTED);
}

void links_table(FILE *to, const struct survey *survey, const struct identity *identities)
{
    struct table table = {to, survey, identities};

    print_hosts(&table);
    if (survey->host_count <= MOST_HOSTS_IN_MATRIX) {
        print_matrix(&table, "Gbit/s from the row's host to the column's. * marks a slow link.", false);
        print_matrix(&table, "Latency in microseconds. * marks a late link.", true);
    }
    print_verdict(&table);
}
