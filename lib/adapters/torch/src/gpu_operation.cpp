/* Starts an operation on a stream, makes streams wait for it, and finds its end. */
#include "gpu_operation.hpp"

#include "streams.hpp"

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <thread>

namespace xylem
{

/* The host polls, since xylem_wait has no timeout, and frees a request that another stream may yet need. */
constexpr std::chrono::microseconds first_pause{20}, longest_pause{1000};

GpuOperation::GpuOperation(std::shared_ptr<Communicator> communicator, const char *title, c10::Stream origin,
                           std::optional<c10::Stream> side)
    : Operation(std::move(communicator), title, false), title_(title), origin_(origin), side_(side),
      delivered_(origin.device_type())
{
}

void GpuOperation::start(c10::function_ref<void(Operation &)> issue_calls)
{
    xylem_view how{sizeof how, XYLEM_MEMORY_CUDA, handle_of(origin_)};
    communicator_->call([&](xylem_comm *comm) { return xylem_comm_view(comm, &how, &view_); });
    auto free_view = c10::make_scope_exit([this] { xylem_comm_destroy(std::exchange(view_, nullptr)); });
    issue_calls(*this);
    unpacks_ = owes_delivery_ = staging.has_deliveries();
}

void GpuOperation::deliver_aside()
{
    std::lock_guard<std::mutex> lock(mutex_);
    if (owes_delivery_ && side_)
        hold(*side_);
}

/* Under the lock. A failed call's results are delivered too, since they are NaN and the stream runs on. */
void GpuOperation::hold(c10::Stream stream)
{
    for (xylem_request *request : requests_)
        check(xylem_stream_wait(request, handle_of(stream)));
    if (!owes_delivery_)
        return delivered_.block(stream);
    c10::StreamGuard on_stream(stream);
    staging.deliver();
    delivered_.record(stream);
    owes_delivery_ = false;
}

/* Freeing a tensor may need Python's lock, so the caller drops these after unlocking. */
Staging GpuOperation::take_tensors()
{
    return std::exchange(staging, Staging(title_));
}

/* Once the origin waits, the allocator can reuse the memory only after the result. Another stream's wait
 * gives no such promise, so the tensors are then kept until the end. */
void GpuOperation::wait()
{
    communicator_->check_owner();
    awaited_ = true;
    c10::Stream stream = current_stream(device());
    std::optional<Staging> spent;
    std::unique_lock<std::mutex> lock(mutex_);
    if (ended_ || (stream == origin_ && origin_is_held_))
        return;
    hold(stream);
    if (stream == origin_) {
        origin_is_held_ = true;
        spent = take_tensors();
    }
    Operations earlier = earlier_;
    lock.unlock();
    for (const auto &operation : earlier)
        operation->wait();
}

bool GpuOperation::requests_have_ended()
{
    for (; !requests_.empty(); requests_.pop_back()) {
        bool ended = false;
        if (xylem_status status = xylem_test(requests_.back(), &ended); status != XYLEM_OK && !error_) {
            error_ = communicator_->last_error();
            failure_ = status;
        }
        if (!ended)
            return false;
    }
    return true;
}

bool GpuOperation::earlier_have_ended()
{
    std::unique_lock<std::mutex> lock(mutex_, std::try_to_lock);
    if (!lock)
        return false;
    Operations earlier = earlier_;
    lock.unlock();
    for (const auto &operation : earlier) {
        if (!operation->poll())
            return false;
        std::exception_ptr failure = operation->error();
        std::lock_guard<std::mutex> again(mutex_);
        error_ = error_ || ended_ ? error_ : failure;
    }
    return true;
}

/* It does not queue for the lock, whose holder may be inside the driver for as long as a peer is late. */
bool GpuOperation::poll()
{
    communicator_->check_owner();
    if (ended_ || !earlier_have_ended())
        return ended_;
    std::optional<Staging> spent;
    Operations followed;
    std::unique_lock<std::mutex> lock(mutex_, std::try_to_lock);
    if (!lock || ended_ || !requests_have_ended())
        return ended_;
    try {
        if (owes_delivery_)
            hold(side_stream());
        if (!delivered_.query())
            return false;
    } catch (const std::exception &) {
        error_ = error_ ? error_ : std::current_exception();
    }
    spent = take_tensors();
    followed.swap(earlier_);
    lift_limit();
    ended_ = true;
    lock.unlock();
    note_end();
    publish_result();
    return true;
}

bool GpuOperation::ends_within(Milliseconds patience)
{
    auto deadline = std::chrono::steady_clock::now() + std::min(patience, longest_wait);
    for (auto pause = first_pause; !poll(); pause = std::min(pause * 2, longest_pause)) {
        if (std::chrono::steady_clock::now() >= deadline)
            return false;
        std::this_thread::sleep_for(pause);
    }
    return true;
}

/* Nobody else may be watching, and the shorter timeout must not outlast this call. */
void GpuOperation::on_overdue()
{
    if (poll())
        return;
    Operation::on_overdue();
    ends_within(longest_wait);
}

std::exception_ptr GpuOperation::error()
{
    return ended_ ? error_ : nullptr;
}

std::exception_ptr GpuOperation::report_failure()
{
    if (ended_ && !error_)
        return nullptr;
    std::exception_ptr of_group = communicator_->report_failure();
    communicator_->run_abort_hooks();
    return (of_group && poll()) || ended_ ? error_ : of_group;
}

c10::Device GpuOperation::device() const
{
    return origin_.device();
}

/* Messages end in any order, so one must not hold the stream that the collectives share. */
c10::Stream GpuOperation::side_stream() const
{
    return side_ ? *side_ : stream_from_pool(device());
}

bool GpuOperation::is_collective() const
{
    return side_.has_value();
}

bool GpuOperation::is_owed() const
{
    return is_collective() || awaited_;
}

bool GpuOperation::may_be_reaped() const
{
    return is_owed() || !has_handle_ || ended_;
}

/* Asking whether the unpacking has ended would spoil a graph that another thread is capturing. */
bool GpuOperation::may_be_patrolled() const
{
    return may_be_reaped() && (!unpacks_ || ended_);
}

void GpuOperation::lose_handle()
{
    has_handle_ = false;
}

} // namespace xylem
