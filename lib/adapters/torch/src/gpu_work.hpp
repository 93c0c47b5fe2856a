/* PyTorch's handle on an operation on a GPU, with the meanings that NCCL's has. */
#pragma once

#include "gpu_operation.hpp"

namespace xylem
{

class GpuWork final : public RecordedWork
{
  public:
    GpuWork(std::shared_ptr<GpuOperation> operation, int rank, c10d::OpType type, const char *title,
            at::TensorList inputs, uint64_t sequence);
    ~GpuWork() override;

    /* Ends the profiler's record, and takes the outputs, so that they do not outlive the handle. */
    void on_started();

    bool isCompleted() override;
    bool isSuccess() const override;
    std::exception_ptr exception() const override;
    int sourceRank() const override;
    std::vector<at::Tensor> result() override;
    bool wait(Milliseconds timeout) override;
    void synchronize() override;
    void blockCurrentStream() override;
    FuturePointer getFuture() override;
    uint64_t getSequencenumber() const override;

  private:
    void watch_closely() override;
    void raise_if_failed() const;
    void complete_in_stream_order(c10::ivalue::Future &future);
    void after_end(std::function<void(GpuOperation &)> task);

    const std::shared_ptr<GpuOperation> operation_;
    const char *title_;
    const uint64_t sequence_;
    std::vector<at::Tensor> outputs_;
    FuturePointer future_; /* under the base's lock */
};

} // namespace xylem
