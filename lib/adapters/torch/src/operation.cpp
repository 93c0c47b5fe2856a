/* An operation's own timeout. */
#include "operation.hpp"

#include "completer.hpp"

#include <ATen/record_function.h>

namespace xylem
{

Operation::Operation(std::shared_ptr<Communicator> communicator, const char *title, bool blocking)
    : staging(title), communicator_(std::move(communicator)), blocking_(blocking)
{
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

std::optional<std::vector<at::Tensor>> profiled(at::TensorList inputs)
{
    return at::hasCallbacks() ? std::optional(inputs.vec()) : std::nullopt;
}

} // namespace xylem
