/* The backend's life, what its operations have in common, messages and barriers. */
#include "backend.hpp"

#include "allocator.hpp"
#include "gpu_work.hpp"
#include "interrupts.hpp"
#include "streams.hpp"

#include <ATen/EmptyTensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>

namespace xylem
{

using c10d::OpType;

/* Copying a share of this size takes several times as long as starting a call. */
constexpr size_t large_share_bytes = 256 * 1024;

Backend::Backend(const std::shared_ptr<Communicator> &communicator)
    : Backend(communicator, communicator->rank, communicator->size)
{
}

Backend::Backend(const std::shared_ptr<Communicator> &communicator, int rank, int size)
    : c10d::Backend(rank, size), options_(c10::make_intrusive<Options>("xylem", communicator->timeout()))
{
    take_on(communicator);
    init();
}

/* This may hold Python's lock, which futures' callbacks need, so unlike `shutdown` it waits for none. */
static void retire(Communicator &communicator, GpuCalls &gpu_calls)
{
    if (communicator.is_inherited())
        return;
    gpu_calls.settle();
    communicator.close();
    gpu_calls.drain();
}

Backend::~Backend() // NOLINT(bugprone-exception-escape): a poll throws only in a forked child
{
    retire(*communicator_, *gpu_calls_);
}

void Backend::take_on(const std::shared_ptr<Communicator> &communicator)
{
    communicator->abort_hooks = abort_hooks_;
    auto calls = GpuCalls::create(communicator);
    std::unique_lock<std::mutex> lock(mutex_);
    auto former = std::exchange(communicator_, communicator);
    auto former_calls = std::exchange(gpu_calls_, calls);
    collectives_.clear();
    lock.unlock();
    if (former)
        retire(*former, *former_calls);
}

std::shared_ptr<Communicator> Backend::communicator() const
{
    std::lock_guard<std::mutex> lock(mutex_);
    return communicator_;
}

std::shared_ptr<GpuCalls> Backend::gpu_calls() const
{
    std::lock_guard<std::mutex> lock(mutex_);
    return gpu_calls_;
}

WorkPointer Backend::run(const Call &call, at::TensorList outputs, at::TensorList inputs,
                         c10::function_ref<void(Operation &)> start)
{
    at::TensorList some = inputs.empty() ? outputs : inputs;
    if (some.empty() || some[0].is_cpu() || !is_gpu(some[0].device()))
        return run_on_host(call, outputs, inputs, start);
    return run_on_gpu(call, some[0].device(), outputs, inputs, start);
}

WorkPointer Backend::run_on_host(const Call &call, at::TensorList outputs, at::TensorList inputs,
                                 c10::function_ref<void(Operation &)> start)
{
    communicator_->check_owner();
    auto operation = std::make_shared<HostOperation>(communicator_, call.title, !call.async);
    operation->staging.check_inputs(inputs, c10::kCPU);
    operation->staging.check_outputs(outputs, c10::kCPU);
    operation->outputs = outputs.vec();

    /* If `start` throws, the handle's destructor looks after what was started. */
    auto work = c10::make_intrusive<Work>(operation, rank_, call.type, call.title,
                                          inputs.empty() ? outputs : inputs, sequence_ + call.collective);
    operation->limit(call.timeout);
    try {
        start(*operation);
    } catch (const std::exception &) {
        operation->abandon();
        interrupts::raise_if_any();
        throw;
    }
    if (call.collective)
        operation->number(++sequence_);
    if (call.async)
        remember(call, operation);
    else
        work->wait(kNoTimeout);
    return work;
}

WorkPointer Backend::run_on_gpu(const Call &call, c10::Device device, at::TensorList outputs,
                                at::TensorList inputs, c10::function_ref<void(Operation &)> start)
{
    communicator_->check_owner();
    Staging checks(call.title);
    checks.check_inputs(inputs, device);
    checks.check_outputs(outputs, device);
    c10::DeviceGuard on_device(device);
    at::TensorList some = inputs.empty() ? outputs : inputs;
    /* With no memory to go by, xylem needs the thread to have a context, which this gives it. */
    if (std::all_of(some.begin(), some.end(), [](const at::Tensor &tensor) { return tensor.numel() == 0; }))
        current_stream(device).query();

    auto operation = gpu_calls_->prepare(call.title, device, call.collective);
    operation->outputs = outputs.vec();
    auto work = c10::make_intrusive<GpuWork>(operation, rank_, call.type, call.title, some,
                                             sequence_ + call.collective);
    {
        auto keep = c10::make_scope_exit([&] { gpu_calls_->keep(operation); });
        try {
            operation->start(start);
        } catch (const std::exception &) {
            communicator_->run_abort_hooks();
            throw;
        }
    }
    gpu_calls_->bind();
    sequence_ += call.collective;
    work->on_started();
    operation->limit(call.timeout);
    if (call.async) {
        operation->deliver_aside();
        join_batch(operation);
    } else {
        work->wait(kNoTimeout);
    }
    gpu_calls_->reap();
    return work;
}

void Backend::join_batch(const std::shared_ptr<Operation> &operation)
{
    std::lock_guard<std::mutex> lock(mutex_);
    if (coalesced_)
        coalesced_->push_back(operation);
}

void Backend::remember(const Call &call, const std::shared_ptr<Operation> &operation)
{
    std::lock_guard<std::mutex> lock(mutex_);
    if (coalesced_)
        coalesced_->push_back(operation);
    if (!call.collective)
        return;
    if (collectives_.size() == collectives_.capacity())
        std::erase_if(collectives_, [](const auto &collective) { return collective.expired(); });
    collectives_.push_back(operation);
}

Operations Backend::pending_on_host()
{
    Operations pending;
    std::lock_guard<std::mutex> lock(mutex_);
    for (const auto &collective : collectives_)
        if (auto operation = collective.lock())
            pending.push_back(std::move(operation));
    return pending;
}

int Backend::checked_root(const Call &call, int64_t root) const
{
    TORCH_CHECK(root >= 0 && root < size_, call.title, ": root ", root, " is not a rank; they run from 0 to ",
                size_ - 1);
    return static_cast<int>(root);
}

void Backend::check_length(const Call &call, at::TensorList list) const
{
    TORCH_CHECK(list.size() == static_cast<size_t>(size_), call.title, ": the list has ", list.size(),
                " tensors, and needs one for each of the ", size_, " ranks");
}

void Backend::check_list(const Call &call, at::TensorList list, const at::Tensor &own) const
{
    check_length(call, list);
    for (const at::Tensor &tensor : list)
        check_dtype(call, tensor, own);
    TORCH_CHECK(list[rank_].numel() == own.numel(), call.title, ": this rank's tensor in the list has ",
                list[rank_].numel(), " elements, and needs ", own.numel());
}

void Backend::check_pairs(const Call &call, at::TensorList wholes, at::TensorList parts) const
{
    TORCH_CHECK(wholes.size() == parts.size(), call.title, ": there must be an output for each input");
    for (size_t i = 0; i < wholes.size(); i++) {
        check_dtype(call, wholes[i], parts[i]);
        TORCH_CHECK(wholes[i].numel() == parts[i].numel() * size_, call.title, ": the whole tensor has ",
                    wholes[i].numel(), " elements, and needs ", parts[i].numel(), " for each of the ", size_,
                    " ranks");
    }
}

void Backend::check_dtype(const Call &call, const at::Tensor &tensor, const at::Tensor &model)
{
    TORCH_CHECK(tensor.dtype() == model.dtype(), call.title, ": the tensors must have one dtype, not ",
                tensor.dtype(), " and ", model.dtype());
}

bool Backend::has_large_shares(at::TensorList list)
{
    size_t bytes = 0;
    for (const at::Tensor &tensor : list)
        bytes += tensor.nbytes();
    return bytes >= list.size() * large_share_bytes && list[0].is_cpu();
}

WorkPointer Backend::send(Tensors &tensors, int peer, int tag)
{
    Call call(OpType::SEND, "xylem:send");
    return run(call, {}, call.only(tensors), [&](Operation &operation) {
        Buffer in = operation.staging.read(tensors);
        operation.outputs = tensors;
        operation.issue(xylem_send, in.data, in.count(), in.type, peer, tag);
    });
}

WorkPointer Backend::recv(Tensors &tensors, int peer, int tag)
{
    Call call(OpType::RECV, "xylem:recv");
    return run(call, call.only(tensors), {}, [&](Operation &operation) {
        Buffer out = operation.staging.write(tensors);
        operation.source = peer;
        operation.issue(xylem_recv, out.data, out.count(), out.type, peer, tag);
    });
}

WorkPointer Backend::recvAnysource(Tensors &tensors, int tag)
{
    Call call(OpType::RECVANYSOURCE, "xylem:recvAnySource");
    return run(call, call.only(tensors), {}, [&](Operation &operation) {
        Buffer out = operation.staging.write(tensors);
        operation.issue(xylem_recv_any, out.data, out.count(), out.type, &operation.source, tag);
    });
}

WorkPointer Backend::barrier_on_host(const c10d::BarrierOptions &options)
{
    return run_on_host({OpType::BARRIER, "xylem:barrier", options}, {}, {}, [&](Operation &operation) {
        operation.follow(pending_on_host());
        operation.issue(xylem_barrier);
    });
}

/* As with Gloo and NCCL, earlier collectives have ended when a barrier has. As with NCCL, so has the earlier
 * work of every rank's current stream. A barrier alone does not bind a group to a GPU. */
WorkPointer Backend::barrier(const c10d::BarrierOptions &options)
{
    communicator_->check_owner();
    if (std::optional<c10::Device> device = gpu_calls_->device())
        return run_on_gpu({OpType::BARRIER, "xylem:barrier", options}, *device, {}, {},
                          [&](Operation &operation) {
                              Operations earlier = gpu_calls_->collectives(), on_host = pending_on_host();
                              earlier.insert(earlier.end(), on_host.begin(), on_host.end());
                              operation.follow(std::move(earlier));
                              operation.issue(xylem_barrier);
                          });
    bool names_gpu = options.device && is_gpu(*options.device);
    if (std::optional<c10::Device> device = names_gpu ? options.device : gpu_in_use())
        current_stream(*device).synchronize();
    return barrier_on_host(options);
}

/* Every barrier of xylem's names a rank that is late. This one is for the hosts, and waits for no stream. */
void Backend::monitoredBarrier(const c10d::BarrierOptions &options, bool /*wait_all_ranks*/)
{
    c10d::BarrierOptions blocking = options;
    blocking.asyncOp = false;
    barrier_on_host(blocking);
}

/* Operations start at once all the same. They only share a handle. */
void Backend::startCoalescing()
{
    std::lock_guard<std::mutex> lock(mutex_);
    if (!coalesced_)
        coalesced_.emplace();
}

WorkPointer Backend::endCoalescing()
{
    std::unique_lock<std::mutex> lock(mutex_);
    auto members = std::exchange(coalesced_, std::nullopt);
    lock.unlock();
    TORCH_CHECK(members, "xylem: coalescing was ended without being started");
    Call call(OpType::COALESCED, "xylem:coalesced");
    auto follow_members = [&](Operation &operation) { operation.follow(*members); };
    for (const auto &member : *members)
        if (const auto *on_gpu = dynamic_cast<const GpuOperation *>(member.get()))
            return run_on_gpu(call, on_gpu->device(), {}, {}, follow_members);
    return run_on_host(call, {}, {}, follow_members);
}

bool Backend::supportsTensorAlloc(c10::DeviceIndex /*device*/)
{
    return true;
}

at::Tensor Backend::allocateTensor(long size, at::TensorOptions options)
{
    /* A GPU's memory is staged whoever allocated it. */
    if (is_gpu(options.device()))
        return at::empty({size}, options);
    TORCH_CHECK(options.device().is_cpu(), "xylem allocates CPU and CUDA tensors, not ones on ",
                options.device());
    return at::detail::empty_generic({size}, &allocator(), c10::DispatchKeySet(c10::DispatchKey::CPU),
                                     options.dtype().toScalarType(), std::nullopt);
}

std::shared_ptr<c10::Allocator> Backend::getMemAllocator()
{
    return {&allocator(), [](c10::Allocator *) {}};
}

const std::string Backend::getBackendName() const
{
    return options_->backend;
}

c10::intrusive_ptr<c10d::Backend::Options> Backend::getBackendOptions()
{
    return options_;
}

/* Every rank counts from 0, so there is nothing to agree on. */
void Backend::setSequenceNumberForGroup()
{
}

uint64_t Backend::getSequenceNumberForGroup()
{
    return sequence_;
}

void Backend::setTimeout(Milliseconds timeout)
{
    communicator()->set_timeout(timeout);
    options_->timeout = timeout;
}

c10d::ErrorType Backend::getError()
{
    auto present = communicator();
    present->report_failure();
    present->run_abort_hooks();
    switch (present->failure()) {
    case XYLEM_OK:
        return c10d::ErrorType::SUCCESS;
    case XYLEM_ERR_TIMEOUT:
        return c10d::ErrorType::TIMEOUT;
    case XYLEM_ERR_PEER_LOST:
        return c10d::ErrorType::REMOTE_ERROR;
    default:
        return c10d::ErrorType::COMM_ERROR;
    }
}

void Backend::waitForPendingWorks()
{
    for (const auto &operation : pending_on_host())
        operation->wait();
    gpu_calls()->finish_owed();
}

void Backend::abort()
{
    auto present = communicator();
    present->abort();
    present->run_abort_hooks();
}

/* Other ranks count on the collectives that this one has started. Pending messages are aborted, but for
 * those on a GPU that were waited for, which the program takes as done. */
void Backend::shutdown()
{
    auto present = communicator();
    if (present->is_inherited())
        return;
    waitForPendingWorks();
    std::exception_ptr failure = gpu_calls()->take_untold_failure();
    if (present->close() != XYLEM_OK && !failure)
        failure = present->last_error();
    gpu_calls()->drain();
    if (failure)
        std::rethrow_exception(failure);
}

#ifdef C10D_BACKEND_HAS_HOOKS

bool Backend::supportsAbortHooks() const
{
    return true;
}

void Backend::registerAbortHook(int64_t id, c10d::AbortHook hook)
{
    abort_hooks_->add(id, std::move(hook));
}

void Backend::unregisterAbortHook(int64_t id)
{
    abort_hooks_->remove(id);
}

#endif

} // namespace xylem
