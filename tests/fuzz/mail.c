/* Fuzzes a communicator's control mail, and what reaches its engine through the channel, with calls pending.
 * The linker swaps the mesh and the progress thread for the stand-ins here. */
#include "../faults/injection/injection.h"
#include "puppets.h"

#include "api/comm.h"
#include "control/post.h"
#include "control/suspects.h"
#include "engine/signature.h"
#include "engine/step.h"
#include "util/clock.h"
#include "util/log.h"

enum {
    CALLS = 4,
    LONGEST_CALL = 1024,
    LONGEST_BODY = 2047,
    MAIL_KINDS = MAIL_KINDS_END - MESH_FIRST_KIND + 1, /* and one that does not exist */
    TIMEOUT_SECONDS = 8
};

struct world {
    struct job job;
    struct member members[RANKS];
    uint8_t routes[RANKS], partings[RANKS];
    int hosts[RANKS];
    xylem_comm *comm;
    xylem_request *requests[CALLS];
    int32_t *buffers[CALLS];
    double now;
    bool joined;
    enum agreement_outcome outcome;
};

WRAP(bool, mesh_send,
     (struct mesh * mesh, int member, struct frame frame, const void *head, size_t head_bytes,
      const void *rest))
{
    require(!mesh && member >= 0 && member < RANKS && member != SELF && frame.bytes <= MESH_BODY_LIMIT);
    touch(head, head_bytes);
    touch(rest, frame.bytes - head_bytes);
    return true;
}

WRAP(void, mesh_spread, (struct mesh * mesh, int spared, struct frame frame, const void *body))
{
    require(!mesh && spared != SELF);
    touch(body, frame.bytes);
}

WRAP(void, mesh_give_up, (struct mesh * mesh, int member))
{
    require(!mesh && member >= 0 && member < RANKS && member != SELF);
}

WRAP(double, mesh_unanswered_since, (struct mesh * mesh, int member))
{
    return !mesh && member == 0 ? 0 : INFINITY;
}

WRAP(bool, mesh_is_contact, (struct mesh * mesh, int member))
{
    return !mesh && member != 0;
}

WRAP(xylem_status, progress_enrol, (struct engine * engine))
{
    (void)engine;
    return XYLEM_OK;
}

WRAP(void, progress_withdraw, (struct engine * engine))
{
    (void)engine;
}

WRAP(void, progress_summon, (struct engine * engine, bool urgent))
{
    (void)engine, (void)urgent;
}

static void begin(struct world *world)
{
    *world = (struct world){.hosts = {0, 1, 1, 3}, .now = clock_awake()};
    memcpy(world->routes, route_of_puppet, sizeof world->routes);
    struct job *job = &world->job;
    *job = (struct job){.settings = {.rank = SELF, .size = RANKS, .timeout = TIMEOUT_SECONDS},
                        .members = world->members,
                        .route_count = PUPPET_ROUTES,
                        .route_of_member = world->routes,
                        .host_of_member = world->hosts,
                        .crowding = 1,
                        .core_cache_bytes = MIB,
                        .shared_cache_bytes = 8 * MIB,
                        .partings = world->partings};
    job_init(job);
    static const struct host_info host = {.name = "node"};
    for (size_t i = 0; i < RANKS; i++)
        world->members[i] = (struct member){.host = &host, .location = ""};
    puppets_begin(job->routes);
    require(comm_create(job, &(struct charter){GROUP_WHOLE_JOB, .size = RANKS}, shared_memory_cost,
                        &world->comm) == XYLEM_OK);
}

static void end(struct world *world)
{
    xylem_comm_abort(world->comm);
    for (size_t i = 0; i < CALLS; i++) {
        if (world->requests[i])
            xylem_wait(world->requests[i]);
        free(world->buffers[i]);
    }
    xylem_comm_destroy(world->comm);
    require(world->job.users == 1);
    post_clear(&world->job);
    suspects_clear(&world->job);
    puppets_end(world->job.routes);
}

static xylem_status start_call(xylem_comm *comm, int32_t **buffer, xylem_request **request,
                               struct script *script)
{
    size_t count = smaller(script_number(script), LONGEST_CALL), counts[RANKS] = {count, count, count, count};
    int peer = puppets_pick(script);
    unsigned call = script_below(script, 5);
    int32_t *data = *buffer = calloc(larger(call ? count : RANKS * count, 1), sizeof *data);
    if (call == 0)
        return xylem_alltoallv(comm, data, counts, NULL, data, counts, NULL, XYLEM_INT32, request);
    if (call == 1)
        return xylem_allreduce(comm, data, data, count, XYLEM_INT32, XYLEM_SUM, request);
    if (call == 2)
        return xylem_broadcast(comm, data, count, XYLEM_INT32, peer, request);
    return call == 3 ? xylem_send(comm, data, count, XYLEM_INT32, peer, 0, request)
                     : xylem_recv(comm, data, count, XYLEM_INT32, peer, 0, request);
}

static void start_or_test(struct world *world, size_t call, struct script *script)
{
    bool done = false;
    xylem_status status = world->requests[call] ? xylem_test(world->requests[call], &done)
                                                : start_call(world->comm, &world->buffers[call],
                                                             &world->requests[call], script);
    require(status == XYLEM_OK || (status >= XYLEM_ERR_MISMATCH && status <= XYLEM_ERR_TRANSPORT));
    if (!done && status == XYLEM_OK)
        return;
    free(world->buffers[call]);
    world->buffers[call] = NULL;
    world->requests[call] = NULL;
}

/* A body is any length, and zero but for a few of its words. */
static void post_mail(struct world *world, struct script *script)
{
    uint32_t body[LONGEST_BODY / sizeof(uint32_t) + 2] = {0};
    uint16_t bytes;
    int member = puppets_pick(script);
    struct frame frame = {.kind = MESH_FIRST_KIND + script_below(script, MAIL_KINDS)};
    script_read(script, &bytes, sizeof bytes);
    frame.bytes = bytes & LONGEST_BODY;
    for (unsigned words = script_below(script, 8); words > 0; words--) {
        unsigned at = script_below(script, frame.bytes / sizeof *body + 1);
        uint64_t number = script_number(script);
        memcpy(&body[at], &number, number > UINT32_MAX ? sizeof number : sizeof *body);
    }
    /* Mostly it is for the one group, or answers the wait that is open. */
    const struct wait *wait = &world->comm->engine->trouble.inquiries[SUBJECT_COLLECTIVE].wait;
    frame.subject = frame.kind == MAIL_ANSWER                 ? wait->id
                    : frame.kind == MAIL_DEATH || member == 0 ? body[0]
                                                              : 0;
    post_receive(&world->job, member, frame, (const uint8_t *)body);
}

static uint64_t plausible_tag(struct script *script)
{
    unsigned kind = script_below(script, TAG_BODY + 1);
    uint64_t number = script_number(script);
    return kind >= TAG_HEAD ? p2p_tag(kind, number) : kind ? collective_tag(number) : number;
}

/* What xylem_comm_shrink does between its waits. */
static void agree(struct world *world)
{
    struct agreement *agreement = world->comm->engine->shrinking.agreement;
    if (!agreement || world->outcome != AGREEMENT_OPEN)
        return;
    if (!world->joined)
        agreement_join(agreement, world->now);
    world->joined = true;
    double due;
    world->outcome = agreement_advance(agreement, world->now, &due);
    if (world->outcome == AGREEMENT_SURVIVED)
        require(set_has(agreement_survivors(agreement), SELF));
}

static void make_move(struct world *world, struct script *script)
{
    struct engine *engine = world->comm->engine;
    unsigned move = script_below(script, 4 * CALLS);
    if (move < CALLS) {
        start_or_test(world, move, script);
    } else if (move == CALLS) {
        int member = puppets_pick(script);
        post_parted(&world->job, member, PARTING_GOODBYE + script_below(script, PARTING_SAID_DEAD));
    } else if (move == CALLS + 1) {
        world->now += script_below(script, TIMEOUT_SECONDS) / 2.0;
    } else if (move == CALLS + 2) {
        agree(world);
    } else if (move % 2) {
        post_mail(world, script);
    } else if (engine_is_running(engine)) {
        puppets_act(engine->channel, script, plausible_tag);
    }
    engine_lock(engine);
    engine_step(engine);
    engine_check_deadlines(engine, world->now);
    engine_unlock(engine);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct world world;
    struct script script = {data, bytes};
    log_level = XYLEM_LOG_ERROR;
    begin(&world);
    while (script.left)
        make_move(&world, &script);
    end(&world);
    return 0;
}
