/* The stand-in device's operators. The CPU's kernels do the work, in the order of the current stream. */
#include "device.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/from_blob.h>

namespace stand_in
{
namespace
{

using Kernel = std::function<void()>;

/* The stream's thread runs it, late. It holds no tensor of the device's, just as a real kernel does not. */
void launch(Kernel kernel)
{
    auto run = [](void *context) {
        c10::InferenceMode no_autograd;
        (*std::unique_ptr<Kernel>(static_cast<Kernel *>(context)))();
    };
    DRIVER(cuLaunchHostFunc(current_handle(), run, new Kernel(std::move(kernel))));
}

/* A CPU tensor with the same bytes, which has no Python object, and so needs no lock of Python's. */
at::Tensor seen_from_cpu(const at::Tensor &tensor)
{
    void *data = const_cast<void *>(tensor.const_data_ptr());
    if (!tensor.is_cpu())
        data = cuda_stand_in_backing(reinterpret_cast<CUdeviceptr>(data));
    at::Tensor alias = at::from_blob(data, tensor.sizes(), tensor.strides(), at::dtype(tensor.dtype()));
    alias._set_conj(tensor.is_conj());
    alias._set_neg(tensor.is_neg());
    return alias;
}

/* What is on the host is read before the launch returns. */
at::Tensor as_operand(const at::Tensor &tensor)
{
    if (!tensor.is_cpu())
        return seen_from_cpu(tensor);
    at::Tensor copy = seen_from_cpu(tensor).clone();
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
        copy.unsafeGetTensorImpl()->set_wrapped_number(true);
    return copy;
}

at::Tensor copy_from(const at::Tensor &from, const at::Tensor &to, bool /*non_blocking*/)
{
    launch([source = as_operand(from), target = seen_from_cpu(to)] { target.copy_(source); });
    if (to.is_cpu())
        DRIVER(cuStreamSynchronize(current_handle()));
    return to;
}

at::Tensor copy_from_and_resize(const at::Tensor &from, const at::Tensor &to)
{
    return copy_from(from, to.resize_(from.sizes()), false);
}

at::Tensor empty(c10::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                 std::optional<at::Device>, std::optional<bool>, std::optional<at::MemoryFormat> format)
{
    return at::detail::empty_generic(size, &allocator(), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                     c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>)
{
    return at::detail::empty_strided_generic(size, stride, &allocator(),
                                             c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                             c10::dtype_or_default(dtype));
}

void record_stream(at::Tensor &tensor, c10::Stream stream)
{
    record_use(tensor.storage().data_ptr(), stream);
}

bool touches_no_data(const c10::FunctionSchema &schema)
{
    const c10::AliasInfo *result = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
    return (result && !result->isWrite()) || schema.name() == "aten::resize_" ||
           schema.name() == "aten::set_" || schema.name() == "aten::_reshape_alias";
}

/* The argument that is the operator's one result, if it has its memory and no list is involved. */
std::optional<at::Tensor> ready_result(const c10::FunctionSchema &schema,
                                       c10::ArrayRef<c10::IValue> arguments)
{
    std::optional<at::Tensor> result;
    for (size_t i = 0; i < arguments.size(); i++) {
        if (arguments[i].isTensorList() || arguments[i].isOptionalTensorList())
            return std::nullopt;
        const c10::AliasInfo *alias = schema.arguments()[i].alias_info();
        if (alias && alias->isWrite() && arguments[i].toTensor().numel() > 0)
            result = arguments[i].toTensor();
    }
    return schema.returns().size() == 1 && schema.returns()[0].alias_info() ? result : std::nullopt;
}

/* An operator that must make its own result blocks the host, as its operands are copied there. */
void run_on_cpu(const c10::OperatorHandle &op, torch::jit::Stack *stack)
{
    if (touches_no_data(op.schema()))
        return op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    size_t count = op.schema().arguments().size();
    std::optional<at::Tensor> result = ready_result(op.schema(), torch::jit::last(*stack, count));
    if (!result)
        return at::native::cpu_fallback(op, stack);
    torch::jit::Stack arguments = torch::jit::pop(*stack, count);
    for (c10::IValue &argument : arguments)
        if (argument.isTensor() && argument.toTensor().defined())
            argument = as_operand(argument.toTensor());
    launch([op, arguments = std::move(arguments)]() mutable { op.callBoxed(arguments); });
    stack->emplace_back(*result);
}

/* Never freed, which would withdraw the kernels. */
torch::Library &library(const char *name, c10::DispatchKey key)
{
    return *new torch::Library(torch::Library::IMPL, name, key, __FILE__, __LINE__);
}

} // namespace

extern "C" void stand_in_register_kernels()
{
    library("aten", c10::DispatchKey::PrivateUse1)
        .impl("empty.memory_format", empty)
        .impl("empty_strided", empty_strided)
        .impl("_copy_from", copy_from)
        .impl("_copy_from_and_resize", copy_from_and_resize)
        .impl("record_stream", record_stream);
    library("_", c10::DispatchKey::PrivateUse1)
        .fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
    /* Resolving a lazy view is itself a copy. */
    for (c10::DispatchKey key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative})
        library("aten", key).impl("_copy_from", torch::CppFunction::makeFallthrough());
}

} // namespace stand_in
