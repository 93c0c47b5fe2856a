/* PyTorch's view of xylem_mem_alloc. */
#pragma once

#include <c10/core/Allocator.h>

namespace xylem
{

/* Never freed, since tensors outlive their process group. */
c10::Allocator &allocator();

} // namespace xylem
