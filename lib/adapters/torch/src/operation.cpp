/* An operation's own timeout, and the news of its end. */
#include "operation.hpp"

#include "completer.hpp"
#include "patrol.hpp"

#include <ATen/record_function.h>

namespace xylem
{

static FuturePointer new_result()
{
    return c10::make_intrusive<c10::ivalue::Future>(c10::AnyEnumType::get());
}

static FuturePointer completed(FuturePointer result, c10d::WorkResult outcome)
{
    result->markCompleted(c10::IValue(static_cast<int64_t>(outcome)));
    return result;
}

/* Blocking calls share one future for their success. */
struct Success {
    FuturePointer result = completed(new_result(), c10d::WorkResult::SUCCESS);
};

Operation::Operation(std::shared_ptr<Communicator> communicator, const char *title, bool blocking)
    : staging(title), communicator_(std::move(communicator)), blocking_(blocking),
      is_in_foreground_(communicator_->begin_call())
{
}

Operation::~Operation()
{
    if (!outcome_)
        communicator_->end_call(is_in_foreground_);
}

/* A longer timeout than the group's holds from the start. A shorter one only takes hold when it has run out,
 * so that it does not fail an older receive. xylem then says which rank is late. */
void Operation::limit(Milliseconds timeout)
{
    Milliseconds usual = communicator_->timeout();
    if (timeout.count() <= 0 || timeout == usual)
        return;
    timeout_ = timeout;
    if (timeout > usual && usual.count() > 0)
        return impose_limit();
    auto task = [weak = weak_from_this()] {
        if (auto operation = weak.lock())
            operation->on_overdue();
    };
    Completer::instance().start();
    Completer::instance().post(task, Completer::Clock::now() + std::min(timeout, longest_wait));
}

void Operation::on_overdue()
{
    impose_limit();
}

void Operation::impose_limit()
{
    std::lock_guard<std::mutex> lock(mutex_);
    overrides_timeout_ = !limit_is_lifted_;
    if (overrides_timeout_)
        communicator_->override_timeout(timeout_);
}

void Operation::lift_limit()
{
    limit_is_lifted_ = true;
    if (overrides_timeout_)
        communicator_->withdraw_timeout(timeout_);
}

void Operation::follow(Operations earlier)
{
    earlier_ = std::move(earlier);
}

FuturePointer Operation::result()
{
    std::unique_lock<std::mutex> lock(result_mutex_);
    if (outcome_ == c10d::WorkResult::SUCCESS)
        return of_this_process<Success>().result;
    if (outcome_)
        return completed(new_result(), *outcome_);
    if (!result_) {
        result_ = new_result();
        add_to_patrol(shared_from_this());
    }
    return result_;
}

void Operation::note_end()
{
    auto outcome = c10d::WorkResult::SUCCESS;
    if (error_) {
        xylem_status status = failure_ != XYLEM_OK ? failure_ : communicator_->failure();
        communicator_->run_abort_hooks(status);
        outcome = status == XYLEM_ERR_TIMEOUT ? c10d::WorkResult::TIMEOUT : c10d::WorkResult::COMM_ERROR;
    }
    communicator_->end_call(is_in_foreground_);
    std::lock_guard<std::mutex> lock(result_mutex_);
    outcome_ = outcome;
}

/* Once there is an outcome, no other thread touches the future. */
void Operation::publish_result()
{
    if (result_ && outcome_)
        completed(std::move(result_), *outcome_);
}

RecordedWork::RecordedWork(Operation &operation, int rank, c10d::OpType type, const char *title,
                           at::TensorList inputs)
    : c10d::Work(rank, type, at::hasCallbacks() ? title : nullptr,
                 at::hasCallbacks() ? std::optional(inputs.vec()) : std::nullopt),
      recorded_(operation)
{
}

bool RecordedWork::hasFutureResult() const
{
    recorder_is_asking_.store(true, std::memory_order_relaxed);
    return true;
}

FuturePointer RecordedWork::getFutureResult()
{
    FuturePointer result = recorded_.result();
    if (!recorder_is_asking_.exchange(false, std::memory_order_relaxed) && !result->completed())
        watch_closely();
    return result;
}

} // namespace xylem
