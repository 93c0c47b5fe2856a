/* Turns tensors of any layout into the flat buffers of the C API, copying only where it must. */
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/SmallVector.h>

#include <xylem.h>

#include <optional>

namespace xylem
{

/* The type in which xylem adds that dtype, if it can. A complex number is two elements. */
std::optional<xylem_type> arithmetic_type(at::ScalarType dtype);

/* In its scope, tensor operations are hidden from autograd, inference mode and Python's dispatch modes. */
struct Unobserved {
    c10::impl::ExcludeDispatchKeyGuard guard{c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                             c10::python_ks};
};

/* The tensor, or a copy if it has the storage of any of the others. */
at::Tensor apart_from(const at::Tensor &tensor, at::TensorList others);

using Counts = c10::SmallVector<size_t, 4>;

/* A share for each tensor, with its elements in row-major order. Counts and offsets are in `type`. */
struct Buffer {
    char *data = nullptr;
    xylem_type type = XYLEM_UINT8;
    size_t element_bytes = 1;
    Counts counts, offsets;

    size_t count() const;
    char *share(size_t index) const;
    char *part(size_t index, size_t parts) const; /* of a single tensor */
};

/* Holds one operation's tensors until it ends.
 *
 * A buffer that would overlap an earlier one becomes a copy, unless both are only read. The exception is an
 * earlier share that starts at `twin` and has the same size, since that is a call in place. */
class Staging
{
  public:
    explicit Staging(const char *operation);

    /* These refuse what `read`, `write` and `update` cannot take, so they come first. */
    void check_inputs(at::TensorList tensors, c10::Device device) const;
    void check_outputs(at::TensorList tensors, c10::Device device) const;

    Buffer read(at::TensorList tensors, const void *twin = nullptr);
    Buffer write(at::TensorList tensors, const void *twin = nullptr);
    Buffer update(const at::Tensor &tensor);

    /* Copies the results that were staged to their tensors. */
    void deliver() const;
    bool has_deliveries() const;
    void release();

  private:
    struct Access {
        bool reads, writes;
    };
    struct Range {
        const char *start, *end;
        bool written;
    };

    Buffer place(at::TensorList tensors, Access access, const void *twin);
    bool use_directly(at::TensorList tensors, Access access, const void *twin, Buffer &buffer);
    void use_copy(at::TensorList tensors, Access access, Buffer &buffer);

    const char *operation_;
    c10::SmallVector<c10::Storage, 2> held_;
    c10::SmallVector<Range, 2> ranges_;
    std::vector<std::pair<at::Tensor, at::Tensor>> deliveries_; /* to, from */
};

} // namespace xylem
