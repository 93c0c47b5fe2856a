/* The patrol's rounds, which run on the completer's threads. */
#include "patrol.hpp"

#include "completer.hpp"
#include "interrupts.hpp"
#include "operation.hpp"

namespace xylem
{
namespace
{

constexpr Milliseconds time_between_rounds{100};

struct Patrol {
    std::mutex mutex;
    bool has_round_to_come = false;
    std::vector<std::weak_ptr<Operation>> operations;
};

Patrol &patrol()
{
    return of_this_process<Patrol>();
}

/* Ending an operation runs callbacks, which may block. So the round that does it has planned the next. */
void poll_operations()
{
    std::unique_lock<std::mutex> lock(patrol().mutex);
    auto operations = std::exchange(patrol().operations, {});
    lock.unlock();
    for (const auto &known : operations)
        if (auto operation = known.lock(); operation && !(operation->may_be_patrolled() && operation->poll()))
            add_to_patrol(operation);
}

void make_round()
{
    try {
        if (auto urgency = interrupts::review_presses(); urgency != interrupts::Urgency::NONE)
            Communicator::interrupt_all(urgency == interrupts::Urgency::INSISTENT);
    } catch (const std::exception &error) {
        TORCH_WARN("xylem: cannot act on Ctrl-C: ", error.what());
    }
    std::unique_lock<std::mutex> lock(patrol().mutex);
    patrol().has_round_to_come = false;
    lock.unlock();
    review_patrol();
    try {
        poll_operations();
    } catch (const std::exception &error) {
        TORCH_WARN("xylem: a future's callback failed: ", error.what());
    }
}

} // namespace

void review_patrol()
{
    std::lock_guard<std::mutex> lock(patrol().mutex);
    if (!Communicator::is_any_open())
        return interrupts::stop_watching();
    interrupts::watch(); /* again, since signal.signal() puts Python's handler back */
    if (!std::exchange(patrol().has_round_to_come, true) && Completer::instance().start())
        Completer::instance().post(make_round, Completer::Clock::now() + time_between_rounds);
}

void add_to_patrol(const std::shared_ptr<Operation> &operation)
{
    std::lock_guard<std::mutex> lock(patrol().mutex);
    patrol().operations.push_back(operation);
}

} // namespace xylem
