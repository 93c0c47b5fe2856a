/* Keeps a group's operations on its GPU until they end, and sees them out when the group or the process does.
 */
#include "gpu_calls.hpp"

#include "streams.hpp"

#include <algorithm>

namespace xylem
{
namespace
{

/* A call looks at no more pending operations than this, so its cost does not grow with the host's lead. */
constexpr size_t most_fruitless_polls = 4;

/* As long as xylem_comm_destroy gives a call that stands still. */
constexpr std::chrono::seconds settling_patience{2};

struct Groups {
    std::mutex mutex;
    std::vector<std::weak_ptr<GpuCalls>> calls;
};

Groups &all_groups()
{
    return of_this_process<Groups>();
}

} // namespace

GpuCalls::GpuCalls(std::shared_ptr<Communicator> communicator) : communicator_(std::move(communicator))
{
}

std::shared_ptr<GpuCalls> GpuCalls::create(std::shared_ptr<Communicator> communicator)
{
    std::shared_ptr<GpuCalls> calls(new GpuCalls(std::move(communicator)));
    std::lock_guard<std::mutex> lock(all_groups().mutex);
    std::erase_if(all_groups().calls, [](const auto &known) { return known.expired(); });
    all_groups().calls.push_back(calls);
    return calls;
}

void GpuCalls::settle_all()
{
    std::unique_lock<std::mutex> lock(all_groups().mutex);
    auto groups = all_groups().calls;
    lock.unlock();
    for (const auto &known : groups)
        if (auto calls = known.lock())
            calls->settle();
}

std::optional<c10::Device> GpuCalls::device()
{
    std::lock_guard<std::mutex> lock(mutex_);
    return is_bound_ ? std::optional(side_->device()) : std::nullopt;
}

std::shared_ptr<GpuOperation> GpuCalls::prepare(const char *title, c10::Device device, bool collective)
{
    std::optional<c10::Stream> fresh;
    if (!this->device())
        fresh = stream_from_pool(device);
    std::unique_lock<std::mutex> lock(mutex_);
    side_ = is_bound_ ? side_ : fresh;
    c10::Stream side = *side_;
    lock.unlock();
    TORCH_CHECK(side.device() == device, title, ": this group serves ", side.device(),
                ", and the tensor is on ", device, "; make a group for each GPU");
    return std::make_shared<GpuOperation>(communicator_, title, current_stream(device),
                                          collective ? std::optional(side) : std::nullopt);
}

void GpuCalls::bind()
{
    std::lock_guard<std::mutex> lock(mutex_);
    is_bound_ = true;
}

void GpuCalls::keep(std::shared_ptr<GpuOperation> operation)
{
    std::lock_guard<std::mutex> lock(mutex_);
    pending_.push_back(std::move(operation));
}

std::deque<std::shared_ptr<GpuOperation>> GpuCalls::pending()
{
    std::lock_guard<std::mutex> lock(mutex_);
    return pending_;
}

std::shared_ptr<GpuOperation> GpuCalls::next_in_turn()
{
    std::lock_guard<std::mutex> lock(mutex_);
    if (pending_.empty())
        return nullptr;
    pending_.push_back(pending_.front());
    pending_.pop_front();
    return pending_.back();
}

void GpuCalls::forget(const std::shared_ptr<GpuOperation> &operation)
{
    std::lock_guard<std::mutex> lock(mutex_);
    failure_ = failure_ ? failure_ : operation->error();
    auto place = std::find(pending_.rbegin(), pending_.rend(), operation);
    if (place != pending_.rend())
        pending_.erase(std::next(place).base());
}

void GpuCalls::reap()
{
    std::shared_ptr<GpuOperation> first_pending;
    for (size_t fruitless = 0; fruitless < most_fruitless_polls;) {
        std::shared_ptr<GpuOperation> operation = next_in_turn();
        if (!operation || operation == first_pending)
            return;
        if (operation->may_be_reaped() && operation->poll())
            forget(operation);
        else if (fruitless++ == 0)
            first_pending = operation;
    }
}

Operations GpuCalls::collectives()
{
    Operations collectives;
    for (const auto &operation : pending())
        if (operation->is_collective())
            collectives.push_back(operation);
    return collectives;
}

bool GpuCalls::owed_end_within(Milliseconds patience_for_each)
{
    for (const auto &operation : pending()) {
        if (!operation->is_owed())
            continue;
        if (!operation->ends_within(patience_for_each))
            return false;
        forget(operation);
    }
    return true;
}

void GpuCalls::finish_owed()
{
    owed_end_within(longest_wait);
}

void GpuCalls::settle()
{
    if (!owed_end_within(settling_patience)) {
        communicator_->abort();
        TORCH_WARN("xylem: aborted a group whose calls on the GPU had not ended; "
                   "call destroy_process_group, which waits for them");
    }
    try {
        if (auto failure = take_untold_failure())
            std::rethrow_exception(failure);
    } catch (const std::exception &error) {
        TORCH_WARN("xylem: a call on the GPU failed, and left NaN in its output: ", error.what());
    }
}

void GpuCalls::drain()
{
    std::unique_lock<std::mutex> lock(mutex_);
    auto operations = std::exchange(pending_, {});
    lock.unlock();
    for (const auto &operation : operations)
        operation->ends_within(longest_wait);
}

std::exception_ptr GpuCalls::take_untold_failure()
{
    std::lock_guard<std::mutex> lock(mutex_);
    std::exception_ptr failure = std::exchange(failure_, nullptr);
    return communicator_->failure() == XYLEM_OK ? failure : nullptr;
}

} // namespace xylem
