/* An operation on a GPU's tensors, in the order of a stream. */
#pragma once

#include "operation.hpp"

#include <c10/core/Event.h>
#include <c10/util/FunctionRef.h>

namespace xylem
{

/* The threads that start it and wait for it queue all its work on the GPU, and xylem's progress thread never
 * calls into it. So nothing here stands between a held stream and its release. The lock is held over calls
 * of CUDA's, but never round anything that needs Python's. */
class GpuOperation final : public Operation
{
  public:
    /* A collective is given its group's side stream, and a message none. */
    GpuOperation(std::shared_ptr<Communicator> communicator, const char *title, c10::Stream origin,
                 std::optional<c10::Stream> side);

    /* Has `issue_calls` issue xylem's calls on the origin. If it throws, those that began still need a poll.
     */
    void start(c10::function_ref<void(Operation &)> issue_calls);
    /* Unpacks a collective's staged results as soon as they come, whether or not anybody waits. */
    void deliver_aside();

    void wait() override;
    bool poll() override;
    std::exception_ptr error() override;

    /* Blocks the host, and holds no stream. */
    bool ends_within(Milliseconds patience);
    /* Its own failure, or while it is pending, the communicator's. */
    std::exception_ptr report_failure();

    c10::Device device() const;
    /* A stream to hold in place of the caller's. */
    c10::Stream side_stream() const;
    bool is_collective() const;

    /* Whether the program takes it as done, or other ranks count on it. */
    bool is_owed() const;
    /* Polling starts a message's deadline, so one is left alone while its handle may yet be waited for. */
    bool may_be_reaped() const;
    bool may_be_patrolled() const override;
    void lose_handle();

  private:
    void on_overdue() override;
    void hold(c10::Stream stream);
    bool requests_have_ended();
    bool earlier_have_ended();
    Staging take_tensors();

    const char *title_;
    const c10::Stream origin_; /* current at the call, and so the one on which the allocator reuses memory */
    const std::optional<c10::Stream> side_;
    std::atomic<bool> awaited_{false}, has_handle_{true}, unpacks_{false}, ended_{false};

    /* Under the lock. */
    c10::Event delivered_;
    bool owes_delivery_ = false, origin_is_held_ = false;
};

} // namespace xylem
