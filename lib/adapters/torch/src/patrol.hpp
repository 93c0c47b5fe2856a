/* Looks round ten times a second while a group is open: for operations that have ended with nobody waiting,
 * and for Ctrl-C. */
#pragma once

#include <memory>

namespace xylem
{

class Operation;

/* For after a group has been opened or closed. */
void review_patrol();

/* Has the operation polled until it ends. */
void add_to_patrol(const std::shared_ptr<Operation> &operation);

} // namespace xylem
