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

/* For a thread that holds Python's lock. */
void set_main_thread(pthread_t thread);

void watch();
void stop_watching();

/* Whether the main thread has left Ctrl-C unheard for a while. For one thread at a time, every so often. */
bool is_main_thread_stuck();

/* A main thread that makes a call has been running Python. */
void note_call();

/* On the main thread, runs Python's handlers, and throws what they raise. Hold no lock. */
void raise_if_any();

} // namespace xylem::interrupts
