/* Lays a ring through the hosts of each domain, and cuts it where the first rank of one host and that of the
 * next could not swap a message. */
#include "control/proof.h"

#include "control/crossing.h"
#include "util/clock.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

enum {
    NOBODY = -1
};

/* By host. */
struct stop {
    int prover;         /* its first member that has a device, or NOBODY */
    int previous, next; /* provers */
    int32_t label;      /* the lowest prover that it has been shown to reach */
};

enum column {
    COLUMN_HEARD,
    COLUMN_DOUBTED,
    COLUMN_CAUSE,
    COLUMNS
};

struct findings {
    struct heard {
        uint8_t previous, next;
    } heard;
    uint64_t doubted[MAX_RAILS]; /* digests of the devices' names; 0 ends them */
    char cause[ERROR_TEXT_BYTES / 2];
};

struct ring {
    struct job *job;
    struct proof *proof;
    struct stop *stops;
    int *provers, count; /* in order */
    struct roster findings;
};

static struct stop *stop_of(const struct ring *ring, int member)
{
    return &ring->stops[ring->job->members[member].host - ring->job->hosts];
}

/* A member whose domain is not its host's stays out of the ring. */
static bool follows_its_host(const struct ring *ring, int member)
{
    int prover = stop_of(ring, member)->prover;
    return prover != NOBODY && ring->proof->domains[member] == ring->proof->domains[prover];
}

static void lay_ring(struct ring *ring)
{
    for (size_t i = 0; i < ring->job->host_count; i++)
        ring->stops[i].prover = NOBODY;
    for (int member = 0; member < ring->job->settings.size; member++) {
        int domain = ring->proof->domains[member];
        struct stop *stop = stop_of(ring, member);
        if (domain < 0 || domain > member || stop->prover != NOBODY)
            continue;
        *stop = (struct stop){member, member, member, member};
        ring->provers[ring->count++] = member;
        struct stop *first = stop_of(ring, domain);
        if (first->prover != domain || first == stop)
            continue;
        stop->previous = first->previous;
        stop->next = domain;
        stop_of(ring, first->previous)->next = member;
        first->previous = member;
    }
}

static uint64_t digest_of(const struct device *device)
{
    return hash_bytes(HASH_START, device->info.name, strlen(device->info.name)) | 1;
}

/* A neighbour that nothing reached says nothing of any one device. */
static void sum_up(const struct route *route, const struct crossing *crossings, size_t count,
                   struct findings *findings)
{
    struct rail_sets rails = {0};
    for (size_t i = 0; i < count; i++) {
        rails.tried |= crossings[i].was_heard ? crossings[i].rails.tried : 0;
        rails.working |= crossings[i].rails.working;
        if (!crossings[i].was_heard)
            text_copy(findings->cause, sizeof findings->cause, crossings[i].failure.text);
    }
    findings->heard = (struct heard){crossings[0].was_heard, crossings[count - 1].was_heard};
    for (uint32_t rail = 0, doubts = 0; rail < route->device_count; rail++)
        if ((rails.tried & ~rails.working) >> rail & 1)
            findings->doubted[doubts++] = digest_of(route->devices[rail]);
}

static xylem_status cross_to_neighbours(const struct ring *ring, size_t route, double deadline,
                                        struct findings *findings)
{
    struct job *job = ring->job;
    const struct stop *stop = stop_of(ring, job->settings.rank);
    if (stop->prover != job->settings.rank || stop->next == stop->prover)
        return XYLEM_OK;
    struct crossing crossings[] = {{.member = stop->previous}, {.member = stop->next}};
    size_t count = stop->previous == stop->next ? 1 : 2;
    struct charter charter = {GROUP_PROVING + route, .members = ring->provers, .size = ring->count};
    TRY(crossings_run(job, &charter, &job->routes[route], crossings, count, deadline));
    sum_up(&job->routes[route], crossings, count, findings);
    return XYLEM_OK;
}

static struct heard heard_by(const struct ring *ring, int prover)
{
    struct heard heard;
    roster_read_cell(&ring->findings, prover, COLUMN_HEARD, &heard, sizeof heard);
    return heard;
}

static bool reaches_previous(const struct ring *ring, int prover)
{
    return heard_by(ring, prover).previous && heard_by(ring, stop_of(ring, prover)->previous).next;
}

static void note_cut(const struct ring *ring, int prover)
{
    struct proof *proof = ring->proof;
    proof->from = stop_of(ring, prover)->previous;
    proof->to = prover;
    roster_read_cell(&ring->findings, heard_by(ring, proof->from).next ? proof->to : proof->from,
                     COLUMN_CAUSE, proof->cause, sizeof proof->cause);
    proof->cause[sizeof proof->cause - 1] = '\0';
}

static void cut_ring(const struct ring *ring)
{
    for (int i = 0; i < ring->count; i++) {
        struct stop *stop = stop_of(ring, ring->provers[i]);
        if (stop->previous < stop->prover && reaches_previous(ring, stop->prover))
            stop->label = stop_of(ring, stop->previous)->label;
    }
    /* The last arc of a ring joins the first where the ring closes. */
    for (int i = 0; i < ring->count; i++) {
        const struct stop *first = stop_of(ring, ring->provers[i]);
        if (first->previous <= first->prover || !reaches_previous(ring, first->prover))
            continue;
        int32_t last_arc = stop_of(ring, first->previous)->label;
        for (struct stop *stop = stop_of(ring, first->previous);
             last_arc != first->label && stop->label == last_arc; stop = stop_of(ring, stop->previous))
            stop->label = first->label;
    }
    for (int i = 0; i < ring->count && ring->proof->from == NOBODY; i++) {
        const struct stop *stop = stop_of(ring, ring->provers[i]);
        if (stop->previous < stop->prover && stop->label != stop_of(ring, stop->previous)->label)
            note_cut(ring, stop->prover);
    }
    /* Downwards, so that each prover's domain changes after those of its host's other members. */
    for (int member = ring->job->settings.size; member-- > 0;) {
        const struct stop *stop = stop_of(ring, member);
        if (follows_its_host(ring, member) && stop->next != stop->prover)
            ring->proof->domains[member] = stop->label;
    }
}

/* Devices that the user has named are tried for every peer, whatever the neighbours have shown. */
static void take_doubts(const struct ring *ring, struct route *route)
{
    int prover = stop_of(ring, ring->job->settings.rank)->prover;
    if (!route->device_count || prover == NOBODY || device_choice_is_listed(&route->devices[0]->choice))
        return;
    uint64_t doubted[MAX_RAILS];
    uint32_t rails = 0;
    roster_read_cell(&ring->findings, prover, COLUMN_DOUBTED, doubted, sizeof doubted);
    for (uint32_t rail = 0; rail < route->device_count; rail++)
        for (size_t i = 0; i < MAX_RAILS; i++)
            rails |= (uint32_t)(doubted[i] == digest_of(route->devices[rail])) << rail;
    if ((uint32_t)__builtin_popcount(rails) < route->device_count)
        route->doubted_devices = rails;
}

static xylem_status prove(struct ring *ring, struct rendezvous *rendezvous, size_t route)
{
    struct findings own = {.heard = {0}};
    double now = clock_awake();
    lay_ring(ring);
    TRY(cross_to_neighbours(ring, route, now + (rendezvous->deadline - now) / 2, &own));
    struct roster_row row = {.column_count = COLUMNS,
                             .values = {[COLUMN_HEARD] = {&own.heard, sizeof own.heard},
                                        [COLUMN_DOUBTED] = {own.doubted, sizeof own.doubted},
                                        [COLUMN_CAUSE] = {own.cause, sizeof own.cause}}};
    TRY(rendezvous_share(rendezvous, &row, &ring->findings));
    take_doubts(ring, &ring->job->routes[route]);
    cut_ring(ring);
    return XYLEM_OK;
}

xylem_status proof_run(struct job *job, struct rendezvous *rendezvous, size_t route, struct proof *proof)
{
    struct ring ring = {job, proof, calloc(job->host_count, sizeof *ring.stops),
                        .provers = calloc(job->host_count, sizeof *ring.provers)};
    proof->from = proof->to = NOBODY;
    xylem_status status =
        ring.stops && ring.provers ? prove(&ring, rendezvous, route) : fail_no_memory("the ring of hosts");
    roster_free(&ring.findings);
    free(ring.stops);
    free(ring.provers);
    return status;
}
