/* PyTorch's store, presented as a xylem_store. */
#include "rendezvous.hpp"

#include "interrupts.hpp"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <cstring>
#include <map>
#include <thread>

namespace xylem
{
namespace
{

constexpr std::chrono::duration<double> first_store_pause{0.0005}, longest_store_pause{0.05};

const char *host_of(c10d::Store &store)
{
    auto *prefixed = dynamic_cast<c10d::PrefixStore *>(&store);
    auto *tcp =
        dynamic_cast<c10d::TCPStore *>(prefixed ? prefixed->getUnderlyingNonPrefixStore().get() : &store);
    return tcp ? tcp->getHost().c_str() : nullptr;
}

/* A group that is made again, or restarted by torchrun, finds its old keys in the store. So each rank counts
 * its attempts, and rank 0's count becomes the prefix. The counts differ if a rank once died before it got
 * here, so rank 0 answers each rank's latest attempt until that rank confirms. */

std::string attempts_key(int rank)
{
    return c10::str("xylem/attempts/", rank);
}

std::string answer_key(int rank, int64_t attempt)
{
    return c10::str("xylem/answer/", rank, "/", attempt);
}

std::string confirmation_key(const std::string &prefix, int rank)
{
    return c10::str(prefix, "xylem/confirmed/", rank);
}

/* It is part of the prefix, so a rank that expects other members confirms nothing. */
std::string digest_of(const std::string &members)
{
    return c10::str(std::hash<std::string>{}(members), "/");
}

} // namespace

Meeting::Meeting(int rank, int size, Milliseconds timeout)
    : rank_(rank), size_(size), timeout_(timeout), patience_(timeout.count() ? timeout : Seconds::max())
{
    xylem_config *config = nullptr;
    check(xylem_config_create(&config));
    config_.reset(config);
    check(xylem_config_set(config, "rank", std::to_string(rank).c_str()));
    check(xylem_config_set(config, "size", std::to_string(size).c_str()));
    check(xylem_config_set(config, "timeout", (std::to_string(timeout.count()) + "ms").c_str()));
    TORCH_CHECK_VALUE(rank < size, "xylem: a group of ", size, " has no rank ", rank);
}

void Meeting::set(const std::string &name, const std::string &value)
{
    TORCH_CHECK_VALUE(name != "rank" && name != "size" && name != "timeout",
                      "xylem: PyTorch supplies the setting ", name);
    TORCH_CHECK_VALUE(xylem_config_set(config_.get(), name.c_str(), value.c_str()) == XYLEM_OK,
                      "xylem: ", xylem_last_error());
}

/* Polls, because the store's own wait logs warnings whenever it times out, and cannot be interrupted. */
bool Meeting::comes_true(Seconds patience, const std::function<bool()> &condition) const
{
    auto start = std::chrono::steady_clock::now();
    for (Seconds pause = first_store_pause; !condition(); pause = std::min(2 * pause, longest_store_pause)) {
        Seconds left = patience - (std::chrono::steady_clock::now() - start);
        if (left.count() <= 0)
            return false;
        std::this_thread::sleep_for(std::min(pause, left));
        interrupts::raise_if_any();
        TORCH_CHECK_WITH(DistBackendError, !is_called_off(),
                         "xylem: the group was aborted while its ranks met");
    }
    return true;
}

bool Meeting::appears(const std::string &key, Seconds patience) const
{
    return comes_true(patience, [&] { return store_->check({key}); });
}

xylem_status Meeting::store_set(void *context, const char *key, const char *value)
{
    auto &meeting = *static_cast<Meeting *>(context);
    try {
        meeting.store_->set(meeting.prefix_ + key, std::string(value));
        return XYLEM_OK;
    } catch (...) {
        meeting.error_ = std::current_exception();
        return XYLEM_ERR_TRANSPORT;
    }
}

xylem_status Meeting::store_get(void *context, const char *key, char *value, size_t capacity, double seconds)
{
    auto &meeting = *static_cast<Meeting *>(context);
    try {
        if (!meeting.appears(meeting.prefix_ + key, Seconds(seconds)))
            return XYLEM_ERR_TIMEOUT;
        std::string text = meeting.store_->get_to_str(meeting.prefix_ + key);
        TORCH_CHECK_WITH(DistBackendError, text.size() < capacity, "xylem: the store's value for ", key,
                         " is too long; does something else write to that key?");
        std::memcpy(value, text.c_str(), text.size() + 1);
        return XYLEM_OK;
    } catch (...) {
        meeting.error_ = std::current_exception();
        return XYLEM_ERR_TRANSPORT;
    }
}

void Meeting::report_absence(int rank) const
{
    C10_THROW_ERROR(DistBackendError,
                    c10::str("xylem: rank ", rank, " has not joined the group after ", patience_.count(),
                             " s; read its output, or raise the group's timeout", note));
}

void Meeting::announce_prefix(const std::string &members)
{
    prefix_ = c10::str(digest_of(members), store_->add(attempts_key(0), 1), "/");
    std::map<int, int64_t> answered; /* the attempt, for each rank that has not confirmed */
    for (int rank = 1; rank < size_; rank++)
        answered[rank] = 0;
    comes_true(patience_, [&] {
        std::erase_if(answered, [&](const auto &entry) {
            return entry.second && store_->check({confirmation_key(prefix_, entry.first)});
        });
        for (auto &[rank, attempt] : answered)
            if (int64_t latest = store_->add(attempts_key(rank), 0); latest != std::exchange(attempt, latest))
                store_->set(answer_key(rank, latest), prefix_);
        return answered.empty();
    });
    if (!answered.empty())
        report_absence(answered.begin()->first);
}

void Meeting::learn_prefix(const std::string &members)
{
    std::string key = answer_key(rank_, store_->add(attempts_key(rank_), 1));
    if (!appears(key, patience_))
        report_absence(0);
    prefix_ = store_->get_to_str(key);
    TORCH_CHECK_WITH(DistBackendError, prefix_.starts_with(digest_of(members)), "xylem: rank ", rank_,
                     " was given other handles than rank 0; all must pass the same, in one order");
    store_->set(confirmation_key(prefix_, rank_), prefix_);
}

std::shared_ptr<Communicator> Meeting::hold(c10d::Store &store, const std::string &members)
{
    store_ = &store;
    if (rank_ == 0)
        announce_prefix(members);
    else
        learn_prefix(members);
    xylem_store shared{sizeof shared, this, store_set, store_get, host_of(store)};
    check(xylem_config_set_store(config_.get(), &shared));

    xylem_comm *comm = nullptr;
    xylem_status status = xylem_comm_create(config_.get(), &comm);
    if (status != XYLEM_OK && error_)
        std::rethrow_exception(error_);
    if (status != XYLEM_OK)
        std::rethrow_exception(last_error(note));
    return Communicator::adopt(comm, timeout_, note);
}

} // namespace xylem
