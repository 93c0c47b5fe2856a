/* What is particular to calls on a GPU: the order of streams, and what becomes of them after a failure. */
#include "ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void call_before_the_late_rank(struct rank *self)
{
    open_links(self);
    uint32_t *words = words_of(self->id, WORDS, stream);
    xylem_request *request;
    if (self->id == 1)
        await_count(&self->job->ranks[0].stage, 2);
    must(sum(view, words, WORDS, &request));
    if (self->id == 0) {
        CUDA(cuStreamSynchronize, stream);
        must(xylem_stream_wait(request, stream));
        REQUIRE(DRIVER(cuStreamQuery)(stream) == CUDA_ERROR_NOT_READY);
        self->stage = 2;
        /* Each of these stops every other thread's CUDA calls until the streams have drained. */
        CUdeviceptr other;
        CUDA(cuMemAlloc, &other, MIB);
        CUDA(cuMemFree, other);
    } else {
        must(xylem_stream_wait(request, stream));
    }
    REQUIRE(count_spoilt(words, WORDS, 0, 2, stream) == 0);
    must(xylem_wait(request));
}

Test(streams, a_call_holds_neither_the_host_nor_its_stream_until_a_stream_waits_for_it)
{
    if (has_hazard())
        cr_skip_test("under this hazard a held stream holds up all others");
    run((struct plan){2, call_before_the_late_rank, .victim = NOBODY});
}

static void use_streams_and_host_in_turn(struct rank *self)
{
    enum {
        STREAMS = 3,
        CALLS = 12
    };
    CUstream streams[STREAMS];
    uint32_t *words[CALLS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = gpu_new_stream();
    for (int i = 0; i < CALLS; i++) {
        xylem_comm *own = gpu_view(self->comm, streams[i % STREAMS]);
        words[i] = words_of(self->id, (size_t)LARGE << i % 8, streams[i % STREAMS]);
        must(sum(own, words[i], (size_t)LARGE << i % 8, NULL));
        must(xylem_comm_destroy(own));
        if (i % 4 == 3)
            must(work_run(self, (struct work){ALLTOALL, .count = LARGE, .seed = (uint64_t)i}));
    }
    for (int i = 0; i < CALLS; i++)
        REQUIRE(count_spoilt(words[i], (size_t)LARGE << i % 8, 0, 3, streams[i % STREAMS]) == 0);
    if (!is_stand_in())
        return;
    REQUIRE(DRIVER(cuda_stand_in_pinned_bytes)() <= (size_t)64 * MIB);
    rank_destroy(self);
    REQUIRE(DRIVER(cuda_stand_in_pinned_bytes)() == 0);
}

Test(streams, one_communicator_serves_several_streams_and_the_host_within_64_mib)
{
    run((struct plan){3, use_streams_and_host_in_turn, .victim = NOBODY});
}

static void receive_and_then_send(struct rank *self)
{
    open_view(self);
    int peer = 1 - self->id;
    uint32_t *in = words_of(self->id, WORDS, stream), *out = words_of(SEED, WORDS, stream);
    xylem_request *receive, *send;
    must(xylem_recv(view, out, WORDS, XYLEM_UINT32, peer, 0, &receive));
    must(xylem_send(view, in, WORDS, XYLEM_UINT32, peer, 0, &send));
    must(xylem_stream_wait(receive, stream));
    must(xylem_stream_wait(send, stream));
    CUDA(cuMemsetD8Async, (CUdeviceptr)in, 0, WORDS * sizeof *in, stream);
    REQUIRE(count_spoilt(out, WORDS, peer, peer + 1, stream) == 0);
    must(xylem_wait(receive));
    must(xylem_wait(send));
}

Test(streams, two_ranks_may_each_receive_and_then_send)
{
    run((struct plan){2, receive_and_then_send, .victim = NOBODY});
}

static void send_from_a_held_stream(struct rank *self)
{
    open_view(self);
    uint32_t *words[] = {words_of(0, SMALL, stream), words_of(1, SMALL, stream), words_of(2, SMALL, stream)};
    CUDA(cuStreamSynchronize, stream);
    if (self->id == 1) {
        must(xylem_recv(view, words[0], SMALL, XYLEM_UINT32, 0, 1, NULL));
        REQUIRE(count_spoilt(words[0], SMALL, 2, 3, stream) == 0);
        self->stage = 2;
        for (int id = 0; id < 2; id++) {
            must(xylem_recv(view, words[2], SMALL, XYLEM_UINT32, 0, 0, NULL));
            REQUIRE(count_spoilt(words[2], SMALL, id, id + 1, stream) == 0);
        }
        return;
    }
    xylem_comm *other = gpu_view(self->comm, gpu_new_stream());
    _Atomic uint32_t *kernel = hold(stream);
    must(xylem_send(view, words[0], SMALL, XYLEM_UINT32, 1, 0, NULL));
    must(xylem_send(other, words[1], SMALL, XYLEM_UINT32, 1, 0, NULL));
    must(xylem_send(other, words[2], SMALL, XYLEM_UINT32, 1, 1, NULL));
    await_count(&self->job->ranks[1].stage, 2);
    *kernel = 1;
    must(xylem_comm_destroy(other));
}

Test(streams, sends_from_two_streams_pass_each_other_unless_they_share_a_tag)
{
    if (has_hazard())
        cr_skip_test("under this hazard a held stream holds up all others");
    run((struct plan){2, send_from_a_held_stream, .victim = NOBODY});
}

static void *release_later(void *kernel)
{
    sleep_for(2.5);
    *(_Atomic uint32_t *)kernel = 1;
    return NULL;
}

static void call_behind_a_long_kernel(struct rank *self)
{
    open_links(self);
    uint32_t *words = words_of(self->id, LARGE, stream);
    bool is_late = self->job->plan.victim == NOBODY || self->id == self->job->plan.victim;
    pthread_t releaser;
    REQUIRE(!is_late || pthread_create(&releaser, NULL, release_later, (void *)hold(stream)) == 0);
    xylem_request *request;
    xylem_status status = sum(view, words, LARGE, &request);
    RECORD(&self->call, status == XYLEM_OK ? xylem_wait(request) : status);
    REQUIRE(count_spoilt(words, LARGE, 0, 3, stream) == (self->call.status == XYLEM_OK ? 0 : LARGE));
    if (is_late)
        pthread_join(releaser, NULL);
}

Test(deadlines, a_call_that_no_stream_has_reached_has_none)
{
    struct job *job = run((struct plan){3, call_behind_a_long_kernel, .victim = NOBODY, .timeout = "1"});
    for_ranks_but(rank, job, NOBODY) expect_status(rank, &rank->call, XYLEM_OK);
}

Test(deadlines, the_rank_whose_stream_is_late_is_blamed_and_every_output_is_spoilt)
{
    struct job *job = run((struct plan){3, call_behind_a_long_kernel, .victim = 1, .timeout = "1"});
    for_ranks_but(rank, job, NOBODY)
    {
        expect_status(rank, &rank->call, XYLEM_ERR_TIMEOUT);
        expect_blame(rank->call.text, &job->ranks[1]);
    }
}

enum ending {
    BY_DEATH,
    BY_MISMATCH,
    BY_HOST_MEMORY,
    BY_ABORT,
    BY_DESTROY
};

static void play_victim(struct rank *self, enum ending ending)
{
    await_count(&self->job->ranks[0].stage, 2);
    if (ending == BY_DEATH)
        _exit(0);
    if (ending == BY_MISMATCH)
        sum(view, words_of(1, WORDS, stream), WORDS - 1, NULL);
    if (ending == BY_HOST_MEMORY)
        work_run(self, (struct work){ALLREDUCE, .count = WORDS});
    await_count(&self->job->ranks[0].stage, 3);
}

/* Under a hazard the calls themselves may block, so another thread brings the end about. */
static void *cause_ending(void *rank)
{
    struct rank *self = rank;
    sleep_for(0.3);
    self->stage = 2;
    if (*(enum ending *)self->job->plan.detail == BY_ABORT)
        xylem_comm_abort(self->comm);
    return NULL;
}

static void wait_in_vain(struct rank *self)
{
    enum ending ending = *(enum ending *)self->job->plan.detail;
    open_links(self);
    if (self->id == 1) {
        play_victim(self, ending);
        return;
    }
    uint32_t *words = words_of(0, WORDS, stream), *message = words_of(0, LARGE, stream),
             *later = words_of(0, SMALL, stream);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, cause_ending, self) == 0);
    RECORD(&self->next_call, sum(view, words, WORDS, NULL));
    xylem_recv(view, message, LARGE, XYLEM_UINT32, 1, 0, NULL);
    pthread_join(thread, NULL);
    if (ending == BY_DESTROY)
        rank_destroy(self);
    REQUIRE(count_spoilt(words, WORDS, 0, 0, stream) == WORDS &&
            count_spoilt(message, LARGE, 0, 0, stream) == LARGE);
    RECORD(&self->call, sum(view, later, SMALL, NULL));
    REQUIRE(count_spoilt(later, SMALL, 0, 0, stream) == SMALL);
    must(xylem_comm_destroy(view));
    self->stage = 3;
}

static const struct rank *end_by(enum ending ending, xylem_status status, const char *words)
{
    struct job *job = run((struct plan){2, wait_in_vain, &ending, .victim = 1});
    expect_status(job->ranks, &job->ranks[0].call, status);
    expect_words(job->ranks[0].call.text, words);
    /* A module load can keep the first call from returning until it has failed, and it then says so itself.
     */
    const struct outcome *first = &job->ranks[0].next_call;
    if (first->status == XYLEM_OK)
        expect_words(job_log(job, 0), "its stream goes on with NaN");
    else
        cr_expect(has_hazard() && first->status == status && strstr(first->text, words), "%s", first->text);
    return job->ranks;
}

Test(failures, a_lost_rank_releases_the_stream_into_all_ones)
{
    end_by(BY_DEATH, XYLEM_ERR_PEER_LOST, "rank 1");
}

Test(failures, so_does_a_mismatch)
{
    end_by(BY_MISMATCH, XYLEM_ERR_MISMATCH, "3145727 x uint32 sum on a GPU");
}

Test(failures, so_does_a_rank_that_passes_host_memory)
{
    end_by(BY_HOST_MEMORY, XYLEM_ERR_MISMATCH, "3145728 x uint32 sum on a GPU");
}

Test(failures, so_does_an_abort)
{
    end_by(BY_ABORT, XYLEM_ERR_ABORTED, "aborted");
}

Test(failures, so_does_a_destroy_which_says_so_in_bounded_time, .init = skip_under_module_loads)
{
    const struct rank *rank = end_by(BY_DESTROY, XYLEM_ERR_ABORTED, "destroyed");
    expect_status(rank, &rank->destroy, XYLEM_ERR_ABORTED);
    expect_within(rank, &rank->destroy, rank->destroy.started, destroy_seconds + slack_seconds);
}

static void exit_with_a_stream_held(struct rank *self)
{
    open_links(self);
    if (self->id == 1) {
        RECORD(&self->call, xylem_recv(self->comm, NULL, 0, XYLEM_UINT8, 0, 0, NULL));
        return;
    }
    must(sum(view, words_of(0, LARGE, stream), LARGE, NULL));
    exit_with_communicator_open(self);
}

Test(failures, so_does_an_exit, .init = skip_under_module_loads)
{
    struct job *job = run((struct plan){2, exit_with_a_stream_held, .victim = 0, .timeout = "0"});
    expect_words(job->ranks[1].call.text, "it exited while a call on its GPU was pending");
}

static void destroy_straight_after_a_call(struct rank *self)
{
    open_view(self);
    uint32_t *words = words_of(self->id, WORDS, stream);
    must(sum(view, words, WORDS, NULL));
    rank_destroy(self);
    REQUIRE(self->destroy.status == XYLEM_OK && count_spoilt(words, WORDS, 0, 2, stream) == 0);
}

Test(failures, a_destroy_lets_a_call_that_moves_finish)
{
    run((struct plan){2, destroy_straight_after_a_call, .victim = NOBODY});
}

static void suffer_a_fault(struct rank *self)
{
    open_links(self);
    xylem_request *request;
    if (self->id == 1) {
        RECORD(&self->call, xylem_recv(self->comm, NULL, 0, XYLEM_UINT8, 0, 0, NULL));
        return;
    }
    must(sum(view, words_of(0, LARGE, stream), LARGE, &request));
    DRIVER(cuda_stand_in_fault)();
    RECORD(&self->call, xylem_wait(request));
}

Test(failures, a_gpu_that_faults_ends_the_wait_and_is_named_to_all, .init = skip_under_module_loads)
{
    if (!is_stand_in())
        cr_skip_test("only the stand-in can be made to fault");
    struct job *job = run((struct plan){2, suffer_a_fault, .victim = 0});
    for_ranks_but(rank, job, NOBODY)
    {
        expect_words(rank->call.text, "CUDA_ERROR_ILLEGAL_ADDRESS");
        expect_blame(rank->call.text, job->ranks);
    }
}

static bool is_refused(xylem_status status, xylem_status wanted, const char *words)
{
    return status == wanted && strstr(xylem_last_error(), words);
}

static void *sum_with_no_context(void *words)
{
    xylem_comm *on_default_stream = gpu_view(view, NULL);
    xylem_request *request;
    must(sum(on_default_stream, words, SMALL, &request));
    must(xylem_wait(request));
    must(xylem_comm_destroy(on_default_stream));
    return NULL;
}

static void misuse_a_view(struct rank *self)
{
    open_view(self);
    uint32_t on_host[SMALL] = {0}, *words = words_of(self->id, SMALL, stream);
    xylem_request *request;
    REQUIRE(is_refused(sum(view, on_host, SMALL, NULL), XYLEM_ERR_ARGUMENT, "is not CUDA memory"));
    REQUIRE(is_refused(sum(view, words, (size_t)1 << 40, NULL), XYLEM_ERR_ARGUMENT, "is shorter than"));
    CUgraph graph;
    CUDA(cuStreamSynchronize, stream);
    CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    REQUIRE(is_refused(sum(view, words, SMALL, NULL), XYLEM_ERR_UNSUPPORTED, "being captured"));
    CUDA(cuStreamEndCapture, stream, &graph);
    must(xylem_barrier(self->comm, &request));
    REQUIRE(is_refused(xylem_stream_wait(request, stream), XYLEM_ERR_ARGUMENT, "not that of a CUDA view"));
    must(xylem_wait(request));
    must(xylem_barrier(self->id ? view : self->comm, NULL));

    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, sum_with_no_context, words) == 0 &&
            pthread_join(thread, NULL) == 0);
    REQUIRE(count_spoilt(words, SMALL, 0, 2, stream) == 0);
}

Test(refusals, leave_the_communicator_usable)
{
    run((struct plan){2, misuse_a_view, .victim = NOBODY});
}

static void ask_for_a_view_with_no_gpu(struct rank *self)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    xylem_view how = {sizeof how, XYLEM_MEMORY_CUDA, NULL};
    REQUIRE(
        is_refused(xylem_comm_view(self->comm, &how, &view), XYLEM_ERR_UNSUPPORTED, "CUDA_ERROR_NO_DEVICE") &&
        !view);
    how.memory = XYLEM_MEMORY_HOST;
    must(xylem_comm_view(self->comm, &how, &view));
    must(xylem_barrier(view, NULL));
    must(xylem_comm_destroy(view));
}

Test(refusals, a_view_says_why_there_is_no_gpu_and_one_of_the_host_still_works)
{
    run((struct plan){1, ask_for_a_view_with_no_gpu, .victim = NOBODY});
}
