/* Writes the survey of links as one JSON object. */
#include "links.h"
#include "report.h"

#include <string.h>

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void put_hosts(FILE *to, const struct survey *survey, const struct identity *identities)
{
    fputs("\"hosts\": [", to);
    for (int i = 0; i < survey->host_count; i++) {
        const struct host *host = &survey->hosts[i];
        const char *name = identities[host->rank].host;
        fprintf(to, "%s\n  {\"rank\": %d, \"host\": ", i > 0 ? "," : "", host->rank);
        json_string(to, name, strnlen(name, HOST_BYTES));
        fprintf(to, ", \"sends_slowly\": %s, \"receives_slowly\": %s, \"late\": %s}",
                truth(host->sends_slowly), truth(host->receives_slowly), truth(host->late));
    }
    fputc(']', to);
}

static void put_link(FILE *to, const struct survey *survey, int sender, int receiver)
{
    const struct link *link = survey_link(survey, sender, receiver);

    fprintf(to, "\n  {\"from\": %d, \"to\": %d, \"transport\": ", sender, receiver);
    json_string(to, link->transport, strnlen(link->transport, sizeof link->transport));
    fprintf(to, ", \"gbit_per_s\": %.6g, \"latency_us\": %.6g, \"slow\": %s, \"late\": %s}",
            link->bandwidth * GIGABITS_PER_BYTE, link->latency * MICROSECONDS_PER_SECOND,
            truth(link_is_slow(survey, sender, receiver)), truth(link_is_late(survey, sender, receiver)));
}

void links_json(FILE *to, const struct survey *survey, const struct identity *identities)
{
    const char *separator = "";

    fprintf(to, "{\"version\": \"%s\", ", xylem_version());
    if (!survey) {
        fputs("\"error\": ", to);
        json_string(to, xylem_last_error(), strlen(xylem_last_error()));
        fputs("}\n", to);
        return;
    }
    fprintf(to, "\"usual_gbit_per_s\": %.6g, \"usual_latency_us\": %.6g,\n ",
            survey->usual_bandwidth * GIGABITS_PER_BYTE, survey->usual_latency * MICROSECONDS_PER_SECOND);
    put_hosts(to, survey, identities);
    fputs(",\n \"links\": [", to);
    for (int sender = 0; sender < survey->host_count; sender++) {
        for (int receiver = 0; receiver < survey->host_count; receiver++) {
            if (sender == receiver)
                continue;
            fputs(separator, to);
            put_link(to, survey, sender, receiver);
            separator = ",";
        }
    }
    fputs("]}\n", to);
}
