/* Overlap is ruled out by address ranges and strides where possible, and element by element otherwise. */
#include "overlap.hpp"

#include <algorithm>
#include <numeric>

namespace xylem
{
namespace
{

using Cluster = c10::ArrayRef<const at::TensorBase *>;

uintptr_t start_of(const at::TensorBase &tensor)
{
    return reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
}

uintptr_t end_of(const at::TensorBase &tensor)
{
    int64_t last = 0;
    for (int64_t dim = 0; dim < tensor.dim(); dim++)
        last += (tensor.size(dim) - 1) * tensor.stride(dim);
    return start_of(tensor) + (last + 1) * tensor.element_size();
}

/* True if each stride steps over all that the smaller ones reach. */
bool strides_nest(const at::TensorBase &tensor)
{
    std::vector<std::pair<int64_t, int64_t>> steps;
    for (int64_t dim = 0; dim < tensor.dim(); dim++)
        if (tensor.size(dim) > 1)
            steps.emplace_back(tensor.stride(dim), tensor.size(dim));
    std::sort(steps.begin(), steps.end());
    int64_t reach = 0;
    for (auto [stride, size] : steps) {
        if (stride <= reach)
            return false;
        reach += (size - 1) * stride;
    }
    return true;
}

/* A bit for every `grain` bytes. */
struct Marks {
    size_t grain;
    std::vector<bool> taken;

    bool take(const at::TensorBase &tensor, int64_t dim, size_t offset)
    {
        size_t element = tensor.element_size();
        if (dim < tensor.dim()) {
            for (int64_t i = 0; i < tensor.size(dim); i++)
                if (!take(tensor, dim + 1, offset + i * tensor.stride(dim) * element))
                    return false;
            return true;
        }
        for (size_t bit = offset / grain; bit < (offset + element) / grain; bit++) {
            if (taken[bit])
                return false;
            taken[bit] = true;
        }
        return true;
    }
};

bool cluster_overlaps(Cluster cluster, uintptr_t end)
{
    if (cluster.size() == 1 && strides_nest(*cluster[0]))
        return false;
    uintptr_t start = start_of(*cluster[0]);
    size_t grain = 0;
    for (const at::TensorBase *tensor : cluster)
        grain = std::gcd(std::gcd(grain, tensor->itemsize()), start_of(*tensor) - start);
    Marks marks{grain, std::vector<bool>((end - start) / std::max<size_t>(grain, 1))};
    return !std::all_of(cluster.begin(), cluster.end(), [&](const at::TensorBase *tensor) {
        return marks.take(*tensor, 0, start_of(*tensor) - start);
    });
}

} // namespace

bool elements_overlap(std::vector<const at::TensorBase *> tensors)
{
    std::erase_if(tensors, [](const at::TensorBase *tensor) { return tensor->numel() == 0; });
    std::sort(tensors.begin(), tensors.end(),
              [](const at::TensorBase *a, const at::TensorBase *b) { return start_of(*a) < start_of(*b); });
    for (size_t first = 0, next = 0; first < tensors.size(); first = next) {
        uintptr_t end = end_of(*tensors[next++]);
        while (next < tensors.size() && start_of(*tensors[next]) < end)
            end = std::max(end, end_of(*tensors[next++]));
        if (cluster_overlaps(Cluster(tensors).slice(first, next - first), end))
            return true;
    }
    return false;
}

} // namespace xylem
