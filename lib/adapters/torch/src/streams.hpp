/* PyTorch's GPUs and streams, through the interfaces that every build of it has. */
#pragma once

#include <c10/core/Stream.h>

#include <optional>

namespace xylem
{

/* CUDA, or an extension's device, whose memory and streams must then be CUDA's. */
bool is_gpu(c10::Device device);

c10::Stream current_stream(c10::Device device);
c10::Stream stream_from_pool(c10::Device device);

/* The CUstream. */
void *handle_of(c10::Stream stream);

/* The current GPU, if this process has used it. Asking loads no driver, and makes no context. */
std::optional<c10::Device> gpu_in_use();

} // namespace xylem
