/* The stand-in device's streams and events. */
#include "device.hpp"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>

namespace stand_in
{
namespace
{

/* As for CUDA, streams are dealt in turn from a pool. Number 0 is the default stream, whose handle is null.
 */
constexpr int pool_size = 32;
thread_local c10::StreamId current_id = 0;

c10::Stream numbered(c10::StreamId id)
{
    return c10::Stream(c10::Stream::UNSAFE, only_device(), id);
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override
    {
        return c10::kPrivateUse1;
    }
    c10::DeviceIndex deviceCount() const noexcept override
    {
        return 1;
    }
    c10::Device getDevice() const override
    {
        return only_device();
    }
    c10::Device exchangeDevice(c10::Device) const override
    {
        return only_device();
    }
    void setDevice(c10::Device) const override
    {
    }
    void uncheckedSetDevice(c10::Device) const noexcept override
    {
    }
    void synchronizeDevice(c10::DeviceIndex) const override
    {
        DRIVER(cuCtxSynchronize());
    }

    c10::Stream getStream(c10::Device) const override
    {
        return numbered(current_id);
    }
    c10::Stream getDefaultStream(c10::Device) const override
    {
        return numbered(0);
    }
    c10::Stream getNewStream(c10::Device device, int) const override
    {
        return getStreamFromGlobalPool(device, false);
    }
    c10::Stream getStreamFromGlobalPool(c10::Device, bool) const override
    {
        static std::atomic<int> dealt;
        return numbered(1 + dealt++ % pool_size);
    }
    c10::Stream exchangeStream(c10::Stream stream) const override
    {
        return numbered(std::exchange(current_id, stream.id()));
    }
    void *getStreamNativeHandle(c10::Stream stream) const override
    {
        return handle_of(stream);
    }
    bool queryStream(const c10::Stream &stream) const override
    {
        enter_context();
        return cuStreamQuery(handle_of(stream)) == CUDA_SUCCESS;
    }
    void synchronizeStream(const c10::Stream &stream) const override
    {
        DRIVER(cuStreamSynchronize(handle_of(stream)));
    }
    void recordDataPtrOnStream(const c10::DataPtr &memory, const c10::Stream &stream) const override
    {
        record_use(memory, stream);
    }

    void record(void **event, const c10::Stream &stream, c10::DeviceIndex, c10::EventFlag) const override
    {
        if (!*event)
            DRIVER(cuEventCreate(reinterpret_cast<CUevent *>(event), 0));
        DRIVER(cuEventRecord(static_cast<CUevent>(*event), handle_of(stream)));
    }
    void block(void *event, const c10::Stream &stream) const override
    {
        if (event)
            DRIVER(cuStreamWaitEvent(handle_of(stream), static_cast<CUevent>(event), 0));
    }
    bool queryEvent(void *event) const override
    {
        return !event || cuEventQuery(static_cast<CUevent>(event)) == CUDA_SUCCESS;
    }
    void synchronizeEvent(void *event) const override
    {
        if (event)
            DRIVER(cuEventSynchronize(static_cast<CUevent>(event)));
    }
    void destroyEvent(void *event, c10::DeviceIndex) const noexcept override
    {
        if (event)
            cuEventDestroy(static_cast<CUevent>(event));
    }
};

} // namespace

void require_success(CUresult result, const char *call)
{
    TORCH_CHECK(result == CUDA_SUCCESS, call, " gave ", static_cast<int>(result));
}

void enter_context()
{
    CUcontext context;
    require_success(cuInit(0), "cuInit");
    require_success(cuDevicePrimaryCtxRetain(&context, 0), "cuDevicePrimaryCtxRetain");
    require_success(cuCtxSetCurrent(context), "cuCtxSetCurrent");
}

CUstream handle_of(c10::Stream stream)
{
    static const auto handles = [] {
        std::array<CUstream, pool_size + 1> made{};
        for (int id = 1; id <= pool_size; id++)
            DRIVER(cuStreamCreate(&made[id], CU_STREAM_NON_BLOCKING));
        return made;
    }();
    return handles.at(stream.id());
}

CUstream current_handle()
{
    return handle_of(numbered(current_id));
}

extern "C" void stand_in_register_guard()
{
    static auto *guard = new Guard;
    c10::impl::registerDeviceGuard(c10::kPrivateUse1, guard);
}

} // namespace stand_in
