/* The life of a communicator: its calls, its timeout, and its end. */
#include "communicator.hpp"

#include "interrupts.hpp"
#include "patrol.hpp"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/graph_task.h>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

namespace xylem
{
namespace
{

/* How long `close` lets another thread's call go on before it aborts it. */
constexpr Milliseconds closing_grace{100};

struct Process {
    std::mutex mutex;
    std::vector<std::weak_ptr<Communicator>> communicators;
    std::atomic<int> open{0};
    std::atomic<uint64_t> jobs{0};
};

std::vector<std::shared_ptr<Communicator>> all_communicators()
{
    auto &process = of_this_process<Process>();
    std::vector<std::shared_ptr<Communicator>> all;
    std::lock_guard<std::mutex> lock(process.mutex);
    for (const auto &known : process.communicators)
        if (auto communicator = known.lock())
            all.push_back(std::move(communicator));
    return all;
}

/* "group {2,3}", or "group {0,8,16,...,56}". PyTorch's names come from counts in which ranks may differ. */
std::string name_of(const std::vector<int> &members)
{
    constexpr size_t most_listed = 5, listed_of_more = 3;
    if (members.size() <= most_listed)
        return c10::str("group {", c10::Join(",", members), "}");
    std::vector<int> first(members.begin(), members.begin() + listed_of_more);
    return c10::str("group {", c10::Join(",", first), ",...,", members.back(), "}");
}

std::set<std::string> present_settings()
{
    std::set<std::string> settings;
    for (char **entry = environ; entry && *entry; entry++)
        if (std::string_view(*entry).starts_with("XYLEM_"))
            settings.emplace(*entry);
    return settings;
}

/* A program may change these on one rank alone, which must not then make its group in another way. */
constexpr std::array<std::string_view, 5> settings_of_a_rank{"XYLEM_DEVICES", "XYLEM_GID", "XYLEM_LOCATION",
                                                             "XYLEM_LOG", "XYLEM_TRACE"};
constexpr std::array<std::string_view, 4> settings_of_pytorch{"XYLEM_RANK", "XYLEM_ROOT", "XYLEM_SIZE",
                                                              "XYLEM_TIMEOUT"};

} // namespace

std::exception_ptr last_error(const std::string &note)
{
    return std::make_exception_ptr(
        c10::DistBackendError({__func__, __FILE__, __LINE__}, c10::str("xylem: ", xylem_last_error(), note)));
}

void check(xylem_status status)
{
    if (status != XYLEM_OK)
        std::rethrow_exception(last_error());
}

unsigned fork_depth()
{
    static unsigned depth = [] {
        pthread_atfork(nullptr, nullptr, [] { depth++; });
        return 0U;
    }();
    return depth;
}

Communicator::Communicator(xylem_comm *comm, Milliseconds timeout, std::string note)
    : rank(xylem_comm_rank(comm)), size(xylem_comm_size(comm)), comm_(comm), timeout_(timeout),
      note_(std::move(note))
{
}

std::shared_ptr<Communicator> Communicator::adopt(xylem_comm *comm, Milliseconds timeout, std::string note)
{
    std::shared_ptr<Communicator> communicator(new Communicator(comm, timeout, std::move(note)));
    communicator->settings_ = present_settings();
    auto &process = of_this_process<Process>();
    communicator->job_ = ++process.jobs;
    std::unique_lock<std::mutex> lock(process.mutex);
    std::erase_if(process.communicators, [](const auto &known) { return known.expired(); });
    process.communicators.push_back(communicator);
    lock.unlock();
    process.open++;
    review_patrol();
    return communicator;
}

std::shared_ptr<Communicator> Communicator::vacant(Milliseconds timeout)
{
    return std::shared_ptr<Communicator>(new Communicator(nullptr, timeout, ""));
}

bool Communicator::is_any_open()
{
    return of_this_process<Process>().open > 0;
}

void Communicator::close_all()
{
    for (const auto &communicator : all_communicators())
        communicator->close();
}

void Communicator::interrupt_all(bool is_insistent)
{
    for (const auto &each : all_communicators())
        if (is_insistent ? each->pending_calls_ > 0
                         : each->foreground_calls_ > 0 &&
                               each->presses_at_latest_end_ != interrupts::count_of_presses()) {
            each->has_run_hooks_ = true; /* since the flight recorder's dump takes seconds */
            each->abort();
        }
}

bool Communicator::begin_call()
{
    bool is_in_foreground = interrupts::note_call() || torch::autograd::get_current_graph_task_id() >= 0;
    pending_calls_++;
    foreground_calls_ += is_in_foreground;
    return is_in_foreground;
}

void Communicator::end_call(bool is_in_foreground)
{
    presses_at_latest_end_.store(interrupts::count_of_presses(), std::memory_order_relaxed);
    foreground_calls_ -= is_in_foreground;
    pending_calls_--;
}

std::shared_ptr<Communicator> Communicator::subgroup(const std::vector<int> &ranks, std::string note,
                                                     Milliseconds timeout)
{
    TORCH_CHECK_VALUE(timeout.count() >= 0, "xylem: a timeout cannot be negative");
    std::vector<int> members = ranks;
    for (int &member : members)
        if (member >= 0 && std::cmp_less(member, members_.size()))
            member = members_[static_cast<size_t>(member)];
    xylem_comm *made = nullptr;
    call([&](xylem_comm *comm) {
        /* A child that cannot be made leaves its parent sound. */
        check(xylem_comm_subgroup(comm, ranks.data(), static_cast<int>(ranks.size()),
                                  name_of(members).c_str(), &made));
        return XYLEM_OK;
    });
    auto child = adopt(made, timeout, std::move(note));
    child->job_ = job_.load();
    child->members_ = std::move(members);
    child->settings_ = settings_;
    child->set_timeout(timeout);
    return child;
}

void Communicator::close_descendants() const
{
    for (const auto &each : all_communicators())
        if (members_.empty() && each.get() != this && each->job_ == job_)
            each->close();
}

bool Communicator::has_present_settings() const
{
    std::vector<std::string> changes;
    std::ranges::set_symmetric_difference(settings_, present_settings(), std::back_inserter(changes));
    for (std::string &change : changes)
        change.resize(std::min(change.find('='), change.size()));
    std::erase_if(changes,
                  [](const auto &variable) { return std::ranges::count(settings_of_pytorch, variable) > 0; });
    if (size < 0 || !std::ranges::all_of(changes, [](const auto &variable) {
            return std::ranges::count(settings_of_a_rank, variable) > 0;
        }))
        return false;
    if (!changes.empty()) {
        TORCH_WARN("xylem: a new group is part of the default group's job, and keeps the ", changes.front(),
                   " with which that started");
    }
    return true;
}

std::vector<int> Communicator::lost_ranks()
{
    std::vector<int> ranks;
    call([&](xylem_comm *comm) {
        ranks.resize(static_cast<size_t>(size));
        ranks.resize(static_cast<size_t>(xylem_comm_lost_ranks(comm, ranks.data(), size)));
        return XYLEM_OK;
    });
    return ranks;
}

/* A communicator can be shrunk only once, so the answer is kept. */
std::vector<int> Communicator::agree_on_lost_ranks()
{
    check_owner();
    if (std::lock_guard<std::mutex> lock(control_); agreed_losses_)
        return *agreed_losses_;
    auto end = c10::make_scope_exit([this, is_in_foreground = begin_call()] { end_call(is_in_foreground); });
    xylem_comm *survivors = nullptr;
    call([&](xylem_comm *comm) { return xylem_comm_shrink(comm, &survivors); });
    std::vector<int> lost;
    for (int old = 0, next = 0; old < size; old++)
        if (xylem_comm_previous_rank(survivors, next) == old)
            next++;
        else
            lost.push_back(old);
    xylem_comm_destroy(survivors);
    std::lock_guard<std::mutex> lock(control_);
    agreed_losses_ = lost;
    return lost;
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
    if (!comm_) {
        /* A vacancy's failure calls off the meeting that is to fill it. */
        noted(size < 0 ? XYLEM_ERR_ABORTED : XYLEM_OK);
        return XYLEM_OK;
    }
    was_closed_sound_ = failure_ == XYLEM_OK;
    of_this_process<Process>().open--;
    review_patrol();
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

std::exception_ptr Communicator::last_error() const
{
    return xylem::last_error(note_);
}

void Communicator::run_abort_hooks(xylem_status of_call)
{
    /* A call that fails because its group was closed tells of no failure. */
    if ((failure_ == XYLEM_OK && of_call == XYLEM_OK) || was_closed_sound_ || has_run_hooks_.exchange(true))
        return;
    if (auto hooks = abort_hooks.lock())
        hooks->run();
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
    TORCH_CHECK_WITH(DistBackendError, comm_, "xylem: this process group has ",
                     size < 0 ? "no ranks until it is reconfigured"
                              : "been destroyed, or dates from before a reconfiguration");
}

} // namespace xylem
