/* Runs what must happen when nobody waits: completing futures, releasing tensors, and keeping deadlines. */
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

namespace xylem
{

/* A task may block, since a future's callback may wait for another future. So a thread takes a task only
 * after seeing that another one is free. All of them sleep while there is nothing to do. */
class Completer
{
  public:
    using Clock = std::chrono::steady_clock;
    using Task = std::function<void()>;

    /* The process's own, which is never freed. */
    static Completer &instance();

    /* Call this before posting. It gives false after `stop`. */
    bool start();

    /* Only signals, so xylem_notify's callback may call it. */
    void post(Task task, Clock::time_point due = Clock::now());

    /* Whether all tasks that are due have ended within that time. */
    bool settles_within(Clock::duration patience);

    /* Tasks may need Python, so none may start once the interpreter is going down. */
    void stop();

  private:
    void add_thread();
    void serve();
    bool has_due_task() const;

    std::mutex mutex_;
    std::condition_variable posted_, ended_;
    std::multimap<Clock::time_point, Task> tasks_;
    int free_threads_ = 0, busy_threads_ = 0;
    bool stopped_ = false;
};

} // namespace xylem
