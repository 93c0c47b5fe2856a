/* Lets Ctrl-C end a wait for other ranks.
 *
 * Python acts on a signal only when its main thread runs Python, and that thread may be waiting in xylem, on
 * a future inside DDP's backward pass, or on a held stream. So while a group is open, a handler counts each
 * SIGINT before it passes it on to Python's. If the main thread then stays away, pending calls are aborted.
 */
#pragma once

#include <pthread.h>

namespace xylem::interrupts
{

void set_main_thread(pthread_t thread);

void watch();
void stop_watching();

enum class Urgency {
    NONE,
    FIRST_PRESS, /* it concerns only calls that the main thread is likely to wait for */
    INSISTENT
};

/* For presses that the main thread seems to have left unheard. For one thread at a time, every so often. */
Urgency review_presses();
unsigned count_of_presses();

/* A main thread that makes a call or begins a wait has been running Python. Gives whether this is that
 * thread. */
bool note_call();

/* On the main thread, runs Python's handlers, and throws what they raise. Hold no lock. */
void raise_if_any();

} // namespace xylem::interrupts
