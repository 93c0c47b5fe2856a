/* What the files of the stand-in device share. It is PyTorch's PrivateUse1, on the stand-in for CUDA's
 * driver. */
#pragma once

#include "../../support/cuda/stand_in.h"

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

namespace stand_in
{

inline c10::Device only_device()
{
    return {c10::kPrivateUse1, 0};
}

/* As CUDA's runtime does, this first gives the thread a context. */
#define DRIVER(call) (stand_in::enter_context(), stand_in::require_success(call, #call))
void enter_context();
void require_success(CUresult result, const char *call);

CUstream handle_of(c10::Stream stream);
CUstream current_handle();

c10::Allocator &allocator();
/* Once the memory is freed, it is not reused until that stream has done its work so far. */
void record_use(const c10::DataPtr &memory, c10::Stream stream);

} // namespace stand_in
