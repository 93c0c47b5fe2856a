/* Counts presses of Ctrl-C, and sees whether Python hears them. */
#include "interrupts.hpp"

#include <torch/csrc/utils/pybind.h>

#include <atomic>
#include <chrono>
#include <csignal>

namespace xylem::interrupts
{
namespace
{

namespace py = pybind11;
using Handler = void (*)(int);

/* A call that ends within this is left to do so, and its group stays usable. */
constexpr std::chrono::milliseconds grace{300};

std::atomic<pthread_t> main_thread;
std::atomic<Handler> pythons_handler;
std::atomic<unsigned> presses, heard;

void count_press(int number)
{
    presses++;
    pythons_handler.load()(number);
}

int hear_presses(void * /*unused*/)
{
    heard = presses.load();
    return 0;
}

Handler present_handler()
{
    struct sigaction action = {};
    sigaction(SIGINT, nullptr, &action);
    return action.sa_flags & SA_SIGINFO ? SIG_DFL : action.sa_handler;
}

/* Any other handler is left alone, since it may pass signals on to this one. */
void replace(Handler wanted, Handler replacement)
{
    struct sigaction action = {}, replaced = {};
    sigaction(SIGINT, nullptr, &action);
    if (!wanted || action.sa_handler != wanted)
        return;
    action.sa_handler = replacement;
    sigaction(SIGINT, &action, &replaced);
    if (replaced.sa_handler != wanted)
        sigaction(SIGINT, &replaced, nullptr); /* the program has just set its own */
}

bool has_default_handler()
{
    py::gil_scoped_acquire with_python;
    auto signal = py::module_::import("signal");
    return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"));
}

bool is_on_main_thread()
{
    return pthread_equal(pthread_self(), main_thread.load(std::memory_order_relaxed));
}

} // namespace

void set_main_thread(pthread_t thread)
{
    main_thread = thread;
    heard = presses.load();
}

void watch()
{
    if (Handler handler = present_handler(); !pythons_handler && handler != SIG_DFL && handler != SIG_IGN)
        pythons_handler = handler;
    replace(pythons_handler, count_press);
}

void stop_watching()
{
    replace(count_press, pythons_handler);
}

Urgency review_presses()
{
    static unsigned asked_about;
    static std::chrono::steady_clock::time_point asked_at;
    unsigned count = presses;
    auto now = std::chrono::steady_clock::now();
    if (count != heard && count != asked_about && Py_AddPendingCall(hear_presses, nullptr) == 0) {
        asked_about = count;
        asked_at = now;
    }
    if (count == heard || count != asked_about || now < asked_at + grace)
        return Urgency::NONE;
    /* A program with a handler of its own may mean to finish its step. */
    bool is_default = has_default_handler();
    int unheard = static_cast<int>(count - heard);
    return unheard > 1                  ? Urgency::INSISTENT
           : unheard == 1 && is_default ? Urgency::FIRST_PRESS
                                        : Urgency::NONE;
}

unsigned count_of_presses()
{
    return presses.load(std::memory_order_relaxed);
}

bool note_call()
{
    if (!is_on_main_thread())
        return false;
    if (count_of_presses() != heard.load(std::memory_order_relaxed))
        hear_presses(nullptr);
    return true;
}

void raise_if_any()
{
    if (!is_on_main_thread())
        return;
    py::gil_scoped_acquire with_python;
    if (PyErr_CheckSignals() != 0)
        throw py::error_already_set();
}

} // namespace xylem::interrupts
