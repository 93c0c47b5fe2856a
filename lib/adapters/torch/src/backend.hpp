/* The c10d::Backend. Its collectives are in reductions.cpp and movements.cpp, and its changes of ranks in
 * membership.cpp. */
#pragma once

#include "gpu_calls.hpp"
#include "work.hpp"

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace xylem
{

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;
using WorkPointer = c10::intrusive_ptr<c10d::Work>;

/* Where PyTorch has two names for a call, this overrides the older, to which the newer forwards. */
class Backend final : public c10d::Backend
{
  public:
    explicit Backend(const std::shared_ptr<Communicator> &communicator);
    Backend(const std::shared_ptr<Communicator> &communicator, int rank, int size);
    ~Backend() override; // NOLINT(bugprone-exception-escape)

    WorkPointer allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    WorkPointer allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    WorkPointer allreduce_coalesced(Tensors &tensors,
                                    const c10d::AllreduceCoalescedOptions &options) override;
    WorkPointer reduce(Tensors &tensors, const c10d::ReduceOptions &options) override;
    WorkPointer reduce_scatter(Tensors &outputs, TensorLists &inputs,
                               const c10d::ReduceScatterOptions &options) override;
    WorkPointer _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                     const c10d::ReduceScatterOptions &options) override;
    WorkPointer reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                const c10d::ReduceScatterOptions &options) override;

    WorkPointer broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override;
    WorkPointer allgather(TensorLists &outputs, Tensors &inputs,
                          const c10d::AllgatherOptions &options) override;
    WorkPointer _allgather_base(at::Tensor &output, at::Tensor &input,
                                const c10d::AllgatherOptions &options) override;
    WorkPointer allgather_coalesced(TensorLists &outputs, Tensors &inputs,
                                    const c10d::AllgatherOptions &options) override;
    WorkPointer allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                const c10d::AllgatherOptions &options) override;
    WorkPointer gather(TensorLists &outputs, Tensors &inputs, const c10d::GatherOptions &options) override;
    /* No `override`, since older releases of PyTorch lack this call. */
    WorkPointer gather_into_tensor(at::Tensor &output, at::Tensor &input, // NOLINT(clang-diagnostic-*)
                                   const c10d::GatherOptions &options);
    WorkPointer scatter(Tensors &outputs, TensorLists &inputs, const c10d::ScatterOptions &options) override;
    WorkPointer alltoall_base(at::Tensor &output, at::Tensor &input, std::vector<int64_t> &output_splits,
                              std::vector<int64_t> &input_splits,
                              const c10d::AllToAllOptions &options) override;
    WorkPointer alltoall(Tensors &outputs, Tensors &inputs, const c10d::AllToAllOptions &options) override;

    WorkPointer send(Tensors &tensors, int peer, int tag) override;
    WorkPointer recv(Tensors &tensors, int peer, int tag) override;
    WorkPointer recvAnysource(Tensors &tensors, int tag) override;
    WorkPointer barrier(const c10d::BarrierOptions &options) override;
    void monitoredBarrier(const c10d::BarrierOptions &options, bool wait_all_ranks) override;
    void startCoalescing() override;
    WorkPointer endCoalescing() override;

    bool supportsTensorAlloc(c10::DeviceIndex device) override;
    at::Tensor allocateTensor(long size, at::TensorOptions options) override;
    std::shared_ptr<c10::Allocator> getMemAllocator() override;

    const std::string getBackendName() const override;
    c10::intrusive_ptr<Options> getBackendOptions() override;
    void setSequenceNumberForGroup() override;
    uint64_t getSequenceNumberForGroup() override;
    void setTimeout(Milliseconds timeout) override;
    c10d::ErrorType getError() override;
    void waitForPendingWorks() override;
    void abort() override;
    void shutdown() override;

    bool supportsSplitting() const override;
    c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store> &store,
                                            const std::vector<int> &ranks,
                                            const c10::intrusive_ptr<Options> &options) override;
    bool supportsShrinking() const override;
    c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t> &excluded, int flags,
                                             const c10::intrusive_ptr<Options> &options) override;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
    void allow_reconfiguring(c10::intrusive_ptr<c10d::Store> store);
    bool supportsReconfigure() const override;
    std::string get_reconfigure_handle() const override;
    WorkPointer reconfigure(const c10d::ReconfigureOptions &options) override;
#endif
#ifdef C10D_BACKEND_HAS_HOOKS
    bool supportsAbortHooks() const override;
    void registerAbortHook(int64_t id, c10d::AbortHook hook) override;
    void unregisterAbortHook(int64_t id) override;
#endif

    bool can_make_subgroups() const;
    c10::intrusive_ptr<Backend> subgroup(const std::vector<int> &ranks, const std::string &name,
                                         const std::string &description, Milliseconds timeout);
    std::shared_ptr<Communicator> communicator() const;

    bool has_siblings = false; /* other backends in its group, for which foreign options may be meant */
    std::atomic<unsigned> splits{0};

  private:
    struct Call {
        c10d::OpType type;
        const char *title; /* for the profiler and for errors */
        bool async = true;
        Milliseconds timeout = c10d::kUnsetTimeout;
        bool collective = true;

        /* Messages have no options. */
        Call(c10d::OpType call_type, const char *call_title)
            : type(call_type), title(call_title), collective(false)
        {
        }

        template <class CallOptions>
        Call(c10d::OpType call_type, const char *call_title, const CallOptions &options)
            : type(call_type), title(call_title), async(options.asyncOp), timeout(options.timeout)
        {
            if constexpr (requires { options.config; })
                TORCH_CHECK_VALUE(!options.config || options.config->empty(), title,
                                  ": xylem cannot honour a config for one call; pass none");
        }

        /* PyTorch passes a list, from the days of several GPUs to a process. */
        template <class Item> Item &only(std::vector<Item> &items) const
        {
            TORCH_CHECK(items.size() == 1, title, ": pass one tensor or list for each rank, not ",
                        items.size());
            return items[0];
        }
    };

    /* Checks the tensors, and has `start` issue xylem's calls. */
    WorkPointer run(const Call &call, at::TensorList outputs, at::TensorList inputs,
                    c10::function_ref<void(Operation &)> start);
    WorkPointer run_on_host(const Call &call, at::TensorList outputs, at::TensorList inputs,
                            c10::function_ref<void(Operation &)> start);
    WorkPointer run_on_gpu(const Call &call, c10::Device device, at::TensorList outputs,
                           at::TensorList inputs, c10::function_ref<void(Operation &)> start);
    std::shared_ptr<GpuCalls> gpu_calls() const;
    /* Closes the communicator that it had. */
    void take_on(const std::shared_ptr<Communicator> &communicator);
    void check_options(const Options *options) const;
    void remember(const Call &call, const std::shared_ptr<Operation> &operation);
    void join_batch(const std::shared_ptr<Operation> &operation);
    Operations pending_on_host();
    WorkPointer barrier_on_host(const c10d::BarrierOptions &options);

    WorkPointer allreduce_sparse_through_host(Tensors &tensors, const c10d::AllreduceOptions &options);
    WorkPointer allreduce_each(const Call &call, at::TensorList tensors, const c10d::ReduceOp &op);
    WorkPointer reduce_scatter_each(const Call &call, at::TensorList outputs, at::TensorList inputs,
                                    const c10d::ReduceOp &op);
    WorkPointer allgather_each(const Call &call, at::TensorList outputs, at::TensorList inputs);
    void start_allgather(Operation &operation, at::TensorList outputs, const at::Tensor &input) const;

    int checked_root(const Call &call, int64_t root) const;
    /* A list has a tensor for each rank, of which this rank's is like `own`. */
    void check_list(const Call &call, at::TensorList list, const at::Tensor &own) const;
    void check_length(const Call &call, at::TensorList list) const;
    /* Each whole has room for its part from every rank. */
    void check_pairs(const Call &call, at::TensorList wholes, at::TensorList parts) const;
    static void check_dtype(const Call &call, const at::Tensor &tensor, const at::Tensor &model);
    /* Whether a call for each share costs less than packing them. On a GPU it never does. Otherwise only
     * sizes decide, so ranks agree. */
    static bool has_large_shares(at::TensorList list);

    const std::shared_ptr<AbortHooks> abort_hooks_ = std::make_shared<AbortHooks>();
    const c10::intrusive_ptr<Options> options_;
    std::atomic<uint64_t> sequence_{0}; /* counts collectives, and so is the same on all ranks */

    c10::intrusive_ptr<c10d::Store> store_; /* null unless it may be reconfigured */
    std::string handle_;
    std::set<int64_t> used_uuids_;

    /* No operation starts during `take_on`, so those read the first two without the lock. */
    mutable std::mutex mutex_;
    std::shared_ptr<Communicator> communicator_;
    std::shared_ptr<GpuCalls> gpu_calls_;
    std::vector<std::weak_ptr<Operation>> collectives_;
    std::optional<Operations> coalesced_;
};

} // namespace xylem
