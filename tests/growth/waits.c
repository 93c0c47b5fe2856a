/* Two members in one process, which wait for each other in many groups and work out the blame. */
#include "control/blame.h"
#include "control/post.h"
#include "counting.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MEMBERS = 2,
    ROUNDS = 3, /* a question is due in each */
    TIMEOUT_SECONDS = 600
};

struct letter {
    struct list node;
    int to;
    struct frame frame;
    uint8_t body[];
};

struct side {
    struct job *job;
    struct group *groups;
    struct wait *waits;
};

static struct side sides[MEMBERS];
static struct list letters = {&letters, &letters};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
bool __wrap_mesh_send(struct mesh *mesh, int member, struct frame frame, const void *head, size_t head_bytes,
                      const void *rest);
double __wrap_mesh_unanswered_since(struct mesh *mesh, int member);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

bool __wrap_mesh_send(struct mesh *mesh, int member, struct frame frame, const void *head, size_t head_bytes,
                      const void *rest)
{
    (void)mesh;
    struct letter *letter = zeroed(1, sizeof *letter + frame.bytes);
    letter->to = member;
    letter->frame = frame;
    if (head_bytes)
        memcpy(letter->body, head, head_bytes);
    if (frame.bytes > head_bytes)
        memcpy(letter->body + head_bytes, rest, frame.bytes - head_bytes);
    list_append(&letters, &letter->node);
    return true;
}

double __wrap_mesh_unanswered_since(struct mesh *mesh, int member)
{
    (void)mesh;
    (void)member;
    return INFINITY;
}

/* No asker grows old, however slow the machine is. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){.tv_sec = 1};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void deliver_all(void)
{
    for (struct list *node = letters.next; node != &letters; node = node->next) {
        const struct letter *letter = container_of(node, struct letter, node);
        post_receive(sides[letter->to].job, 1 - letter->to, letter->frame, letter->body);
    }
    list_each_safe(struct letter, letter, &letters)
        free(letter);
    list_init(&letters);
}

static void ignore(void *context)
{
    (void)context;
}

static struct side open_side(int member, int groups)
{
    struct side side = {zeroed(1, sizeof(struct job)), zeroed(groups, sizeof(struct group)),
                        zeroed(groups, sizeof(struct wait))};
    side.job->settings.rank = member;
    side.job->settings.size = MEMBERS;
    side.job->route_count = 1;
    side.job->partings = zeroed(MEMBERS, 1);
    job_init(side.job);
    for (int i = 0; i < groups; i++) {
        require_ok(group_open(&side.groups[i], side.job, &(struct charter){(uint64_t)i, .size = MEMBERS}));
        post_open(&side.groups[i], ignore, NULL);
    }
    return side;
}

static void review(int member, int group, struct stall stall, double now)
{
    stall.call = "call";
    stall.timeout = TIMEOUT_SECONDS;
    wait_review(&sides[member].waits[group], &sides[member].groups[group], &stall, now);
}

static void wait_in_all_groups(int n, struct stall stall)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < n * MEMBERS; i++) {
            stall.rank = 1 - i % MEMBERS;
            review(i % MEMBERS, i / MEMBERS, stall, round);
        }
        deliver_all();
    }
}

static void require_blame(int n, enum blame_kind kind)
{
    for (int i = 0; i < n; i++)
        require(sides[0].waits[i].blame.kind == kind);
}

/* In the end, each member blocks in one more group. Every wait hears of that circle, with no further
 * question. */
static void count_waits(int n, struct stall stall, enum blame_kind at_first)
{
    for (int member = 0; member < MEMBERS; member++)
        sides[member] = open_side(member, n + 1);
    deliver_all();
    begin_count();
    wait_in_all_groups(n, stall);
    require_blame(n, at_first);
    for (int member = 0; member < MEMBERS; member++)
        review(member, n, (struct stall){SUBJECT_P2P, .rank = 1 - member, .hold = HOLD_BLOCKED}, ROUNDS);
    deliver_all();
    require_blame(n + 1, BLAME_DEADLOCK);
    for (int i = 0; i < (n + 1) * MEMBERS; i++)
        wait_close(&sides[i % MEMBERS].waits[i / MEMBERS]);
    end_count(n);
}

static void watched_receives(int n)
{
    count_waits(n, (struct stall){SUBJECT_P2P, .hold = HOLD_WATCHED}, BLAME_UNMATCHED);
}

/* Neither has counted the call as made, so each group has a circle of its own. */
static void polled_collectives(int n)
{
    count_waits(n, (struct stall){SUBJECT_COLLECTIVE, .sequence = 1, .hold = HOLD_POLLED}, BLAME_DEADLOCK);
}

int main(int argc, char **argv)
{
    static const struct test_subject subjects[] = {
        {"watched-receives", watched_receives}, {"polled-collectives", polled_collectives}, {0}};
    run_subject(subjects, argc, argv);
    return EXIT_SUCCESS;
}
