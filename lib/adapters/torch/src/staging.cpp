/* Chooses between a tensor's own memory and a packed copy. */
#include "staging.hpp"

#include "overlap.hpp"
#include "streams.hpp"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace xylem
{
namespace
{

size_t bytes_of(xylem_type type)
{
    switch (type) {
    case XYLEM_INT8:
    case XYLEM_UINT8:
        return 1;
    case XYLEM_INT16:
    case XYLEM_UINT16:
    case XYLEM_FLOAT16:
    case XYLEM_BFLOAT16:
        return 2;
    case XYLEM_INT32:
    case XYLEM_UINT32:
    case XYLEM_FLOAT32:
        return 4;
    default:
        return 8;
    }
}

/* Whether the memory holds the values, in order. */
bool is_flat(const at::Tensor &tensor)
{
    return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

/* PyTorch cannot copy some of its rarer dtypes between layouts, so they are copied as integers. */
at::Tensor copyable(const at::Tensor &tensor)
{
    if (arithmetic_type(tensor.scalar_type()) || tensor.is_neg() || tensor.itemsize() > 2)
        return tensor;
    return tensor.view(tensor.itemsize() == 1 ? at::kByte : at::kShort);
}

} // namespace

std::optional<xylem_type> arithmetic_type(at::ScalarType dtype)
{
    switch (c10::toRealValueType(dtype)) {
    case at::kChar:
        return XYLEM_INT8;
    case at::kBool:
    case at::kByte:
        return XYLEM_UINT8;
    case at::kShort:
        return XYLEM_INT16;
    case at::kUInt16:
        return XYLEM_UINT16;
    case at::kInt:
        return XYLEM_INT32;
    case at::kUInt32:
        return XYLEM_UINT32;
    case at::kLong:
        return XYLEM_INT64;
    case at::kUInt64:
        return XYLEM_UINT64;
    case at::kHalf:
        return XYLEM_FLOAT16;
    case at::kBFloat16:
        return XYLEM_BFLOAT16;
    case at::kFloat:
        return XYLEM_FLOAT32;
    case at::kDouble:
        return XYLEM_FLOAT64;
    default:
        return std::nullopt;
    }
}

at::Tensor apart_from(const at::Tensor &tensor, at::TensorList others)
{
    Unobserved unobserved;
    auto is_alias = [&](const at::Tensor &other) { return tensor.is_alias_of(other); };
    return std::any_of(others.begin(), others.end(), is_alias) ? tensor.clone() : tensor;
}

size_t Buffer::count() const
{
    return counts.empty() ? 0 : counts[0];
}

char *Buffer::share(size_t index) const
{
    return data ? data + offsets[index] * element_bytes : nullptr;
}

char *Buffer::part(size_t index, size_t parts) const
{
    return data ? data + count() / parts * index * element_bytes : nullptr;
}

Staging::Staging(const char *operation) : operation_(operation)
{
}

void Staging::check_inputs(at::TensorList tensors, c10::Device device) const
{
    for (const at::Tensor &tensor : tensors) {
        TORCH_CHECK(tensor.is_cpu() || is_gpu(tensor.device()), operation_,
                    ": this backend takes CPU and CUDA tensors, and this one is on ", tensor.device(),
                    "; call .cpu() first");
        TORCH_CHECK(tensor.device() == device || (tensor.is_cpu() && device.is_cpu()), operation_,
                    ": the tensors must be on one device, not ", device, " and ", tensor.device());
        TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested(), operation_,
                    ": sparse, nested and MKL-DNN tensors are not supported here; pass a dense one");
        TORCH_CHECK(!tensor.is_quantized(), operation_,
                    ": a quantized tensor's scale would be left behind; pass its int_repr()");
        TORCH_CHECK(tensor.numel() == 0 || (tensor.has_storage() && tensor.storage().data()), operation_,
                    ": the tensor has no memory; its storage may have been freed by resize_(0)");
    }
}

void Staging::check_outputs(at::TensorList tensors, c10::Device device) const
{
    check_inputs(tensors, device);
    if (tensors.size() == 1 && tensors[0].is_contiguous())
        return;
    std::vector<const at::TensorBase *> all;
    for (const at::Tensor &tensor : tensors)
        all.push_back(&tensor);
    TORCH_CHECK(!elements_overlap(std::move(all)), operation_,
                ": elements of the output overlap in memory, as in an expanded tensor or a list that repeats "
                "one; clone() each output first");
}

Buffer Staging::read(at::TensorList tensors, const void *twin)
{
    return place(tensors, {.reads = true, .writes = false}, twin);
}

Buffer Staging::write(at::TensorList tensors, const void *twin)
{
    return place(tensors, {.reads = false, .writes = true}, twin);
}

Buffer Staging::update(const at::Tensor &tensor)
{
    return place(tensor, {.reads = true, .writes = true}, nullptr);
}

Buffer Staging::place(at::TensorList tensors, Access access, const void *twin)
{
    Buffer buffer;
    if (tensors.empty())
        return buffer;
    buffer.type = arithmetic_type(tensors[0].scalar_type()).value_or(XYLEM_UINT8);
    buffer.element_bytes = bytes_of(buffer.type);
    for (const at::Tensor &tensor : tensors)
        buffer.counts.push_back(tensor.nbytes() / buffer.element_bytes);
    buffer.offsets.resize(tensors.size());
    if (!use_directly(tensors, access, twin, buffer))
        use_copy(tensors, access, buffer);
    return buffer;
}

/* xylem may register all that lies between a buffer's shares, so they must be in one storage. */
bool Staging::use_directly(at::TensorList tensors, Access access, const void *twin, Buffer &buffer)
{
    const at::Tensor *first = nullptr;
    Range range{nullptr, nullptr, access.writes};
    for (const at::Tensor &tensor : tensors) {
        if (tensor.numel() == 0)
            continue;
        if (!is_flat(tensor) || (first && !tensor.is_alias_of(*first)))
            return false;
        /* Asking for a mutable pointer gives a copy-on-write tensor memory of its own. */
        auto *start = static_cast<const char *>(access.writes ? tensor.data_ptr() : tensor.const_data_ptr());
        range.start = first ? std::min(range.start, start) : start;
        range.end = std::max(range.end, start + tensor.nbytes());
        first = first ? first : &tensor;
    }
    if (!first)
        return true;

    bool excused = range.start == twin;
    for (const Range &other : ranges_) {
        bool clash = (range.written || other.written) && range.start < other.end && other.start < range.end;
        if (clash && !std::exchange(excused, false))
            return false;
    }
    for (size_t i = 0; i < tensors.size(); i++)
        if (buffer.counts[i])
            buffer.offsets[i] =
                (static_cast<const char *>(tensors[i].const_data_ptr()) - range.start) / buffer.element_bytes;
    buffer.data = const_cast<char *>(range.start);
    ranges_.push_back(range);
    held_.push_back(first->storage());
    return true;
}

void Staging::use_copy(at::TensorList tensors, Access access, Buffer &buffer)
{
    Unobserved unobserved;
    int64_t total = 0, offset = 0;
    for (const at::Tensor &tensor : tensors)
        total += tensor.numel();
    at::Tensor packed = at::empty({total}, tensors[0].options());
    for (size_t i = 0; i < tensors.size(); i++) {
        at::Tensor own = copyable(tensors[i]);
        at::Tensor share = packed.narrow(0, offset, own.numel()).view(own.scalar_type()).view(own.sizes());
        buffer.offsets[i] = offset * own.itemsize() / buffer.element_bytes;
        offset += own.numel();
        if (access.reads)
            share.copy_(own);
        if (access.writes)
            deliveries_.emplace_back(std::move(own), std::move(share));
    }
    buffer.data = static_cast<char *>(packed.data_ptr());
    held_.push_back(packed.storage());
}

void Staging::deliver() const
{
    if (deliveries_.empty())
        return;
    Unobserved unobserved;
    for (const auto &[to, from] : deliveries_)
        to.copy_(from);
}

bool Staging::has_deliveries() const
{
    return !deliveries_.empty();
}

void Staging::release()
{
    held_.clear();
    deliveries_.clear();
}

} // namespace xylem
