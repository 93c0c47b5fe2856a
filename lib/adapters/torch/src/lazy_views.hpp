/* Lets conjugated and negated views reach the backend. */
#pragma once

namespace xylem
{

/* PyTorch's dispatcher would pass a copy of such a view, and a result written there would be lost. Groups
 * with other backends still get the copy, since those ignore the view's flag. */
void admit_lazy_views();

} // namespace xylem
