/* A group's GPU, and its operations there that have not been seen to end. */
#pragma once

#include "gpu_operation.hpp"

#include <deque>

namespace xylem
{

/* It keeps each operation, and so its requests and tensors, until a later call finds that it has ended. The
 * lock is never held over a call of CUDA's. */
class GpuCalls
{
  public:
    static std::shared_ptr<GpuCalls> create(std::shared_ptr<Communicator> communicator);
    /* For an exit: lets every group's calls finish while they move, and aborts those that stand still. */
    static void settle_all();

    /* That of the group's first call on a GPU, if there has been one. */
    std::optional<c10::Device> device();
    /* On the current stream. It refuses a second GPU. */
    std::shared_ptr<GpuOperation> prepare(const char *title, c10::Device device, bool collective);
    /* Ties the group to its GPU, once a call has started. A call that was refused ties nothing, so the
     * group's barriers stay on the host. */
    void bind();
    void keep(std::shared_ptr<GpuOperation> operation);
    /* Lets go of operations that have ended. It never waits. */
    void reap();

    Operations collectives();
    /* Blocks until the collectives have ended, and the messages that were waited for. */
    void finish_owed();
    /* The same, but it aborts the communicator when they stand still, and warns of a failure. */
    void settle();
    /* For a closed communicator, whose last copies may still be using the tensors. */
    void drain();
    /* The first failure, unless a call has told of it. It is given once. */
    std::exception_ptr take_untold_failure();

  private:
    explicit GpuCalls(std::shared_ptr<Communicator> communicator);
    std::deque<std::shared_ptr<GpuOperation>> pending();
    std::shared_ptr<GpuOperation> next_in_turn();
    void forget(const std::shared_ptr<GpuOperation> &operation);
    bool owed_end_within(Milliseconds patience_for_each);

    const std::shared_ptr<Communicator> communicator_;

    std::mutex mutex_;
    std::optional<c10::Stream> side_;
    bool is_bound_ = false;
    std::deque<std::shared_ptr<GpuOperation>> pending_;
    std::exception_ptr failure_;
};

} // namespace xylem
