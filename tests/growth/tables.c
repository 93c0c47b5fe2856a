/* The process's and the job's tables, while they hold many things. */
#include "adapters/nccl/registration.h"
#include "control/post.h"
#include "counting.h"
#include "memory/registry.h"

#include <stdlib.h>

enum {
    PROBES = 200,
    PIECE_BYTES = 64
};

/* Every other one is freed, and what comes next fits none of those gaps. */
static void allocations(int n)
{
    void **blocks = zeroed(n, sizeof *blocks);
    begin_count();
    for (int i = 0; i < n; i++)
        require_ok(xylem_mem_alloc(2 * page_bytes(), &blocks[i]));
    for (int i = 0; i < n; i += 2)
        require_ok(xylem_mem_free(blocks[i]));
    for (int i = 0; i < n; i += 2)
        require_ok(xylem_mem_alloc(3 * page_bytes(), &blocks[i]));
    end_count(n);
    for (int i = 0; i < n; i++)
        require_ok(xylem_mem_free(blocks[i]));
    free(blocks);
}

static void frees(int n)
{
    void **blocks = zeroed(n, sizeof *blocks);
    for (int i = 0; i < n; i++)
        require_ok(xylem_mem_alloc(1, &blocks[i]));
    begin_count();
    for (int i = 0; i < n; i++)
        require_ok(xylem_mem_free(blocks[i]));
    end_count(n);
    free(blocks);
}

/* Many short ones lie inside a long one, which alone covers the buffer. */
static void registrations(int n)
{
    uint8_t(*pieces)[PIECE_BYTES] = zeroed(n + 1, PIECE_BYTES);
    begin_count();
    require_ok(xylem_mem_register(pieces, (size_t)(n + 1) * PIECE_BYTES));
    for (int i = n; i > 0; i--)
        require_ok(xylem_mem_register(pieces[i], PIECE_BYTES / 2));
    for (int i = 1; i <= n; i++) {
        struct lease lease;
        lease_begin(&lease, pieces[i], PIECE_BYTES, false);
        require(lease.region->kind == REGION_USER && lease.region->base == pieces[0]);
        lease_end(&lease);
    }
    for (int i = 0; i <= n; i++)
        require_ok(xylem_mem_deregister(pieces[i]));
    end_count(n);
    free(pieces);
}

static void nccl_registrations(int n)
{
    uint8_t *bytes = zeroed(n, 1);
    struct region **regions = zeroed(n, sizeof(struct region *));
    struct keyed_list leases;
    keyed_init(&leases);
    begin_count();
    for (int i = 0; i < n; i++)
        require_ok(registration_acquire(&leases, bytes + i, 1, NULL, &regions[i]));
    for (int i = 0; i < n; i++)
        registration_release(&leases, regions[i]);
    registration_release_all(&leases);
    end_count(n);
    free(regions);
    free(bytes);
}

/* It has no mesh, so its groups must have no other rank. */
static struct job *lone_job(int size)
{
    struct job *job = zeroed(1, sizeof *job);
    job->settings.size = size;
    job->partings = zeroed(size, 1);
    job_init(job);
    return job;
}

static void ignore(void *context)
{
    (void)context;
}

static void send_mail(struct job *job, int group)
{
    struct origin origin = {0};
    post_receive(job, 0, (struct frame){sizeof origin, MAIL_LEAVING, (uint64_t)group}, (uint8_t *)&origin);
}

static void take_mail(struct group *group)
{
    struct mail *mail = group_take_mail(group);
    require(mail && mail->group == group->id && !group_take_mail(group));
    free(mail);
}

/* Each group gets mail before it is built, and again after. */
static void mail_for_groups(int n)
{
    struct job *job = lone_job(1);
    struct group *groups = zeroed(n, sizeof *groups);
    begin_count();
    for (int i = n; i-- > 0;)
        send_mail(job, i);
    for (int i = 0; i < n; i++) {
        require_ok(group_open(&groups[i], job, &(struct charter){(uint64_t)i, .size = 1}));
        post_open(&groups[i], ignore, NULL);
        take_mail(&groups[i]);
    }
    for (int i = n; i-- > 0;) {
        send_mail(job, i);
        take_mail(&groups[i]);
    }
    end_count(n);
}

static void group_in_a_large_job(int n)
{
    struct job *job = lone_job(n);
    const int members[] = {n - 1, 5, 0, n / 2};
    begin_count();
    for (int i = 0; i < PROBES; i++) {
        struct group group;
        require_ok(group_open(&group, job, &(struct charter){.members = members, .size = 4}));
        require(group.rank == 2);
        group_close(&group);
        group_free(&group);
    }
    end_count(PROBES);
}

int main(int argc, char **argv)
{
    static const struct test_subject subjects[] = {{"allocations", allocations},
                                                   {"frees", frees},
                                                   {"registrations", registrations},
                                                   {"nccl-registrations", nccl_registrations},
                                                   {"mail-for-groups", mail_for_groups},
                                                   {"group-in-a-large-job", group_in_a_large_job},
                                                   {0}};
    run_subject(subjects, argc, argv);
    return EXIT_SUCCESS;
}
