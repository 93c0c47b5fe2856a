/* Finds streams and their handles. */
#include "streams.hpp"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace xylem
{
namespace
{

/* Only in a template can a missing member be tested for. */
template <class Stream> void *native_handle_of(const Stream &stream)
{
    if constexpr (requires { stream.native_handle(); })
        return stream.native_handle();
    else
        TORCH_CHECK(false, "xylem: CUDA tensors need PyTorch 2.11 or later; upgrade it and rebuild xylem, or "
                           "use the backend \"cpu:xylem,cuda:nccl\"");
}

bool allocator_has_started(c10::DeviceType type)
{
    try {
        auto *allocator = dynamic_cast<c10::DeviceAllocator *>(c10::GetAllocator(type));
        return allocator && allocator->initialized();
    } catch (const c10::Error &) {
        return false; /* an extension's device need not have an allocator */
    }
}

} // namespace

bool is_gpu(c10::Device device)
{
    return device.is_cuda() || device.is_privateuseone();
}

c10::Stream current_stream(c10::Device device)
{
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

c10::Stream stream_from_pool(c10::Device device)
{
    return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
}

void *handle_of(c10::Stream stream)
{
    return native_handle_of(stream);
}

std::optional<c10::Device> gpu_in_use()
{
    std::optional<c10::DeviceType> type = at::accelerator::getAccelerator();
    if (!type || !is_gpu(*type) || !allocator_has_started(*type))
        return std::nullopt;
    c10::Device device = c10::impl::VirtualGuardImpl(*type).getDevice();
    if (!at::globalContext().getAcceleratorHooksInterface(*type).hasPrimaryContext(device.index()))
        return std::nullopt;
    return device;
}

} // namespace xylem
