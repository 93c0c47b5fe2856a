/* Groups that are made from a group, and groups that change their ranks. */
#include "backend.hpp"

#include "rendezvous.hpp"

#include <c10/util/irange.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/utils/pybind.h>

#include <unistd.h>

#include <random>

namespace xylem
{
namespace
{

constexpr int shrink_abort = 1; /* PyTorch's SHRINK_ABORT */

/* Only in a template can a missing member be tested for. */
template <class AnyOptions> std::string description_in(const AnyOptions &options)
{
    if constexpr (requires { options.group_desc; })
        return options.group_desc;
    else
        return "";
}

} // namespace

void Backend::check_options(const Options *options) const
{
    TORCH_CHECK_VALUE(!options || options->backend == "xylem" || has_siblings,
                      "xylem: cannot honour options that are for ", options->backend, "; pass none");
}

c10::intrusive_ptr<Backend> Backend::subgroup(const std::vector<int> &ranks, const std::string &name,
                                              const std::string &description, Milliseconds timeout)
{
    bool is_described = !description.empty() && description != "undefined";
    std::string note =
        name.empty() ? "" : c10::str(" [PyTorch's group ", name, is_described ? ", " + description : "", "]");
    return c10::make_intrusive<Backend>(communicator()->subgroup(ranks, note, timeout));
}

bool Backend::can_make_subgroups() const
{
    return communicator()->has_present_settings();
}

bool Backend::supportsSplitting() const
{
#ifdef C10D_BACKEND_HAS_RECONFIGURE
    return true;
#else
    /* Older releases would hand this backend to NCCL, as the one to split a new group from. */
    return !bound_device_id_ || bound_device_id_->is_cpu();
#endif
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store> & /*store*/,
                                                 const std::vector<int> &ranks,
                                                 const c10::intrusive_ptr<Options> &options)
{
    check_options(options.get());
    splits++;
    if (std::find(ranks.begin(), ranks.end(), rank_) == ranks.end())
        return nullptr;
    auto child = subgroup(ranks, options->group_name, description_in(*options), options->timeout);
    child->has_siblings = has_siblings;
    return child;
}

bool Backend::supportsShrinking() const
{
    return true;
}

/* PyTorch names the survivors, so they need no agreement, and nothing of the ranks that they leave out. */
c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<int64_t> &excluded, int flags,
                                                  const c10::intrusive_ptr<Options> &options)
{
    check_options(options.get());
    TORCH_CHECK_VALUE((flags & ~shrink_abort) == 0, "xylem: ", flags, " is not a flag of shrink_group");
    std::set<int64_t> left_out(excluded.begin(), excluded.end());
    std::vector<int> survivors;
    for (int rank : c10::irange(size_))
        if (!left_out.erase(rank))
            survivors.push_back(rank);
    TORCH_CHECK_VALUE(left_out.empty(), "xylem: the group has no rank ", *left_out.begin(), " to leave out");
    auto child = subgroup(survivors, "", "", options ? options->timeout : communicator()->timeout());
    if (flags & shrink_abort)
        abort();
    return child;
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE

namespace
{

std::string make_handle()
{
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), HOST_NAME_MAX);
    std::random_device random;
    return c10::str("xylem/", host.data(), "/", getpid(), "/", std::hex, random(), random());
}

void tell_python_of_new_ranks()
{
    pybind11::gil_scoped_acquire with_python;
    pybind11::module_::import("xylem_torch._groups").attr("follow_reconfiguration")();
}

std::vector<std::string> in_order(const c10d::ReconfigureOptions &options)
{
    if (const auto *list = std::get_if<std::vector<std::string>>(&options.handles))
        return *list;
    const auto &set = std::get<std::unordered_set<std::string>>(options.handles);
    std::vector<std::string> sorted(set.begin(), set.end());
    std::sort(sorted.begin(), sorted.end());
    return sorted;
}

} // namespace

void Backend::allow_reconfiguring(c10::intrusive_ptr<c10d::Store> store)
{
    store_ = std::move(store);
    handle_ = make_handle();
}

bool Backend::supportsReconfigure() const
{
    return static_cast<bool>(store_);
}

std::string Backend::get_reconfigure_handle() const
{
    TORCH_CHECK(store_, "xylem: to reconfigure a group, pass enable_reconfigure=True to init_process_group");
    return handle_;
}

/* The old communicator is closed and not aborted, so a rank that is still in its last call can finish it. */
WorkPointer Backend::reconfigure(const c10d::ReconfigureOptions &options)
{
    std::vector<std::string> handles = in_order(options);
    auto own = std::find(handles.begin(), handles.end(), get_reconfigure_handle());
    TORCH_CHECK_VALUE(own != handles.end(), "xylem: the handles to reconfigure with lack this process's own");
    TORCH_CHECK_VALUE(std::set(handles.begin(), handles.end()).size() == handles.size(),
                      "xylem: the handles to reconfigure with have one twice");
    Meeting meeting(static_cast<int>(own - handles.begin()), static_cast<int>(handles.size()),
                    options.timeout.value_or(options_->timeout));
    for (const auto &[name, value] : options.hints)
        meeting.set(name, value);
    TORCH_CHECK_VALUE(used_uuids_.insert(options.uuid).second, "xylem: the uuid ", options.uuid,
                      " has been used for this group; pass a new one");

    auto vacancy = Communicator::vacant(options_->timeout);
    /* The subgroups' ranks would no longer be those that PyTorch takes them for. */
    communicator()->close_descendants();
    take_on(vacancy);
    meeting.is_called_off = [&] { return vacancy->failure() != XYLEM_OK; };
    auto store = c10::make_intrusive<c10d::PrefixStore>(c10::str("xylem/reconfigure/", options.uuid), store_);
    auto successor = meeting.hold(*store, c10::Join(" ", handles));
    if (meeting.is_called_off())
        successor->abort();
    successor->set_timeout(options_->timeout);
    take_on(successor);
    rank_ = successor->rank;
    size_ = successor->size;
    sequence_ = 0;
    tell_python_of_new_ranks();
    return run_on_host({c10d::OpType::UNKNOWN, "xylem:reconfigure"}, {}, {}, [](Operation &) {});
}

#endif

} // namespace xylem
