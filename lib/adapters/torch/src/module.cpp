/* The Python module xylem_torch._backend. */
#include "backend.hpp"
#include "completer.hpp"
#include "interrupts.hpp"
#include "lazy_views.hpp"
#include "rendezvous.hpp"

#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

namespace xylem
{
namespace
{

namespace py = pybind11;

/* How long an exiting process waits for futures' callbacks. */
constexpr std::chrono::seconds exit_patience{2};

using StorePointer = c10::intrusive_ptr<c10d::Store>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

c10::intrusive_ptr<Backend> create(const StorePointer &store, int rank, int size, Milliseconds timeout,
                                   const std::string &note)
{
    Meeting meeting(rank, size, timeout);
    meeting.note = note;
    return c10::make_intrusive<Backend>(meeting.hold(*store));
}

py::dict statistics(Backend &backend)
{
    xylem_stats stats = [&] {
        py::gil_scoped_release without_python;
        return backend.communicator()->statistics();
    }();
    using namespace py::literals;
    return py::dict(
        "bytes_sent"_a = stats.bytes_sent, "bytes_copied"_a = stats.bytes_copied, "writes"_a = stats.writes,
        "inline_writes"_a = stats.inline_writes, "registrations"_a = stats.registrations,
        "buffer_bytes"_a = stats.buffer_bytes, "peers"_a = stats.peers, "algorithm"_a = stats.algorithm,
        "transports"_a = stats.transports, "waiting_seconds"_a = stats.waiting_seconds,
        "links"_a = stats.links, "links_down"_a = stats.links_down, "link_failures"_a = stats.link_failures,
        "link_returns"_a = stats.link_returns, "writes_resent"_a = stats.writes_resent);
}

std::vector<int> agree_on_lost_ranks(Backend &backend)
{
    try {
        return backend.communicator()->agree_on_lost_ranks();
    } catch (const std::exception &) {
        interrupts::raise_if_any();
        throw;
    }
}

void define_backend(py::module_ &module)
{
    auto base = py::module_::import("torch._C._distributed_c10d").attr("Backend");
    py::class_<Backend, c10::intrusive_ptr<Backend>>(module, "Backend", base)
        .def_readwrite("has_siblings", &Backend::has_siblings)
        .def("can_make_subgroups", &Backend::can_make_subgroups)
        .def("subgroup", &Backend::subgroup, WithoutGil())
        .def(
            "lost_ranks", [](Backend &backend) { return backend.communicator()->lost_ranks(); }, WithoutGil())
        .def("agree_on_lost_ranks", agree_on_lost_ranks, WithoutGil())
        .def("statistics", statistics)
        /* PyTorch expects these three of a backend that can split. */
        .def_property_readonly("options", &Backend::getBackendOptions)
        .def("comm_split_count", [](Backend &backend) { return backend.splits.load(); })
        .def("perform_nocolor_split", [](Backend &, const py::object &) {});

    module.def("create", create, py::arg("store").none(false), py::arg("rank"), py::arg("size"),
               py::arg("timeout"), py::arg("note") = "", WithoutGil());
#ifdef C10D_BACKEND_HAS_RECONFIGURE
    module.def("create_reconfigurable",
               [](const StorePointer &store, int rank, int size, Milliseconds timeout) {
                   auto backend = c10::make_intrusive<Backend>(Communicator::vacant(timeout), rank, size);
                   backend->allow_reconfiguring(store);
                   return backend;
               });
#endif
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

void close_all()
{
    prepare_for_exit();
    Communicator::close_all();
}

} // namespace
} // namespace xylem

PYBIND11_MODULE(_backend, module)
{
    namespace py = pybind11;
    using xylem::WithoutGil;
    xylem::define_backend(module);
    module.def("set_main_thread", xylem::interrupts::set_main_thread);
    module.def("close_all", xylem::close_all, WithoutGil());
    xylem::admit_lazy_views();

    /* Communicators stay open for the program's own exit handlers. They close last, so that what was sent
     * arrives, and other ranks do not take the exit for a crash. */
    py::module_::import("atexit").attr("register")(py::cpp_function(xylem::prepare_for_exit, WithoutGil()));
    Py_AtExit(xylem::Communicator::close_all);
}
