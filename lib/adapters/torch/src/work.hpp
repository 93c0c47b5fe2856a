/* An operation in flight, and PyTorch's handle on it. */
#pragma once

#include "communicator.hpp"
#include "staging.hpp"

#include <torch/csrc/distributed/c10d/Work.hpp>

#include <condition_variable>

namespace xylem
{

/* One call of the backend, which may be several of xylem's. Whoever first finds it ended concludes it: a
 * waiter, a poller or the completer. The completer is only involved if there is a future, a timed wait, or
 * no handle left. */
class Operation : public std::enable_shared_from_this<Operation>
{
  public:
    Operation(std::shared_ptr<Communicator> communicator, const char *title, bool blocking);

    /* For the thread that starts it, before any other knows of it. */

    void limit(Milliseconds timeout);
    /* Gives a collective its place in the group's order, and warns if that was left to chance. */
    void number(uint64_t sequence);
    void follow(std::vector<std::shared_ptr<Operation>> earlier);

    /* Calls one of xylem's operations, with the communicator before these arguments and the request after. */
    template <class Function, class... Arguments> void issue(Function function, Arguments... arguments)
    {
        xylem_request *request = nullptr;
        communicator_->call(
            [&](xylem_comm *comm) { return function(comm, arguments..., blocking_ ? nullptr : &request); });
        if (request)
            requests_.push_back(request);
    }

    /* For a start that throws: what was issued runs to its end, and nothing is delivered. */
    void abandon();

    Staging staging;
    std::vector<at::Tensor> outputs;
    std::function<void()> end_profiling;
    int source = -1; /* of a receive */

    /* For any thread. */

    void wait();
    bool wait_for(Milliseconds patience);
    bool poll();
    std::exception_ptr error();
    c10::intrusive_ptr<c10::ivalue::Future> future();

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
    void drive();
    void conclude();
    void complete(c10::ivalue::Future &future);
    void expire();

    const std::shared_ptr<Communicator> communicator_;
    const bool blocking_;
    Milliseconds timeout_{};
    uint64_t latest_ = 0; /* this collective's number, or that of the last one that its callbacks started */

    std::mutex mutex_; /* guards the rest, of which a claimant may use the first three freely */
    c10::SmallVector<xylem_request *, 1> requests_;
    std::vector<std::shared_ptr<Operation>> earlier_;
    std::exception_ptr error_;
    Stage stage_ = Stage::PENDING;
    std::condition_variable done_;
    c10::intrusive_ptr<c10::ivalue::Future> future_;
    bool overrides_timeout_ = false, handed_over_ = false;

    std::atomic<size_t> unended_{0};
    std::shared_ptr<Operation> self_; /* from the hand-over until the last request ends */
};

class Work final : public c10d::Work
{
  public:
    Work(std::shared_ptr<Operation> operation, int rank, c10d::OpType type, const char *title,
         at::TensorList inputs, uint64_t sequence);
    ~Work() override;

    bool isCompleted() override;
    bool isSuccess() const override;
    std::exception_ptr exception() const override;
    int sourceRank() const override;
    std::vector<at::Tensor> result() override;
    bool wait(Milliseconds timeout) override;
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
    uint64_t getSequencenumber() const override;

  private:
    const std::shared_ptr<Operation> operation_;
    const char *title_;
    const uint64_t sequence_;
};

} // namespace xylem
