/* The life of a communicator: its calls, its timeout, and its end. */
#include "communicator.hpp"

#include <c10/util/Exception.h>

#include <pthread.h>

#include <utility>
#include <vector>

namespace xylem
{
namespace
{

/* How long `close` lets another thread's call go on before it aborts it. */
constexpr Milliseconds closing_grace{100};

struct Process {
    unsigned fork_depth = 0;
    std::mutex mutex;
    std::vector<std::weak_ptr<Communicator>> communicators;
};

/* Never freed, since threads outlive static objects. A forked child starts afresh. */
Process &this_process()
{
    static Process *process = [] {
        pthread_atfork(nullptr, nullptr, [] { process = new Process{process->fork_depth + 1, {}, {}}; });
        return new Process;
    }();
    return *process;
}

} // namespace

std::exception_ptr last_error()
{
    return std::make_exception_ptr(
        c10::DistBackendError({__func__, __FILE__, __LINE__}, c10::str("xylem: ", xylem_last_error())));
}

void check(xylem_status status)
{
    if (status != XYLEM_OK)
        std::rethrow_exception(last_error());
}

unsigned fork_depth()
{
    return this_process().fork_depth;
}

Communicator::Communicator(xylem_comm *comm, Milliseconds timeout) : comm_(comm), timeout_(timeout)
{
}

std::shared_ptr<Communicator> Communicator::adopt(xylem_comm *comm, Milliseconds timeout)
{
    std::shared_ptr<Communicator> communicator(new Communicator(comm, timeout));
    Process &process = this_process();
    std::lock_guard<std::mutex> lock(process.mutex);
    std::erase_if(process.communicators, [](const auto &known) { return known.expired(); });
    process.communicators.push_back(communicator);
    return communicator;
}

void Communicator::close_all()
{
    Process &process = this_process();
    std::lock_guard<std::mutex> lock(process.mutex);
    for (const auto &known : process.communicators)
        if (auto communicator = known.lock())
            communicator->close();
}

xylem_status Communicator::wait(xylem_request *request)
{
    std::shared_lock<std::shared_timed_mutex> in_use(use_);
    return noted(xylem_wait(request));
}

xylem_status Communicator::test(xylem_request *request, bool *done)
{
    std::shared_lock<std::shared_timed_mutex> in_use(use_);
    return noted(xylem_test(request, done));
}

xylem_stats Communicator::statistics()
{
    xylem_stats stats{};
    stats.size = sizeof stats;
    call([&](xylem_comm *comm) { return xylem_comm_stats(comm, &stats); });
    return stats;
}

void Communicator::abort()
{
    if (is_inherited())
        return;
    std::lock_guard<std::mutex> lock(control_);
    xylem_comm_abort(comm_);
    noted(XYLEM_ERR_ABORTED);
}

xylem_status Communicator::close()
{
    if (is_inherited())
        return XYLEM_OK;
    std::unique_lock<std::shared_timed_mutex> alone(use_, closing_grace);
    if (!alone) {
        abort();
        alone.lock();
    }
    std::lock_guard<std::mutex> lock(control_);
    return xylem_comm_destroy(std::exchange(comm_, nullptr));
}

Milliseconds Communicator::timeout() const
{
    return timeout_;
}

void Communicator::set_timeout(Milliseconds timeout)
{
    check_owner();
    TORCH_CHECK_VALUE(timeout.count() >= 0, "xylem: a timeout cannot be negative");
    std::lock_guard<std::mutex> lock(control_);
    timeout_ = timeout;
    apply_timeout();
}

void Communicator::override_timeout(Milliseconds timeout)
{
    std::lock_guard<std::mutex> lock(control_);
    overrides_.insert(timeout);
    apply_timeout();
}

void Communicator::withdraw_timeout(Milliseconds timeout)
{
    std::lock_guard<std::mutex> lock(control_);
    overrides_.erase(overrides_.find(timeout));
    apply_timeout();
}

/* A shorter timeout is only listed once it has run out, so it comes first. */
void Communicator::apply_timeout()
{
    Milliseconds timeout = timeout_;
    if (!overrides_.empty()) {
        Milliseconds shortest = *overrides_.begin(), longest = *overrides_.rbegin();
        timeout = shortest < timeout || timeout.count() == 0 ? shortest : longest;
    }
    if (comm_)
        xylem_comm_set_timeout(comm_, std::chrono::duration<double>(timeout).count());
}

xylem_status Communicator::failure() const
{
    return failure_;
}

std::exception_ptr Communicator::report_failure()
{
    if (is_inherited())
        return nullptr;
    std::lock_guard<std::mutex> lock(control_);
    return comm_ && noted(xylem_comm_status(comm_)) != XYLEM_OK ? last_error() : nullptr;
}

xylem_status Communicator::noted(xylem_status status)
{
    xylem_status none = XYLEM_OK;
    if (status != XYLEM_OK && status != XYLEM_ERR_ARGUMENT && status != XYLEM_ERR_UNSUPPORTED)
        failure_.compare_exchange_strong(none, status);
    return status;
}

bool Communicator::is_inherited() const
{
    return fork_depth_ != fork_depth();
}

void Communicator::check_owner() const
{
    TORCH_CHECK_WITH(DistBackendError, !is_inherited(),
                     "xylem: this process group belongs to the process that forked this one; "
                     "communicate from there");
}

void Communicator::check_open() const
{
    TORCH_CHECK_WITH(DistBackendError, comm_, "xylem: this process group has been destroyed");
}

} // namespace xylem
