/* Waits and futures for an operation on a GPU. */
#include "gpu_work.hpp"

#include "completer.hpp"
#include "interrupts.hpp"
#include "streams.hpp"

#include <c10/core/StreamGuard.h>

namespace xylem
{

GpuWork::GpuWork(std::shared_ptr<GpuOperation> operation, int rank, c10d::OpType type, const char *title,
                 at::TensorList inputs, uint64_t sequence)
    : RecordedWork(*operation, rank, type, title, inputs), operation_(std::move(operation)), title_(title),
      sequence_(sequence)
{
}

GpuWork::~GpuWork()
{
    operation_->lose_handle();
}

void GpuWork::on_started()
{
    outputs_.swap(operation_->outputs);
    if (recordFunctionEndCallback_)
        std::exchange(recordFunctionEndCallback_, nullptr)();
}

bool GpuWork::isCompleted()
{
    return operation_->poll();
}

bool GpuWork::isSuccess() const
{
    return !exception();
}

std::exception_ptr GpuWork::exception() const
{
    operation_->poll();
    return operation_->report_failure();
}

void GpuWork::raise_if_failed() const
{
    if (auto failure = operation_->report_failure())
        std::rethrow_exception(failure);
}

/* Only the host can tell who sent, so a receive from any source blocks it here. */
int GpuWork::sourceRank() const
{
    TORCH_CHECK(opType_ == c10d::OpType::RECV || opType_ == c10d::OpType::RECVANYSOURCE, title_,
                ": only a receive has a source");
    if (opType_ == c10d::OpType::RECVANYSOURCE) {
        TORCH_CHECK(operation_->is_owed() || operation_->poll(), title_,
                    ": the source is not known yet; wait() first");
        operation_->ends_within(longest_wait);
        raise_if_failed();
    }
    return operation_->source;
}

std::vector<at::Tensor> GpuWork::result()
{
    raise_if_failed();
    return outputs_;
}

bool GpuWork::wait(Milliseconds timeout)
{
    interrupts::note_call();
    bool is_barrier = opType_ == c10d::OpType::BARRIER;
    if (timeout.count() > 0 || is_barrier)
        TORCH_CHECK_WITH(DistBackendError,
                         operation_->ends_within(timeout.count() > 0 ? timeout : longest_wait), title_,
                         ": the wait timed out after ", timeout.count(),
                         " ms; the operation goes on, and can be waited for again");
    synchronize();
    if (auto failure = operation_->report_failure()) {
        interrupts::raise_if_any();
        std::rethrow_exception(failure);
    }
    if (is_barrier)
        current_stream(operation_->device()).synchronize();
    return true;
}

void GpuWork::synchronize()
{
    operation_->wait();
    c10d::Work::synchronize();
}

void GpuWork::blockCurrentStream()
{
    operation_->wait();
}

/* The future records an event on the stream that is current when it completes, and its users wait for that.
 */
void GpuWork::complete_in_stream_order(c10::ivalue::Future &future)
{
    c10::StreamGuard aside(operation_->side_stream());
    try {
        operation_->wait();
        raise_if_failed();
    } catch (const std::exception &) {
        return future.setError(std::current_exception());
    }
    future.markCompleted(c10::IValue(outputs_));
}

/* The caller first queues what is left to queue, so that the completer has only to watch. */
void GpuWork::after_end(std::function<void(GpuOperation &)> task)
{
    if (opType_ != c10d::OpType::BARRIER) {
        c10::StreamGuard aside(operation_->side_stream());
        operation_->wait();
    }
    auto watch = [operation = operation_, task = std::move(task)] {
        try {
            operation->ends_within(longest_wait);
            task(*operation);
        } catch (const std::exception &error) {
            TORCH_WARN("xylem: a future's callback failed: ", error.what());
        }
    };
    if (Completer::instance().start())
        Completer::instance().post(watch);
    else
        watch();
}

/* It is complete at once, so callbacks run in the caller, in program order. A barrier has no tensor through
 * which to order a stream, so its future waits for the end. */
FuturePointer GpuWork::getFuture()
{
    std::unique_lock<std::mutex> lock(mutex_);
    if (future_)
        return future_;
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                       std::vector<c10::Device>{operation_->device()});
    lock.unlock();
    if (opType_ != c10d::OpType::BARRIER) {
        complete_in_stream_order(*future_);
        return future_;
    }
    after_end([future = future_](GpuOperation &operation) {
        if (auto failure = operation.report_failure())
            future->setError(failure);
        else
            future->markCompleted(c10::IValue(std::vector<at::Tensor>()));
    });
    return future_;
}

void GpuWork::watch_closely()
{
    after_end([](GpuOperation &) {});
}

uint64_t GpuWork::getSequencenumber() const
{
    return sequence_;
}

} // namespace xylem
