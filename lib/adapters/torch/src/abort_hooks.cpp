/* Keeps and runs a group's abort hooks. */
#include "abort_hooks.hpp"

#include <c10/util/Exception.h>

namespace xylem
{

void AbortHooks::add(int64_t id, Hook hook)
{
    auto other = std::make_shared<Hook>(std::move(hook));
    std::lock_guard<std::mutex> lock(mutex_);
    hooks_[id].swap(other);
}

void AbortHooks::remove(int64_t id)
{
    std::unique_lock<std::mutex> lock(mutex_);
    auto removed = hooks_.extract(id);
    lock.unlock();
}

void AbortHooks::run()
{
    std::unique_lock<std::mutex> lock(mutex_);
    auto hooks = hooks_;
    lock.unlock();
    for (const auto &[id, hook] : hooks) {
        try {
            (*hook)();
        } catch (const std::exception &error) {
            TORCH_WARN("xylem: an abort hook failed: ", error.what());
        }
    }
}

} // namespace xylem
