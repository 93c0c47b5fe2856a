/* Gives the same made-up times to the survey at start-up and to `xylem-perf links`, and compares verdicts. */
#include "survey.h"
#include "tuning/grades.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

enum {
    SEEDS = 2000,
    MOST_HOSTS = 24,
    MOST_LAGGARDS = 4, /* fewer than the partners that a host of a large rack meets at start-up */
    BYTES = 1 << 20
};

struct network {
    unsigned seed;
    int hosts;
    double ordinary;           /* seconds for BYTES */
    double factor[MOST_HOSTS]; /* how many times as long each host's link takes */
    double seconds[MOST_HOSTS][MOST_HOSTS];
};

static double draw(struct network *network, double least, double most)
{
    return least + (most - least) * rand_r(&network->seed) / ((double)RAND_MAX + 1);
}

/* A transfer takes the time of its slower end, and noise lengthens it by up to the share `noise`. */
static void draw_network(struct network *network, int laggards, double noise)
{
    network->ordinary = draw(network, 0.004, 0.04);
    for (int host = 0; host < network->hosts; host++)
        network->factor[host] = 1;
    for (int i = 0; i < laggards; i++)
        network->factor[(int)draw(network, 0, network->hosts)] = draw(network, 1.4, 2.1);
    for (int a = 0; a < network->hosts; a++)
        for (int b = 0; b < a; b++)
            network->seconds[a][b] = network->seconds[b][a] = network->ordinary *
                                                              fmax(network->factor[a], network->factor[b]) *
                                                              draw(network, 1, 1 + noise);
}

struct verdicts {
    bool by_command[MOST_HOSTS], at_start_up[MOST_HOSTS], doubtful[MOST_HOSTS];
};

static void ask_command(const struct network *network, struct verdicts *verdicts)
{
    static struct host hosts[MOST_HOSTS];
    static struct link links[MOST_HOSTS * MOST_HOSTS];
    struct survey survey = {.host_count = network->hosts, .hosts = hosts, .links = links};

    for (int from = 0; from < network->hosts; from++)
        for (int to = 0; to < network->hosts; to++)
            if (from != to)
                survey_link(&survey, from, to)->bandwidth = BYTES / network->seconds[from][to];
    cr_assert(survey_judge(&survey));
    for (int host = 0; host < network->hosts; host++)
        verdicts->by_command[host] = hosts[host].sends_slowly && hosts[host].receives_slowly;
}

static void ask_start_up(const struct network *network, struct verdicts *verdicts)
{
    struct times times[MOST_HOSTS] = {0};
    double spare[MOST_HOSTS];

    for (int round = 0; round < MOST_ROUNDS; round++)
        for (int host = 0; host < network->hosts; host++) {
            int partner = grade_partner(host, network->hosts, round);
            if (partner != host)
                times_add(&times[host], network->seconds[host][partner]);
        }
    struct standard standard = grade_standard(times, network->hosts, spare);
    for (int host = 0; host < network->hosts; host++) {
        verdicts->at_start_up[host] = grade_slowness(times[host].seconds[0], standard) > 1;
        verdicts->doubtful[host] = grade_is_doubtful(times[host].seconds[0], standard);
    }
}

static struct verdicts ask_both(const struct network *network)
{
    struct verdicts verdicts = {0};

    ask_command(network, &verdicts);
    ask_start_up(network, &verdicts);
    return verdicts;
}

Test(verdicts, both_surveys_name_the_same_hosts_from_just_sound_to_half_the_rate)
{
    int slow = 0, nearly_slow = 0;

    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct network network = {seed, .hosts = 3 + (int)(seed % (MOST_HOSTS - 2))};
        draw_network(&network, (int)fmin(ceil(network.hosts / 6.0), MOST_LAGGARDS), 0);
        struct verdicts verdicts = ask_both(&network);
        for (int host = 0; host < network.hosts; host++) {
            double factor = network.factor[host];
            cr_assert_eq(verdicts.by_command[host], verdicts.at_start_up[host],
                         "seed %u: host %d takes %g times as long", seed, host, factor);
            cr_assert_eq(verdicts.by_command[host], factor >= 1.75, "seed %u: host %d", seed, host);
            slow += verdicts.by_command[host];
            nearly_slow += !verdicts.by_command[host] && factor > 1.5;
        }
    }
    cr_assert(slow > SEEDS / 2 && nearly_slow > SEEDS / 2);
}

/* With so few hosts every two meet at start-up, so both surveys see every time. */
Test(verdicts, the_guards_at_start_up_only_turn_a_slow_host_into_a_doubtful_one)
{
    int withheld = 0;

    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct network network = {seed, .hosts = 3 + (int)(seed % (MOST_ROUNDS - 2))};
        draw_network(&network, network.hosts / 2, draw(&network, 0, 1));
        struct verdicts verdicts = ask_both(&network);
        for (int host = 0; host < network.hosts; host++) {
            cr_assert_eq(verdicts.by_command[host], verdicts.at_start_up[host] || verdicts.doubtful[host],
                         "seed %u: host %d", seed, host);
            withheld += verdicts.by_command[host] && !verdicts.at_start_up[host];
        }
    }
    cr_assert_gt(withheld, 0);
}
