/* A xylem_comm that any thread may use, abort or close, and whose failures are exceptions. */
#pragma once

#include "abort_hooks.hpp"
#include "process.hpp"

#include <xylem.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <vector>

namespace xylem
{

using Milliseconds = std::chrono::milliseconds;

/* This thread's last failure, as a DistBackendError. */
std::exception_ptr last_error(const std::string &note = "");
void check(xylem_status status);

/* Differs between a process and the child that it forks. */
unsigned fork_depth();

/* No lock here is held round anything that needs Python's. */
class Communicator
{
  public:
    /* The note ends each of its errors. */
    static std::shared_ptr<Communicator> adopt(xylem_comm *comm, Milliseconds timeout, std::string note);
    /* For a group that has yet to be configured. It refuses every call. */
    static std::shared_ptr<Communicator> vacant(Milliseconds timeout);

    static bool is_any_open();
    static void close_all();
    /* Aborts those in which a call in the foreground has stood still since the latest Ctrl-C, or with
     * `is_insistent` all that have a pending call. */
    static void interrupt_all(bool is_insistent);

    /* Gives whether the call is in the foreground: on the main thread, or in a backward pass. */
    bool begin_call();
    void end_call(bool is_in_foreground);

    std::shared_ptr<Communicator> subgroup(const std::vector<int> &ranks, std::string note,
                                           Milliseconds timeout);
    /* Closes all of a job's subgroups, however deeply nested. On a subgroup it does nothing. */
    void close_descendants() const;
    /* Whether the XYLEM_* variables that all ranks share are as they were when its job started. It warns if
     * any other has changed. */
    bool has_present_settings() const;

    std::vector<int> lost_ranks();
    std::vector<int> agree_on_lost_ranks();

    /* Makes one call of the C API, which `close` does not overtake. */
    template <class Call> void call(Call &&function)
    {
        check_owner();
        std::shared_lock<std::shared_timed_mutex> in_use(use_);
        check_open();
        if (noted(function(comm_)) != XYLEM_OK)
            std::rethrow_exception(last_error());
    }

    xylem_status wait(xylem_request *request);
    xylem_status test(xylem_request *request, bool *done);
    xylem_stats statistics();
    void abort();

    /* Aborts other threads' calls. The status is that of xylem_comm_destroy. */
    xylem_status close();

    Milliseconds timeout() const;
    void set_timeout(Milliseconds timeout);

    /* xylem has one timeout for all calls, so a call's own replaces it for a while. */
    void override_timeout(Milliseconds timeout);
    void withdraw_timeout(Milliseconds timeout);

    /* What broke the communicator, as far as a call has reported it. */
    xylem_status failure() const;
    /* Asks xylem, since no call may have been there to hear. Null if it is sound, or closed. */
    std::exception_ptr report_failure();

    std::exception_ptr last_error() const;

    /* Runs the hooks, once, if it has failed or a call has with this status. Hold no lock. */
    void run_abort_hooks(xylem_status of_call = XYLEM_OK);

    bool is_inherited() const;
    void check_owner() const;

    const int rank, size;
    std::weak_ptr<AbortHooks> abort_hooks; /* set before any call */

  private:
    Communicator(xylem_comm *comm, Milliseconds timeout, std::string note);
    void check_open() const;
    xylem_status noted(xylem_status status);
    void apply_timeout();

    std::shared_timed_mutex use_; /* shared by calls that may block */
    std::mutex control_;          /* for the brief ones, which must not queue behind `close` */
    xylem_comm *comm_;            /* changed under both locks */
    std::multiset<Milliseconds> overrides_;
    std::atomic<Milliseconds> timeout_;
    std::atomic<xylem_status> failure_{XYLEM_OK};
    std::atomic<bool> has_run_hooks_{false}, was_closed_sound_{false};
    std::atomic<unsigned> pending_calls_{0}, foreground_calls_{0}, presses_at_latest_end_{0};
    const std::string note_;
    std::set<std::string> settings_;
    std::vector<int> members_;     /* the ranks' numbers in the job; empty for the whole job */
    std::atomic<uint64_t> job_{0}; /* equal in the communicators of one job */
    std::optional<std::vector<int>> agreed_losses_; /* under `control_` */
    const unsigned fork_depth_ = fork_depth();
};

} // namespace xylem
