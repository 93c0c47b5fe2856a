/* The Python module xylem_torch._backend. */
#include <torch/csrc/utils/pybind.h>

#include <xylem.h>

PYBIND11_MODULE(_backend, module)
{
    module.def("version", xylem_version);
}
