/* Creates a communicator whose ranks meet through PyTorch's store. */
#pragma once

#include "communicator.hpp"

namespace c10d
{
class Store;
}

namespace xylem
{

std::shared_ptr<Communicator> rendezvous(c10d::Store &store, int rank, int size, Milliseconds timeout);

} // namespace xylem
