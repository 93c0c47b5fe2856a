/* Calls on a GPU amid what else a program does: late streams, captures, a driver that refuses, and exits. */
#include "ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void sleep_on_stream(void *seconds)
{
    sleep_for(*(const double *)seconds);
}

/* Stands for a kernel that ends by itself. */
static void delay(CUstream late, const double *seconds)
{
    CUDA(cuLaunchHostFunc, late, sleep_on_stream, (void *)seconds);
}

static void on_new_thread(void *(*act)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, act, argument) == 0 && pthread_join(thread, NULL) == 0);
}

static void exchange_twice_with_a_late_rank(struct rank *self)
{
    static const double past_an_inquiry = 0.6;
    open_links(self);
    uint32_t *in = words_of(self->id, LARGE, stream),
             *out[] = {words_of(SEED, LARGE, stream), words_of(SEED, LARGE, stream)};
    const size_t counts[][2] = {{SMALL, SMALL}, {SMALL / 2, SMALL / 2}};
    xylem_request *requests[2];
    if (self->id == 1)
        delay(stream, &past_an_inquiry);
    for (int i = 0; i < 2; i++)
        must(xylem_alltoallv(view, in, counts[i], NULL, out[i], counts[i], NULL, XYLEM_UINT32, &requests[i]));
    for (int i = 0; i < 2; i++) {
        must(xylem_wait(requests[i]));
        REQUIRE(self->id == 1 || count_spoilt(out[i], counts[i][0], 0, 1, stream) == 0);
    }
}

Test(lateness, pending_calls_with_other_counts_are_no_mismatch)
{
    run((struct plan){2, exchange_twice_with_a_late_rank, .victim = NOBODY});
}

static xylem_status poll_to_end(xylem_request *request)
{
    bool done = false;
    xylem_status status;
    while ((status = xylem_test(request, &done)) == XYLEM_OK && !done)
        sleep_for(0.001);
    return status;
}

/* Ranks 1 and 2 receive, each with its own way to wait. The small messages are sent long after the timeout.
 */
static void receive_behind_a_long_kernel(struct rank *self)
{
    static const double kernel_seconds = 1.6;
    open_links(self);
    uint32_t *large = words_of(self->id, WORDS / 4, stream), *small = words_of(self->id, SMALL, stream);
    meet_at_stage(self, 2);
    double start = seconds_now();
    xylem_request *requests[2];
    if (self->id == 0) {
        for (int peer = 1; peer < 3; peer++) {
            must(xylem_send(view, large, WORDS / 4, XYLEM_UINT32, peer, 0, requests));
            must(xylem_wait(requests[0]));
        }
        REQUIRE(seconds_now() < start + kernel_seconds);
        sleep_for(start + kernel_seconds - seconds_now());
        for (int peer = 1; peer < 3; peer++)
            must(xylem_send(view, small, SMALL, XYLEM_UINT32, peer, 1, NULL));
        return;
    }
    delay(stream, &kernel_seconds);
    must(xylem_recv(view, large, WORDS / 4, XYLEM_UINT32, 0, 0, &requests[0]));
    must(xylem_recv(view, small, SMALL, XYLEM_UINT32, 0, 1, &requests[1]));
    for (int i = 1; i >= 0; i--)
        must(self->id == 1 ? xylem_wait(requests[i]) : poll_to_end(requests[i]));
    REQUIRE(count_spoilt(large, WORDS / 4, 0, 1, stream) + count_spoilt(small, SMALL, 0, 1, stream) == 0);
}

Test(lateness, a_receive_behind_a_late_stream_has_no_deadline_and_holds_up_no_sender,
     .init = skip_under_module_loads)
{
    run((struct plan){3, receive_behind_a_long_kernel, .victim = NOBODY, .timeout = "1"});
}

enum waiter {
    NO_REQUEST,
    HOST_WAITS,
    STREAM_WAITS,
    WAITERS
};

struct refusal {
    bool is_receive, is_late;
    enum waiter waiter;
};

/* False if the call has fewer steps. The stream first clears the output, which would undo an early fill. */
static bool suffer_refusal(xylem_comm *comm, struct refusal how, unsigned step)
{
    static const double past_the_refusal = 0.008;
    xylem_comm *own = gpu_view(comm, stream);
    uint32_t *words = words_of(0, SMALL, stream);
    xylem_request *send = NULL, *request = NULL, **place = how.waiter == NO_REQUEST ? NULL : &request;
    if (how.is_receive)
        must(xylem_send(own, words, SMALL, XYLEM_UINT32, 0, 0, &send));
    if (how.is_late)
        delay(stream, &past_the_refusal);
    CUDA(cuMemsetD8Async, (CUdeviceptr)words, 0, SMALL * sizeof *words, stream);
    DRIVER(cuda_stand_in_refuse)(step);
    xylem_status status = how.is_receive ? xylem_recv(own, words, SMALL, XYLEM_UINT32, 0, 0, place)
                                         : sum(own, words, SMALL, place);
    if (request && how.waiter == STREAM_WAITS)
        status = xylem_stream_wait(request, stream);
    /* A stream that could not be made to wait for a collective does the call itself no harm. */
    bool may_succeed = status != XYLEM_OK && request && !how.is_receive;
    if (request)
        status = xylem_wait(request);
    bool was_refused = DRIVER(cuda_stand_in_refuse)(0) == 0;
    if (was_refused && !(may_succeed && status == XYLEM_OK)) {
        REQUIRE(status == XYLEM_ERR_RESOURCE || (!place && status == XYLEM_OK));
        REQUIRE(xylem_comm_status(comm) == XYLEM_ERR_RESOURCE);
        REQUIRE(count_spoilt(words, SMALL, 0, 0, stream) == SMALL);
    }
    if (send)
        xylem_wait(send);
    must(xylem_comm_destroy(own));
    return was_refused;
}

static void suffer_each_refusal(struct rank *self)
{
    struct refusal how = *(struct refusal *)self->job->plan.detail;
    open_links(self);
    for (how.waiter = NO_REQUEST; how.waiter < WAITERS; how.waiter++) {
        bool was_refused = true;
        for (unsigned step = 1; was_refused; step++) {
            xylem_comm *child;
            must(xylem_comm_split(self->comm, 0, 0, &child));
            was_refused = suffer_refusal(child, how, step);
            REQUIRE(was_refused || step > 1);
            xylem_comm_destroy(child);
        }
    }
    CUDA(cuCtxSynchronize);
    rank_destroy(self);
    REQUIRE(DRIVER(cuda_stand_in_pinned_bytes)() == 0);
}

static void refuse_each_step(bool is_receive)
{
    if (!is_stand_in())
        cr_skip_test("only the stand-in can be made to refuse");
    for (int is_late = 0; is_late < 2; is_late++)
        run((struct plan){1, suffer_each_refusal, &(struct refusal){is_receive, is_late, NO_REQUEST},
                          .victim = NOBODY});
}

Test(refused_steps, fail_a_collective_and_fill_its_output_in_the_order_of_its_stream)
{
    refuse_each_step(false);
}

Test(refused_steps, fail_a_receive_likewise)
{
    refuse_each_step(true);
}

static void call_during_a_capture(struct rank *self)
{
    open_view(self);
    uint32_t *words[] = {words_of(self->id, SMALL, stream), words_of(self->id, SMALL, stream)};
    CUstream captured = gpu_new_stream();
    CUgraph graph;
    xylem_request *request;
    CUDA(cuStreamBeginCapture, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int i = 0; i < 2; i++) {
        must(sum(view, words[i], SMALL, &request));
        must(i ? xylem_wait(request) : poll_to_end(request));
    }
    rank_destroy(self);
    CUDA(cuStreamEndCapture, captured, &graph);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUDA(cuThreadExchangeStreamCaptureMode, &mode);
    REQUIRE(mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
    REQUIRE(count_spoilt(words[0], SMALL, 0, 2, stream) + count_spoilt(words[1], SMALL, 0, 2, stream) == 0);
}

Test(captures, on_another_stream_outlive_a_pin_a_test_a_wait_and_a_destroy)
{
    run((struct plan){2, call_during_a_capture, .victim = NOBODY});
}

static void exit_after_a_call(struct rank *self)
{
    open_links(self);
    uint32_t *words = words_of(self->id, LARGE, stream);
    must(sum(view, words, LARGE, NULL));
    if (self->id == 0) {
        CUDA(cuStreamSynchronize, stream);
        exit_with_communicator_open(self);
    }
    REQUIRE(count_spoilt(words, LARGE, 0, 3, stream) == 0);
    sleep_for(0.2);
    RECORD(&self->call, xylem_comm_status(self->comm));
}

Test(exits, after_a_synchronized_stream_abort_nothing)
{
    struct job *job = run((struct plan){3, exit_after_a_call, .victim = 0});
    for_ranks_but(rank, job, 0) cr_expect_neq(rank->call.status, XYLEM_ERR_ABORTED, "%s", rank->call.text);
    for_ranks_but(rank, job, 0) cr_expect(!strstr(rank->call.text, "pending"), "%s", rank->call.text);
}

static void synchronize_and_free(void)
{
    CUdeviceptr memory;
    CUDA(cuStreamSynchronize, stream);
    CUDA(cuMemAlloc, &memory, MIB);
    CUDA(cuMemFree, memory);
}

static void exit_through_a_handler(struct rank *self)
{
    open_links(self);
    if (self->id == 1) {
        RECORD(&self->call, xylem_recv(self->comm, NULL, 0, XYLEM_UINT8, 0, 0, NULL));
        return;
    }
    REQUIRE(atexit(synchronize_and_free) == 0);
    must(sum(view, words_of(0, LARGE, stream), LARGE, NULL));
    exit_with_communicator_open(self);
}

Test(exits, release_the_streams_before_a_later_handler_waits_for_them, .init = skip_under_module_loads)
{
    struct job *job = run((struct plan){2, exit_through_a_handler, .victim = 0, .timeout = "5"});
    expect_words(job->ranks[1].call.text, "it exited while a call on its GPU was pending");
}

static void *meet_on_the_null_stream(void *comm)
{
    xylem_comm *own = gpu_view(comm, NULL);
    xylem_request *request;
    must(xylem_barrier(own, &request));
    must(xylem_stream_wait(request, NULL));
    must(xylem_wait(request));
    must(xylem_comm_destroy(own));
    return NULL;
}

static void meet_with_no_context(struct rank *self)
{
    open_links(self);
    on_new_thread(meet_on_the_null_stream, self->comm);
}

Test(contexts, a_barrier_from_a_thread_with_none_takes_that_of_the_first_call)
{
    run((struct plan){2, meet_with_no_context, .victim = NOBODY});
}
