/* What PyTorch wants called when a group fails, such as the flight recorder's dump. */
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

namespace xylem
{

/* A hook may need Python's lock even to be copied or freed, so none is touched under the lock here. */
class AbortHooks
{
  public:
    using Hook = std::function<void()>;

    void add(int64_t id, Hook hook);
    void remove(int64_t id);
    void run();

  private:
    std::mutex mutex_;
    std::map<int64_t, std::shared_ptr<Hook>> hooks_;
};

} // namespace xylem
