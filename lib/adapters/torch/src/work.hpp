/* An operation on CPU tensors, and PyTorch's handle on it. */
#pragma once

#include "operation.hpp"

#include <condition_variable>
#include <thread>

namespace xylem
{

/* Whoever first finds it ended concludes it: a waiter, a poller or the completer. The completer is only
 * involved if there is a future, a timed wait, or no handle left. */
class HostOperation final : public Operation
{
  public:
    HostOperation(std::shared_ptr<Communicator> communicator, const char *title, bool blocking);

    /* For the thread that starts it, before any other knows of it. */

    /* Gives a collective its place in the group's order, and warns if that was left to chance. */
    void number(uint64_t sequence);

    /* For a start that throws: what was issued runs to its end, and nothing is delivered. */
    void abandon();

    std::function<void()> end_profiling;

    /* For any thread. */

    void wait() override;
    bool wait_for(Milliseconds patience);
    bool poll() override;
    std::exception_ptr error() override;
    bool may_be_patrolled() const override;
    FuturePointer future();

    /* The future may be a moment behind the operation. */
    void wait_for_future();

    /* Sees to it that the operation is concluded, if nobody ever waits. False if the process is exiting. */
    bool hand_over();

  private:
    enum class Stage {
        PENDING,
        CLAIMED, /* one thread is waiting for the requests, and will conclude */
        DONE
    };

    static void on_request_ended(void *context);
    bool has_ended() const;
    void drive();
    void conclude();
    void complete(c10::ivalue::Future &future);

    bool is_collective_ = false;
    uint64_t latest_ = 0; /* this collective's number, or that of the last one that its callbacks started */

    /* Under the lock. A claimant may use the requests, the earlier operations and the error freely. */
    Stage stage_ = Stage::PENDING;
    std::atomic<std::thread::id> concluder_; /* whose abort hooks may wait for this very operation */
    std::condition_variable done_;
    FuturePointer future_;
    bool handed_over_ = false;

    std::atomic<size_t> unended_{0};
    std::shared_ptr<HostOperation> self_; /* from the hand-over until the last request ends */
};

class Work final : public RecordedWork
{
  public:
    Work(std::shared_ptr<HostOperation> operation, int rank, c10d::OpType type, const char *title,
         at::TensorList inputs, uint64_t sequence);
    ~Work() override;

    bool isCompleted() override;
    bool isSuccess() const override;
    std::exception_ptr exception() const override;
    int sourceRank() const override;
    std::vector<at::Tensor> result() override;
    bool wait(Milliseconds timeout) override;
    FuturePointer getFuture() override;
    uint64_t getSequencenumber() const override;

  private:
    void watch_closely() override;

    const std::shared_ptr<HostOperation> operation_;
    const char *title_;
    const uint64_t sequence_;
};

} // namespace xylem
