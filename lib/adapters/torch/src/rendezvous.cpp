/* PyTorch's store, presented as a xylem_store. */
#include "rendezvous.hpp"

#include <c10/util/FunctionRef.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <cstring>
#include <map>
#include <thread>

namespace xylem
{
namespace
{

using Seconds = std::chrono::duration<double>;

constexpr Seconds first_pause{0.0005}, longest_pause{0.05};

struct Meeting {
    c10d::Store &store;
    std::string prefix;
    std::exception_ptr error; /* the store's own, which cannot pass through C */
};

/* Polls, because the store's own wait logs warnings whenever it times out. */
bool comes_true(Seconds patience, c10::function_ref<bool()> condition)
{
    auto start = std::chrono::steady_clock::now();
    for (Seconds pause = first_pause; !condition(); pause = std::min(2 * pause, longest_pause)) {
        Seconds left = patience - (std::chrono::steady_clock::now() - start);
        if (left.count() <= 0)
            return false;
        std::this_thread::sleep_for(std::min(pause, left));
    }
    return true;
}

bool appears(c10d::Store &store, const std::string &key, Seconds patience)
{
    return comes_true(patience, [&] { return store.check({key}); });
}

xylem_status store_set(void *context, const char *key, const char *value)
{
    auto &meeting = *static_cast<Meeting *>(context);
    try {
        meeting.store.set(meeting.prefix + key, std::string(value));
        return XYLEM_OK;
    } catch (...) {
        meeting.error = std::current_exception();
        return XYLEM_ERR_TRANSPORT;
    }
}

xylem_status store_get(void *context, const char *key, char *value, size_t capacity, double seconds)
{
    auto &meeting = *static_cast<Meeting *>(context);
    try {
        if (!appears(meeting.store, meeting.prefix + key, Seconds(seconds)))
            return XYLEM_ERR_TIMEOUT;
        std::string text = meeting.store.get_to_str(meeting.prefix + key);
        TORCH_CHECK_WITH(DistBackendError, text.size() < capacity, "xylem: the store's value for ", key,
                         " is too long; does something else write to that key?");
        std::memcpy(value, text.c_str(), text.size() + 1);
        return XYLEM_OK;
    } catch (...) {
        meeting.error = std::current_exception();
        return XYLEM_ERR_TRANSPORT;
    }
}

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

[[noreturn]] void report_absence(int rank, Seconds patience)
{
    C10_THROW_ERROR(DistBackendError,
                    c10::str("xylem: rank ", rank, " has not joined the group after ", patience.count(),
                             " s; read its output, or raise the group's timeout"));
}

std::string announce_prefix(c10d::Store &store, int size, Seconds patience)
{
    std::string prefix = c10::str(store.add(attempts_key(0), 1), "/");
    std::map<int, int64_t> answered; /* the attempt, for each rank that has not confirmed */
    for (int rank = 1; rank < size; rank++)
        answered[rank] = 0;
    comes_true(patience, [&] {
        std::erase_if(answered, [&](const auto &entry) {
            return entry.second && store.check({confirmation_key(prefix, entry.first)});
        });
        for (auto &[rank, attempt] : answered)
            if (int64_t latest = store.add(attempts_key(rank), 0); latest != std::exchange(attempt, latest))
                store.set(answer_key(rank, latest), prefix);
        return answered.empty();
    });
    if (!answered.empty())
        report_absence(answered.begin()->first, patience);
    return prefix;
}

std::string learn_prefix(c10d::Store &store, int rank, Seconds patience)
{
    std::string key = answer_key(rank, store.add(attempts_key(rank), 1));
    if (!appears(store, key, patience))
        report_absence(0, patience);
    std::string prefix = store.get_to_str(key);
    store.set(confirmation_key(prefix, rank), prefix);
    return prefix;
}

} // namespace

std::shared_ptr<Communicator> rendezvous(c10d::Store &store, int rank, int size, Milliseconds timeout)
{
    xylem_config *config = nullptr;
    check(xylem_config_create(&config));
    std::unique_ptr<xylem_config, void (*)(xylem_config *)> owner(config, xylem_config_destroy);
    check(xylem_config_set(config, "rank", std::to_string(rank).c_str()));
    check(xylem_config_set(config, "size", std::to_string(size).c_str()));
    check(xylem_config_set(config, "timeout", (std::to_string(timeout.count()) + "ms").c_str()));

    Seconds patience = timeout.count() ? timeout : Seconds::max();
    std::string prefix =
        rank == 0 ? announce_prefix(store, size, patience) : learn_prefix(store, rank, patience);
    Meeting meeting{store, prefix, nullptr};
    xylem_store shared{sizeof shared, &meeting, store_set, store_get, host_of(store)};
    check(xylem_config_set_store(config, &shared));

    xylem_comm *comm = nullptr;
    xylem_status status = xylem_comm_create(config, &comm);
    if (status != XYLEM_OK && meeting.error)
        std::rethrow_exception(meeting.error);
    check(status);
    return Communicator::adopt(comm, timeout);
}

} // namespace xylem
