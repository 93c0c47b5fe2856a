/* PyTorch's store, presented as a xylem_store. */
#include "rendezvous.hpp"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <cstring>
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
bool appears(c10d::Store &store, const std::string &key, Seconds patience)
{
    auto start = std::chrono::steady_clock::now();
    for (Seconds pause = first_pause; !store.check({key}); pause = std::min(2 * pause, longest_pause)) {
        Seconds left = patience - (std::chrono::steady_clock::now() - start);
        if (left.count() <= 0)
            return false;
        std::this_thread::sleep_for(std::min(pause, left));
    }
    return true;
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

/* A group that is destroyed and made again gets the same store, with the old keys still in it. */
std::string fresh_prefix(c10d::Store &store, int rank)
{
    return c10::str(store.add(c10::str("xylem/generation/", rank), 1), "/");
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

    Meeting meeting{store, fresh_prefix(store, rank), nullptr};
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
