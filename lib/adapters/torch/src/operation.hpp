/* What an operation has in common, whether its tensors are on the host or on a GPU. */
#pragma once

#include "communicator.hpp"
#include "staging.hpp"

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace xylem
{

/* A longer time, which means "for ever", would overflow the clock. */
constexpr Milliseconds longest_wait = std::chrono::years(100);

using FuturePointer = c10::intrusive_ptr<c10::ivalue::Future>;

/* One call of the backend, which may be several of xylem's. */
class Operation : public std::enable_shared_from_this<Operation>
{
  public:
    virtual ~Operation();

    /* For the thread that starts it, before any other knows of it. */

    void limit(Milliseconds timeout);
    /* It ends only after those have, and fails if they do. */
    void follow(std::vector<std::shared_ptr<Operation>> earlier);

    /* Calls one of xylem's operations, with the communicator before these arguments and the request after. */
    template <class Function, class... Arguments> void issue(Function function, Arguments... arguments)
    {
        xylem_request *request = nullptr;
        communicator_->call([&](xylem_comm *comm) {
            return function(view_ ? view_ : comm, arguments..., blocking_ ? nullptr : &request);
        });
        if (request)
            requests_.push_back(request);
    }

    Staging staging;
    std::vector<at::Tensor> outputs;
    int source = -1; /* of a receive */

    /* For any thread. */

    /* Puts what the caller does next after the result. On a GPU, that holds the current stream alone. */
    virtual void wait() = 0;
    virtual bool poll() = 0;
    /* Null until it has ended. */
    virtual std::exception_ptr error() = 0;
    virtual bool may_be_patrolled() const = 0;

    /* Gets a WorkResult when the operation is found to have ended. The patrol looks, if nobody else does. */
    FuturePointer result();

  protected:
    Operation(std::shared_ptr<Communicator> communicator, const char *title, bool blocking);

    /* On a completer's thread, when the call's own timeout has run out. */
    virtual void on_overdue();
    /* Under the lock, when it ends. */
    void lift_limit();
    /* Once each, when it ends, with no lock held. The second runs callbacks, which may wait for it. */
    void note_end();
    void publish_result();

    const std::shared_ptr<Communicator> communicator_;
    xylem_comm *view_ = nullptr; /* while a call on a GPU is issued */

    std::mutex mutex_; /* guards the rest */
    c10::SmallVector<xylem_request *, 1> requests_;
    std::vector<std::shared_ptr<Operation>> earlier_;
    std::exception_ptr error_;
    /* Kept here when the communicator has not noted it, since no caller has been told of it yet. */
    xylem_status failure_ = XYLEM_OK;

  private:
    void impose_limit();

    const bool blocking_, is_in_foreground_;
    Milliseconds timeout_{};
    bool overrides_timeout_ = false, limit_is_lifted_ = false;

    std::mutex result_mutex_; /* the other may be held inside a GPU's driver */
    std::optional<c10d::WorkResult> outcome_;
    FuturePointer result_;
};

using Operations = std::vector<std::shared_ptr<Operation>>;

/* What the handles of both kinds of operation share.
 *
 * The flight recorder asks for every call's result, right after it has asked whether there is one. It is in
 * no hurry, so only another caller has the operation watched closely, which would slow each call down. */
class RecordedWork : public c10d::Work
{
  public:
    /* No `override`, since older releases of PyTorch lack this call. */
    bool hasFutureResult() const; // NOLINT(clang-diagnostic-*)
    FuturePointer getFutureResult() override;

  protected:
    RecordedWork(Operation &operation, int rank, c10d::OpType type, const char *title, at::TensorList inputs);
    virtual void watch_closely() = 0;

  private:
    Operation &recorded_; /* the derived class owns it */
    mutable std::atomic<bool> recorder_is_asking_{false};
};

} // namespace xylem
