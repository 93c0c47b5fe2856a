/* Runs the real start-up of thousands of ranks over a simulated network, and counts what it costs.
 *
 * Each rank ends with a table of all, so memory grows as the square of the job: 4,096 ranks take 3.4 GB.
 * START_UP_RANKS sets the largest job. */
#include "hosts.h"

#include "control/group.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    USUAL_RANKS = 1024,
    TARGET_RANKS = 100000,
    TARGET_BYTES = 100000000,
    TARGET_CONNECTIONS = 100,
    HOSTS_IN_A_RACK = 16,
    STACK_BYTES = 256 * 1024
};

struct rank {
    struct process process;
    pthread_t thread;
    int rank, size;
    struct error_text trouble;
};

struct cost {
    uint64_t most_bytes;
    int most_connections;
};

/* Neighbouring ranks are on different hosts, as with a launcher that deals them out in turn. */
static int host_of(int rank, int size)
{
    return rank % (size / RANKS_ON_A_HOST);
}

static struct phrase location_of(int host)
{
    return phrase("hall/rack%d", host / HOSTS_IN_A_RACK);
}

static xylem_status check_table(const struct job *job)
{
    int size = job->settings.size, own_host = host_of(job->settings.rank, size);
    /* Each rank checks its own share of the table. */
    for (int rank = job->settings.rank % 17; rank < size; rank += 17) {
        const struct member *member = &job->members[rank];
        int host = host_of(rank, size);
        union address last = host_address(host, 8);
        if (strcmp(member->host->name, phrase("node%06d", host).text) != 0 ||
            strcmp(member->location, location_of(host).text) != 0 || member->port != control_port(rank) ||
            !addresses_share_host(&member->host->addresses[8], &last) || job->host_of_member[rank] != host ||
            job->route_of_member[rank] != (host != own_host))
            return fail(XYLEM_ERR_MISMATCH, "its record of rank %d is wrong", rank);
    }
    return XYLEM_OK;
}

static xylem_status start_up(const struct rank *self)
{
    struct settings settings;
    struct job *job;
    TRY(settings_resolve(NULL, &settings));
    settings.rank = self->rank;
    settings.size = self->size;
    settings.timeout = INFINITY;
    settings.transport.count = 0;
    settings.root = (struct host_port){"10.0.0.1", 29400};
    text_copy(settings.token, sizeof settings.token, "simulated");
    text_copy(settings.location, sizeof settings.location, location_of(host_of(self->rank, self->size)).text);
    TRY(job_create(&settings, &job));
    xylem_status status = check_table(job);
    job_release(job);
    return status;
}

static void *run_rank(void *argument)
{
    struct rank *self = argument;
    network_enter(&self->process);
    if (start_up(self) != XYLEM_OK)
        self->trouble = error_copy();
    return NULL;
}

static struct cost simulate(int size)
{
    pthread_attr_t attributes;
    struct rank *ranks = calloc((size_t)size, sizeof *ranks);
    cr_assert(ranks && pthread_attr_init(&attributes) == 0 &&
              pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0);
    /* Rank 0 comes last, so that all the others call it at once. */
    for (struct rank *rank = ranks + size; rank-- > ranks;) {
        int number = (int)(rank - ranks);
        *rank = (struct rank){{host_address(host_of(number, size), 0), .wake = PTHREAD_COND_INITIALIZER},
                              .rank = number,
                              .size = size};
        if (pthread_create(&rank->thread, &attributes, run_rank, rank) != 0)
            cr_assert_fail("no thread for rank %d", number);
    }
    struct cost cost = {0};
    for (const struct rank *rank = ranks; rank < ranks + size; rank++) {
        pthread_join(rank->thread, NULL);
        if (rank->trouble.text[0])
            cr_assert_fail("rank %d of %d: %s", rank->rank, size, rank->trouble.text);
        cost.most_bytes =
            rank->process.bytes_sent > cost.most_bytes ? rank->process.bytes_sent : cost.most_bytes;
        if (rank->process.most_connections > cost.most_connections)
            cost.most_connections = rank->process.most_connections;
    }
    (void)fprintf(stderr, "# %d ranks: at most %" PRIu64 " bytes sent and %d connections held\n", size,
                  cost.most_bytes, cost.most_connections);
    pthread_attr_destroy(&attributes);
    free(ranks);
    return cost;
}

Test(start_up, costs_each_process_bytes_in_proportion_to_the_job_and_few_connections)
{
    const char *wanted = getenv("START_UP_RANKS");
    int size = wanted ? (int)strtol(wanted, NULL, 10) / 128 * 128 : USUAL_RANKS;
    cr_assert(size >= 256 && size <= 8192, "START_UP_RANKS must be from 256 to 8192");
    struct cost small = simulate(size / 16), medium = simulate(size / 4), large = simulate(size);
    cr_expect_leq(medium.most_bytes, 5 * small.most_bytes);
    cr_expect_leq(large.most_bytes, 5 * medium.most_bytes);
    cr_expect_leq(large.most_bytes * TARGET_RANKS / (uint64_t)size, TARGET_BYTES);
    cr_expect_leq(large.most_connections, TARGET_CONNECTIONS);
}

Test(start_up, a_member_of_the_largest_job_has_few_neighbours)
{
    for (int size = TARGET_RANKS; size <= MAX_RANKS; size += MAX_RANKS - TARGET_RANKS) {
        int neighbours = 0;
        for (int other = 0; other < size; other++)
            neighbours += are_neighbours(size / 3, other, size);
        cr_expect(neighbours > 0 && 2 * (neighbours + MOST_OFFSPRING) <= TARGET_CONNECTIONS,
                  "%d ranks have %d", size, neighbours);
    }
}
