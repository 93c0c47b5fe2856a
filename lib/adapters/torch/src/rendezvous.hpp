/* Creates a communicator whose ranks meet through PyTorch's store. */
#pragma once

#include "communicator.hpp"

namespace c10d
{
class Store;
}

namespace xylem
{

class Meeting
{
  public:
    Meeting(int rank, int size, Milliseconds timeout);

    /* One of xylem's settings, other than those three. */
    void set(const std::string &name, const std::string &value);

    /* All ranks must expect the same members, which may be any text. */
    std::shared_ptr<Communicator> hold(c10d::Store &store, const std::string &members = "");

    std::string note; /* for the communicator's errors */
    std::function<bool()> is_called_off = [] { return false; };

  private:
    using Seconds = std::chrono::duration<double>;

    static xylem_status store_set(void *context, const char *key, const char *value);
    static xylem_status store_get(void *context, const char *key, char *value, size_t capacity,
                                  double seconds);
    bool comes_true(Seconds patience, const std::function<bool()> &condition) const;
    bool appears(const std::string &key, Seconds patience) const;
    [[noreturn]] void report_absence(int rank) const;
    void announce_prefix(const std::string &members);
    void learn_prefix(const std::string &members);

    const int rank_, size_;
    const Milliseconds timeout_;
    const Seconds patience_;
    std::unique_ptr<xylem_config, void (*)(xylem_config *)> config_{nullptr, xylem_config_destroy};
    c10d::Store *store_ = nullptr;
    std::string prefix_;
    std::exception_ptr error_; /* the store's own, which cannot pass through C */
};

} // namespace xylem
