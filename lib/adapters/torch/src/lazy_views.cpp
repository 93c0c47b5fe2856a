/* Kernels for c10d's operators under the dispatch keys Conjugate and Negative. */
#include "lazy_views.hpp"

#include "backend.hpp"

#include <ATen/native/MathBitsFallback.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/library.h>

namespace xylem
{
namespace
{

/* Whether it is a group that gives xylem the tensors of that kind of device. */
bool is_xylem_group(const c10::IValue &argument, c10::BackendComponent kind)
{
    using GroupPointer = c10::intrusive_ptr<c10d::ProcessGroup>;
    if (!argument.isObject() || argument.toObjectRef().type() != c10::getCustomClassType<GroupPointer>())
        return false;
    GroupPointer group = argument.toCustomClass<c10d::ProcessGroup>();
    for (c10::Device device : group->getDeviceTypes())
        if (c10::toBackendComponent(c10::computeDispatchKey(std::nullopt, at::kStrided, device)) == kind)
            return dynamic_cast<Backend *>(group->getBackend(device.type()).get()) != nullptr;
    return false;
}

/* What the dispatcher does by default. */
struct Copying final : at::native::MathOpFallback {
    using MathOpFallback::MathOpFallback;

    bool is_bit_set(const at::Tensor &tensor) override
    {
        return tensor.key_set().has(key);
    }
};

template <c10::DispatchKey key>
void pass_view(const c10::OperatorHandle &op, c10::DispatchKeySet keys, torch::jit::Stack *stack)
{
    auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
    auto is_ours = [&](const c10::IValue &argument) {
        return is_xylem_group(argument, keys.highestBackendKey());
    };
    if (std::none_of(arguments.begin(), arguments.end(), is_ours))
        Copying(key, c10::toString(key)).fallback_impl(op, keys, stack);
    else
        op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, key), stack);
}

template <c10::DispatchKey key> void admit()
{
    /* Never freed, which would withdraw the kernels. */
    static auto *library = new torch::Library(torch::Library::IMPL, "c10d", key, __FILE__, __LINE__);
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName &name : dispatcher.getAllOpNames()) {
        auto op = name.getNamespace() == "c10d" ? dispatcher.findSchema(name) : std::nullopt;
        if (op && !op->hasKernelForDispatchKey(key))
            library->impl(c10::toString(name).c_str(),
                          torch::CppFunction::makeFromBoxedFunction<pass_view<key>>());
    }
}

} // namespace

void admit_lazy_views()
{
    admit<c10::DispatchKey::Conjugate>();
    admit<c10::DispatchKey::Negative>();
}

} // namespace xylem
