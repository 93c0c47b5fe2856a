/* The backend's life, what its operations have in common, messages and barriers. */
#include "backend.hpp"

#include "allocator.hpp"

#include <ATen/EmptyTensor.h>

namespace xylem
{

using c10d::OpType;

/* Copying a share of this size takes several times as long as starting a call. */
constexpr size_t large_share_bytes = 256 * 1024;

Backend::Backend(std::shared_ptr<Communicator> communicator, int rank, int size)
    : c10d::Backend(rank, size), communicator_(std::move(communicator)),
      options_(c10::make_intrusive<Options>("xylem", communicator_->timeout()))
{
    init();
}

/* This may hold Python's lock, which futures' callbacks need, so unlike `shutdown` it waits for nothing. */
Backend::~Backend()
{
    communicator_->close();
}

WorkPointer Backend::run(const Call &call, at::TensorList outputs, at::TensorList inputs,
                         c10::function_ref<void(Operation &)> start)
{
    communicator_->check_owner();
    auto operation = std::make_shared<Operation>(communicator_, call.title, !call.async);
    operation->staging.check_inputs(inputs);
    operation->staging.check_outputs(outputs);
    operation->outputs = outputs.vec();

    /* If `start` throws, the handle's destructor looks after what was started. */
    auto work = c10::make_intrusive<Work>(operation, rank_, call.type, call.title,
                                          inputs.empty() ? outputs : inputs, sequence_ + call.collective);
    operation->limit(call.timeout);
    try {
        start(*operation);
    } catch (const std::exception &) {
        operation->abandon();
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

std::vector<std::shared_ptr<Operation>> Backend::pending_collectives()
{
    std::vector<std::shared_ptr<Operation>> pending;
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
    return bytes >= list.size() * large_share_bytes;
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

/* As with Gloo and NCCL, earlier collectives have ended when a barrier has. */
WorkPointer Backend::barrier(const c10d::BarrierOptions &options)
{
    return run({OpType::BARRIER, "xylem:barrier", options}, {}, {}, [&](Operation &operation) {
        operation.follow(pending_collectives());
        operation.issue(xylem_barrier);
    });
}

/* Every barrier of xylem's names a rank that is late. */
void Backend::monitoredBarrier(const c10d::BarrierOptions &options, bool /*wait_all_ranks*/)
{
    c10d::BarrierOptions blocking = options;
    blocking.asyncOp = false;
    barrier(blocking);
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
    return run({OpType::COALESCED, "xylem:coalesced"}, {}, {},
               [&](Operation &operation) { operation.follow(std::move(*members)); });
}

bool Backend::supportsTensorAlloc(c10::DeviceIndex /*device*/)
{
    return true;
}

at::Tensor Backend::allocateTensor(long size, at::TensorOptions options)
{
    TORCH_CHECK(options.device().is_cpu(), "xylem allocates CPU tensors, not ones on ", options.device());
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
    communicator_->set_timeout(timeout);
    options_->timeout = timeout;
}

c10d::ErrorType Backend::getError()
{
    switch (communicator_->failure()) {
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
    for (const auto &operation : pending_collectives())
        operation->wait();
}

void Backend::abort()
{
    communicator_->abort();
}

/* Other ranks count on the collectives that this one has started. Pending messages are aborted. */
void Backend::shutdown()
{
    if (communicator_->is_inherited())
        return;
    waitForPendingWorks();
    check(communicator_->close());
}

xylem_stats Backend::statistics()
{
    return communicator_->statistics();
}

} // namespace xylem
