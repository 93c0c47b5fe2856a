/* The completer's threads. */
#include "completer.hpp"

#include "process.hpp"

#include <system_error>
#include <thread>

namespace xylem
{

/* One for the next task, and one that is free while that runs. */
constexpr int most_free_threads = 2;

Completer &Completer::instance()
{
    return of_this_process<Completer>();
}

bool Completer::start()
{
    std::lock_guard<std::mutex> lock(mutex_);
    if (!stopped_ && free_threads_ + busy_threads_ == 0)
        add_thread();
    return !stopped_;
}

void Completer::post(Task task, Clock::time_point due)
{
    {
        std::lock_guard<std::mutex> lock(mutex_);
        tasks_.emplace(due, std::move(task));
    }
    posted_.notify_one();
}

bool Completer::settles_within(Clock::duration patience)
{
    std::unique_lock<std::mutex> lock(mutex_);
    return ended_.wait_for(lock, patience, [this] { return busy_threads_ == 0 && !has_due_task(); });
}

void Completer::stop()
{
    std::lock_guard<std::mutex> lock(mutex_);
    stopped_ = true;
}

void Completer::add_thread()
{
    std::thread([this] { serve(); }).detach();
    free_threads_++;
}

bool Completer::has_due_task() const
{
    return !stopped_ && !tasks_.empty() && tasks_.begin()->first <= Clock::now();
}

void Completer::serve()
{
    pthread_setname_np(pthread_self(), "xylem-futures");
    std::unique_lock<std::mutex> lock(mutex_);
    while (free_threads_ <= most_free_threads || has_due_task()) {
        if (!has_due_task()) {
            if (stopped_ || tasks_.empty())
                posted_.wait(lock);
            else
                posted_.wait_until(lock, Clock::time_point(tasks_.begin()->first));
            continue;
        }
        Task task = std::move(tasks_.extract(tasks_.begin()).mapped());
        busy_threads_++;
        try {
            if (--free_threads_ == 0)
                add_thread();
        } catch (const std::system_error &) {
            /* With no thread to be had, later tasks wait for this one. */
        }
        if (!tasks_.empty())
            posted_.notify_one();
        lock.unlock();
        task();
        task = nullptr; /* before locking, since freeing a tensor may need Python's lock */
        lock.lock();
        busy_threads_--;
        free_threads_++;
        ended_.notify_all();
    }
    free_threads_--;
    posted_.notify_one(); /* this thread may have been the one to watch the next deadline */
}

} // namespace xylem
