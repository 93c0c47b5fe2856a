/* Tells whether tensors' elements share memory. */
#pragma once

#include <ATen/core/TensorBase.h>

#include <vector>

namespace xylem
{

/* Whether any two elements do, of one tensor or of two. It is exact: a matrix's columns do not overlap. */
bool elements_overlap(std::vector<const at::TensorBase *> tensors);

} // namespace xylem
