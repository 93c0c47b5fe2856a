/* Reads variables, and takes tokens out of texts. */
#include "variables.h"

#include "util/numbers.h"
#include "util/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORTEST_SECRET = 4 /* a shorter one is in any text by chance, and the gaps would spell it */
};

const char *const reported_variables[] = {"XYLEM_RANK",          "XYLEM_SIZE",
                                          "XYLEM_ROOT",          "XYLEM_PORTS",
                                          "XYLEM_LOCATION",      "XYLEM_TRANSPORT",
                                          "XYLEM_ALGORITHM",     "XYLEM_DEVICES",
                                          "XYLEM_PROVIDER",      "XYLEM_QUEUE_PAIRS",
                                          "XYLEM_TRAFFIC_CLASS", "XYLEM_SERVICE_LEVEL",
                                          "XYLEM_PKEY",          "XYLEM_GID",
                                          "XYLEM_ACK_TIMEOUT",   "XYLEM_ADAPTIVE_ROUTING",
                                          "XYLEM_TIMEOUT",       "XYLEM_LINK_TIMEOUT",
                                          "XYLEM_REPRODUCIBLE",  "XYLEM_LOG",
                                          "XYLEM_TRACE",         NULL};

struct value variable(const char *name)
{
    static const char padding[] = " \t\r\n\"'";
    const char *text = getenv(name);
    struct value value;

    text_copy(value.text, sizeof value.text, text ? text + strspn(text, padding) : "");
    for (size_t end = strlen(value.text); end > 0 && strchr(padding, value.text[end - 1]); end--)
        value.text[end - 1] = '\0';
    return value;
}

static size_t secret_length_at(const char *text, const char *secret)
{
    size_t length = strlen(secret);
    return length >= SHORTEST_SECRET && strncmp(text, secret, length) == 0 ? length : 0;
}

void copy_without_secrets(char *to, size_t capacity, const char *text)
{
    struct value token = variable("XYLEM_TOKEN");
    /* Under srun, the job's and the step's numbers make the token. */
    struct phrase step = phrase("%.40s.%.40s", variable("SLURM_JOB_ID").text, variable("SLURM_STEP_ID").text);

    to[0] = '\0';
    while (*text) {
        size_t hidden = larger(secret_length_at(text, token.text), secret_length_at(text, step.text));
        if (hidden)
            text_append(to, capacity, "(hidden)");
        else
            text_append(to, capacity, "%c", *text);
        text += hidden ? hidden : 1;
    }
}

int rank_from_launcher(void)
{
    static const char *const innermost_first[] = {"XYLEM_RANK", "RANK",      "OMPI_COMM_WORLD_RANK",
                                                  "PMI_RANK",   "PMIX_RANK", "SLURM_PROCID"};

    for (size_t i = 0; i < LENGTH_OF(innermost_first); i++) {
        struct value value = variable(innermost_first[i]);
        long rank = strtol(value.text, NULL, 10);
        if (value.text[0] && rank >= 0 && rank <= INT_MAX)
            return (int)rank;
    }
    return 0;
}
