/* State that belongs to the whole process. */
#pragma once

#include <pthread.h>

namespace xylem
{

/* It is never freed, since threads outlive static objects. A forked child starts afresh. */
template <class State> State &of_this_process()
{
    static State *state = [] {
        pthread_atfork(nullptr, nullptr, [] { state = new State; });
        return new State;
    }();
    return *state;
}

} // namespace xylem
