/* Waiting for operations, and completing their futures. */
#include "work.hpp"

#include "completer.hpp"
#include "interrupts.hpp"

#include <c10/util/ScopeExit.h>

namespace xylem
{

/* The operation whose future's callbacks this thread is running. */
static thread_local HostOperation *calling_back = nullptr;

HostOperation::HostOperation(std::shared_ptr<Communicator> communicator, const char *title, bool blocking)
    : Operation(std::move(communicator), title, blocking)
{
}

void HostOperation::number(uint64_t sequence)
{
    is_collective_ = true;
    latest_ = sequence;
    if (!calling_back || calling_back->communicator_ != communicator_ || !calling_back->latest_)
        return;
    if (std::exchange(calling_back->latest_, sequence) == sequence - 1)
        return;
    TORCH_WARN_ONCE("xylem: a future's callback started a collective while other code was starting its own. "
                    "Ranks may order them differently, and add up the wrong tensors. With a DDP hook such as "
                    "PowerSGD, raise bucket_cap_mb until there is one bucket");
}

void HostOperation::abandon()
{
    error_ = std::current_exception();
    if (requests_.empty() && earlier_.empty())
        drive();
}

bool HostOperation::has_ended() const
{
    return stage_ == Stage::DONE || concluder_.load(std::memory_order_relaxed) == std::this_thread::get_id();
}

void HostOperation::wait()
{
    communicator_->check_owner();
    drive();
    std::unique_lock<std::mutex> lock(mutex_);
    done_.wait(lock, [this] { return has_ended(); });
}

bool HostOperation::wait_for(Milliseconds patience)
{
    if (poll())
        return true;
    hand_over();
    std::unique_lock<std::mutex> lock(mutex_);
    return done_.wait_for(lock, std::min(patience, longest_wait), [this] { return has_ended(); });
}

void HostOperation::drive()
{
    {
        std::lock_guard<std::mutex> lock(mutex_);
        if (stage_ != Stage::PENDING)
            return;
        stage_ = Stage::CLAIMED;
    }
    for (xylem_request *request : requests_)
        if (communicator_->wait(request) != XYLEM_OK && !error_)
            error_ = communicator_->last_error();
    for (const auto &earlier : earlier_) {
        earlier->wait();
        error_ = error_ ? error_ : earlier->error();
    }
    conclude();
}

bool HostOperation::poll()
{
    communicator_->check_owner();
    std::unique_lock<std::mutex> lock(mutex_);
    if (stage_ != Stage::PENDING)
        return stage_ == Stage::DONE;
    for (; !requests_.empty(); requests_.pop_back()) {
        bool ended = false;
        if (communicator_->test(requests_.back(), &ended) != XYLEM_OK && !error_)
            error_ = communicator_->last_error();
        if (!ended)
            return false;
    }
    auto earlier = earlier_;
    lock.unlock();
    for (const auto &operation : earlier)
        if (!operation->poll())
            return false;
    /* No waiting for another thread to conclude: it may need Python's lock, which a poller holds. */
    drive();
    lock.lock();
    return stage_ == Stage::DONE;
}

/* Tensors and futures may call into Python, so they are only touched outside the lock. */
void HostOperation::conclude()
{
    try {
        if (!error_)
            staging.deliver();
        if (end_profiling)
            std::exchange(end_profiling, nullptr)();
    } catch (const std::exception &) {
        error_ = std::current_exception();
    }
    staging.release();
    earlier_.clear();
    concluder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    note_end();

    std::unique_lock<std::mutex> lock(mutex_);
    stage_ = Stage::DONE;
    lift_limit();
    auto future = future_;
    lock.unlock();
    done_.notify_all();
    if (future)
        complete(*future);
    publish_result();
}

void HostOperation::complete(c10::ivalue::Future &future)
{
    auto restore =
        c10::make_scope_exit([outer = std::exchange(calling_back, this)] { calling_back = outer; });
    if (error_)
        future.setError(error_);
    else
        future.markCompleted(c10::IValue(outputs));
}

std::exception_ptr HostOperation::error()
{
    std::lock_guard<std::mutex> lock(mutex_);
    return has_ended() ? error_ : nullptr;
}

/* Polling would start a message's deadline. */
bool HostOperation::may_be_patrolled() const
{
    return is_collective_;
}

FuturePointer HostOperation::future()
{
    communicator_->check_owner();
    std::unique_lock<std::mutex> lock(mutex_);
    if (future_)
        return future_;
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    bool done = stage_ == Stage::DONE;
    lock.unlock();
    if (done)
        complete(*future_);
    else if (!poll() && !hand_over())
        wait();
    return future_;
}

void HostOperation::wait_for_future()
{
    std::unique_lock<std::mutex> lock(mutex_);
    auto future = stage_ == Stage::DONE ? future_ : nullptr;
    lock.unlock();
    if (future)
        future->wait();
}

bool HostOperation::hand_over()
{
    if (communicator_->is_inherited())
        return false;
    std::lock_guard<std::mutex> lock(mutex_);
    if (stage_ != Stage::PENDING)
        return true;
    bool running = Completer::instance().start();
    if (!std::exchange(handed_over_, true)) {
        self_ = std::static_pointer_cast<HostOperation>(shared_from_this());
        unended_ = requests_.size() + 1;
        for (xylem_request *request : requests_)
            xylem_notify(request, on_request_ended, this);
        on_request_ended(this);
    }
    return running;
}

void HostOperation::on_request_ended(void *context)
{
    auto *operation = static_cast<HostOperation *>(context);
    if (--operation->unended_ == 0)
        Completer::instance().post([self = std::move(operation->self_)] {
            try {
                self->drive();
            } catch (const std::exception &error) {
                TORCH_WARN("xylem: a future's callback failed: ", error.what());
            }
        });
}

Work::Work(std::shared_ptr<HostOperation> operation, int rank, c10d::OpType type, const char *title,
           at::TensorList inputs, uint64_t sequence)
    : RecordedWork(*operation, rank, type, title, inputs), operation_(std::move(operation)), title_(title),
      sequence_(sequence)
{
    operation_->end_profiling = std::exchange(recordFunctionEndCallback_, nullptr);
}

Work::~Work()
{
    operation_->hand_over();
}

bool Work::isCompleted()
{
    return operation_->poll();
}

bool Work::isSuccess() const
{
    return !exception();
}

std::exception_ptr Work::exception() const
{
    operation_->poll();
    return operation_->error();
}

int Work::sourceRank() const
{
    TORCH_CHECK(opType_ == c10d::OpType::RECV || opType_ == c10d::OpType::RECVANYSOURCE, title_,
                ": only a receive has a source");
    TORCH_CHECK(opType_ == c10d::OpType::RECV || operation_->poll(), title_,
                ": the source is not known yet; wait() first");
    return operation_->source;
}

std::vector<at::Tensor> Work::result()
{
    TORCH_CHECK(operation_->poll(), title_, ": there is no result yet; wait() first");
    if (auto error = operation_->error())
        std::rethrow_exception(error);
    return operation_->outputs;
}

bool Work::wait(Milliseconds timeout)
{
    interrupts::note_call();
    if (timeout.count() <= 0)
        operation_->wait();
    else
        TORCH_CHECK_WITH(DistBackendError, operation_->wait_for(timeout), title_,
                         ": the wait timed out after ", timeout.count(),
                         " ms; the operation goes on, and can be waited for again");
    operation_->wait_for_future();
    if (auto error = operation_->error()) {
        interrupts::raise_if_any();
        std::rethrow_exception(error);
    }
    synchronize();
    return true;
}

FuturePointer Work::getFuture()
{
    return operation_->future();
}

void Work::watch_closely()
{
    if (!operation_->poll() && !operation_->hand_over())
        operation_->wait();
}

uint64_t Work::getSequencenumber() const
{
    return sequence_;
}

} // namespace xylem
