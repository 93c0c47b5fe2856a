/* Events that must change nothing. The ranks check every result, and give up on a wrong one or an error. */
#include "expect.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FORKS = 4,
    /* Call numbers start 64 below their wrap, and each link's counters 128 below theirs. */
    WRAPPING_CALLS = 160
};

static void expect_success(const struct job *job)
{
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->plan.ranks; rank++) {
        expect_status(rank, &rank->call, XYLEM_OK);
        expect_status(rank, &rank->destroy, XYLEM_OK);
    }
}

static void await_child(pid_t child)
{
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        give_up("its child ended with wait status %#x", (unsigned)status);
}

static _Noreturn void misuse_what_was_inherited(xylem_comm *comm)
{
    bool refused = xylem_barrier(comm, NULL) == XYLEM_ERR_ARGUMENT;
    xylem_comm_abort(comm);
    _exit(refused && xylem_comm_destroy(comm) == XYLEM_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void fork_during_collectives(struct rank *self)
{
    for (uint64_t round = 0; round < FORKS; round++) {
        struct work work = {ALLREDUCE, 4 * LARGE, .seed = round, .allocated = round % 2};
        must(work_start(self, &work));
        pid_t child = fork();
        if (child == 0)
            misuse_what_was_inherited(self->comm);
        must(work_wait(self, &work));
        await_child(child);
    }
    RECORD(&self->call, xylem_barrier(self->comm, NULL));
}

Test(harmless, a_fork_during_a_collective_harms_neither_parent_nor_child)
{
    expect_success(run((struct plan){3, .act = fork_during_collectives}));
}

static _Noreturn void free_and_exit(void *memory)
{
    _exit(xylem_mem_free(memory) == XYLEM_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void sum_around_a_childs_free(struct rank *self)
{
    uint32_t *words;
    must(xylem_mem_alloc(LARGE * sizeof *words, (void **)&words));
    work_fill(words, LARGE, 0, 0);
    must(xylem_allreduce(self->comm, words, words, LARGE, XYLEM_UINT32, XYLEM_SUM, NULL));
    pid_t child = fork();
    if (child == 0)
        free_and_exit(words);
    await_child(child);
    RECORD(&self->call, xylem_allreduce(self->comm, words, words, LARGE, XYLEM_UINT32, XYLEM_SUM, NULL));
    for (size_t i = 0; i < LARGE && self->call.status == XYLEM_OK; i++)
        if (words[i] != 4 * work_word(0, 0, i))
            give_up("word %zu is wrong", i);
    must(xylem_mem_free(words));
}

Test(harmless, a_child_frees_memory_that_its_parent_goes_on_using)
{
    expect_success(run((struct plan){2, .act = sum_around_a_childs_free}));
}

/* The all-to-all puts a message on every link, and two calls are in flight as the numbers wrap. */
static void cross_the_wraps(struct rank *self)
{
    for (uint64_t call = 0; call < WRAPPING_CALLS; call++) {
        struct work first = {ALLTOALL, call % 8 ? SMALL : LARGE, .seed = call};
        must(work_start(self, &first));
        must(work_run(self, work_at_random(call, self->job->plan.ranks)));
        must(work_wait(self, &first));
    }
    RECORD(&self->call, xylem_barrier(self->comm, NULL));
}

Test(harmless, call_numbers_and_link_counters_wrap)
{
    expect_success(run((struct plan){3, .act = cross_the_wraps}));
}
