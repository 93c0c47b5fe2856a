/* The Python module xylem_torch._backend. */
#include "backend.hpp"
#include "completer.hpp"
#include "lazy_views.hpp"
#include "rendezvous.hpp"

#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

namespace xylem
{
namespace
{

namespace py = pybind11;

/* How long an exiting process waits for futures' callbacks. */
constexpr std::chrono::seconds exit_patience{2};

c10::intrusive_ptr<c10d::Backend> create(const c10::intrusive_ptr<c10d::Store> &store, int rank, int size,
                                         Milliseconds timeout)
{
    return c10::make_intrusive<Backend>(rendezvous(*store, rank, size, timeout), rank, size);
}

py::dict statistics(const c10::intrusive_ptr<c10d::Backend> &backend)
{
    auto *own = dynamic_cast<Backend *>(backend.get());
    TORCH_CHECK_TYPE(own, "this backend is not xylem's");
    xylem_stats stats = own->statistics();
    using namespace py::literals;
    return py::dict("bytes_sent"_a = stats.bytes_sent, "bytes_copied"_a = stats.bytes_copied,
                    "writes"_a = stats.writes, "inline_writes"_a = stats.inline_writes,
                    "registrations"_a = stats.registrations, "buffer_bytes"_a = stats.buffer_bytes,
                    "peers"_a = stats.peers, "algorithm"_a = stats.algorithm,
                    "transports"_a = stats.transports, "waiting_seconds"_a = stats.waiting_seconds);
}

/* Held streams go first, since the interpreter's end may wait for the GPU. A callback that is still running
 * is probably waiting for a collective, which closing ends. */
void prepare_for_exit()
{
    GpuCalls::settle_all();
    Completer &completer = Completer::instance();
    if (!completer.settles_within(exit_patience))
        Communicator::close_all();
    completer.settles_within(exit_patience);
    completer.stop();
    completer.settles_within(exit_patience);
}

} // namespace
} // namespace xylem

PYBIND11_MODULE(_backend, module)
{
    namespace py = pybind11;
    using WithoutGil = py::call_guard<py::gil_scoped_release>;
    module.def("create", xylem::create, py::arg("store").none(false), py::arg("rank"), py::arg("size"),
               py::arg("timeout"), WithoutGil());
    module.def("statistics", xylem::statistics, py::arg("backend"));
    xylem::admit_lazy_views();

    /* Communicators stay open for the program's own exit handlers. They close last, so that what was sent
     * arrives, and other ranks do not take the exit for a crash. */
    py::module_::import("atexit").attr("register")(py::cpp_function(xylem::prepare_for_exit, WithoutGil()));
    Py_AtExit(xylem::Communicator::close_all);
}
