/* The collectives that add, or apply another operator. */
#include "backend.hpp"

#include "streams.hpp"

#include <numeric>

namespace xylem
{

using c10d::OpType;
using c10d::ReduceOp;

namespace
{

xylem_op logical_operator(const char *title, ReduceOp::RedOpType op)
{
    switch (op) {
    case ReduceOp::SUM:
    case ReduceOp::MAX:
    case ReduceOp::BOR:
        return XYLEM_BOR;
    case ReduceOp::PRODUCT:
    case ReduceOp::MIN:
    case ReduceOp::BAND:
        return XYLEM_BAND;
    case ReduceOp::BXOR:
        return XYLEM_BXOR;
    default:
        TORCH_CHECK(false, title,
                    ": AVG and PREMUL_SUM have no meaning for bool; convert the tensor to float");
    }
}

xylem_op numeric_operator(const char *title, ReduceOp::RedOpType op)
{
    switch (op) {
    case ReduceOp::SUM:
    case ReduceOp::PREMUL_SUM:
        return XYLEM_SUM;
    case ReduceOp::AVG:
        return XYLEM_AVG;
    case ReduceOp::PRODUCT:
        return XYLEM_PROD;
    case ReduceOp::MIN:
        return XYLEM_MIN;
    case ReduceOp::MAX:
        return XYLEM_MAX;
    case ReduceOp::BAND:
        return XYLEM_BAND;
    case ReduceOp::BOR:
        return XYLEM_BOR;
    case ReduceOp::BXOR:
        return XYLEM_BXOR;
    default:
        TORCH_CHECK(false, title, ": ReduceOp ", static_cast<int>(op), " is not supported");
    }
}

/* xylem's operator for that tensor, or a refusal. */
xylem_op operator_for(const char *title, const ReduceOp &op, const at::Tensor &tensor)
{
    TORCH_CHECK(arithmetic_type(tensor.scalar_type()), title, ": cannot reduce ", tensor.scalar_type(),
                "; convert the tensor to a wider dtype, such as bfloat16");
    if (tensor.scalar_type() == at::kBool)
        return logical_operator(title, op);
    xylem_op chosen = numeric_operator(title, op);
    bool integral = !tensor.is_floating_point() && !tensor.is_complex();
    TORCH_CHECK(!tensor.is_complex() || chosen == XYLEM_SUM || chosen == XYLEM_AVG, title,
                ": complex tensors take only SUM, AVG and PREMUL_SUM");
    TORCH_CHECK(integral || (chosen != XYLEM_BAND && chosen != XYLEM_BOR && chosen != XYLEM_BXOR), title,
                ": BAND, BOR and BXOR need an integer or bool tensor, not ", tensor.scalar_type());
    TORCH_CHECK(!integral || op.op_ != ReduceOp::PREMUL_SUM, title,
                ": PREMUL_SUM needs a floating-point tensor, not ", tensor.scalar_type());
    return chosen;
}

/* What this rank contributes: the tensor itself, or a scaled copy. */
at::Tensor operand(const ReduceOp &op, const at::Tensor &tensor)
{
    if (op.op_ != ReduceOp::PREMUL_SUM)
        return tensor;
    const auto *factor = dynamic_cast<const c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());
    TORCH_CHECK(factor, "xylem: PREMUL_SUM needs a factor");
    Unobserved unobserved;
    const at::Tensor &scale = factor->tensor_factor;
    /* Reading a factor that is on the GPU would block the host. */
    if (scale.defined() && !scale.is_cpu() && scale.device() == tensor.device())
        return tensor.mul(scale.reshape({})).to(tensor.scalar_type());
    return tensor.mul(scale.defined() ? scale.item<double>() : factor->double_factor);
}

Tensors operands(const ReduceOp &op, at::TensorList tensors)
{
    Tensors all;
    for (const at::Tensor &tensor : tensors)
        all.push_back(operand(op, tensor));
    return all;
}

/* One of xylem's calls. An operation prepares all of them first, so that a refusal starts none. */
struct Reduction {
    Buffer in, out;
    xylem_op op;
};

Reduction in_place(const char *title, Staging &staging, const ReduceOp &op, const at::Tensor &tensor)
{
    xylem_op chosen = operator_for(title, op, tensor);
    if (op.op_ == ReduceOp::PREMUL_SUM)
        return {staging.read(operand(op, tensor)), staging.write(tensor), chosen};
    Buffer both = staging.update(tensor);
    return {both, both, chosen};
}

/* For blocking operations only. Rank r has rows[r] rows. */
at::Tensor gather_rows(Operation &operation, const at::Tensor &own, const std::vector<int64_t> &rows)
{
    std::vector<int64_t> shape = own.sizes().vec();
    shape[0] = std::accumulate(rows.begin(), rows.end(), int64_t{0});
    at::Tensor all = own.new_empty(shape);
    Buffer out = operation.staging.write(all.split_with_sizes(rows)), in = operation.staging.read(own);
    operation.issue(xylem_allgatherv, in.data, out.data, out.counts.data(), out.offsets.data(), in.type);
    return all;
}

std::vector<int64_t> gather_entry_counts(const char *title, Operation &operation, const at::Tensor &own,
                                         int ranks)
{
    std::vector<int64_t> header = own.sizes().vec(), entries;
    header.insert(header.end(), {own.sparse_dim(), own._nnz()});
    std::vector<int64_t> all(header.size() * ranks);
    operation.issue(xylem_allgather, header.data(), all.data(), header.size(), XYLEM_INT64);
    for (auto other = all.begin(); other != all.end(); other += header.size()) {
        TORCH_CHECK_WITH(DistBackendError, std::equal(header.begin(), header.end() - 1, other), title,
                         ": rank ", entries.size(), "'s tensor differs from this one, ", own.sizes(),
                         ", in its shape or its number of sparse dimensions");
        entries.push_back(other[header.size() - 1]);
    }
    return entries;
}

} // namespace

WorkPointer Backend::allreduce_each(const Call &call, at::TensorList tensors, const ReduceOp &op)
{
    return run(call, tensors, {}, [&](Operation &operation) {
        c10::SmallVector<Reduction, 1> reductions;
        for (const at::Tensor &tensor : tensors)
            reductions.push_back(in_place(call.title, operation.staging, op, tensor));
        for (const auto &[in, out, chosen] : reductions)
            operation.issue(xylem_allreduce, in.data, out.data, in.count(), in.type, chosen);
    });
}

WorkPointer Backend::allreduce(Tensors &tensors, const c10d::AllreduceOptions &options)
{
    Call call(OpType::ALLREDUCE, "xylem:all_reduce", options);
    if (call.only(tensors).is_sparse())
        return allreduce_sparse(tensors, options);
    return allreduce_each(call, tensors, options.reduceOp);
}

WorkPointer Backend::allreduce_coalesced(Tensors &tensors, const c10d::AllreduceCoalescedOptions &options)
{
    return allreduce_each({OpType::ALLREDUCE_COALESCED, "xylem:all_reduce", options}, tensors,
                          options.reduceOp);
}

WorkPointer Backend::reduce(Tensors &tensors, const c10d::ReduceOptions &options)
{
    Call call(OpType::REDUCE, "xylem:reduce", options);
    int root = checked_root(call, options.rootRank);
    const at::Tensor &tensor = call.only(tensors);
    const ReduceOp &op = options.reduceOp;
    return run(call, root == rank_ ? tensor : at::TensorList(), tensor, [&](Operation &operation) {
        Reduction reduction{{}, {}, operator_for(call.title, op, tensor)};
        if (root == rank_)
            reduction = in_place(call.title, operation.staging, op, tensor);
        else
            reduction.in = operation.staging.read(operand(op, tensor));
        const auto &[in, out, chosen] = reduction;
        operation.outputs = tensors;
        operation.issue(xylem_reduce, in.data, out.data, in.count(), in.type, chosen, root);
    });
}

WorkPointer Backend::reduce_scatter(Tensors &outputs, TensorLists &inputs,
                                    const c10d::ReduceScatterOptions &options)
{
    Call call(OpType::REDUCE_SCATTER, "xylem:reduce_scatter", options);
    const at::Tensor &output = call.only(outputs);
    check_list(call, call.only(inputs), output);
    xylem_op chosen = operator_for(call.title, options.reduceOp, output);
    return run(call, output, inputs[0], [&](Operation &operation) {
        Tensors list = operands(options.reduceOp, inputs[0]);
        if (!has_large_shares(list)) {
            Buffer in = operation.staging.read(list), out = operation.staging.write(output);
            return operation.issue(xylem_reduce_scatterv, in.data, out.data, in.counts.data(),
                                   in.offsets.data(), in.type, chosen);
        }
        std::vector<Buffer> shares;
        for (const at::Tensor &input : list)
            shares.push_back(operation.staging.read(input));
        Buffer out = operation.staging.write(output, shares[rank_].data);
        for (int root = 0; root < size_; root++)
            operation.issue(xylem_reduce, shares[root].data, out.data, shares[root].count(), out.type, chosen,
                            root);
    });
}

WorkPointer Backend::reduce_scatter_each(const Call &call, at::TensorList outputs, at::TensorList inputs,
                                         const ReduceOp &op)
{
    check_pairs(call, inputs, outputs);
    return run(call, outputs, inputs, [&](Operation &operation) {
        c10::SmallVector<Reduction, 1> reductions;
        for (const at::Tensor &input : inputs) {
            xylem_op chosen = operator_for(call.title, op, input);
            reductions.push_back({operation.staging.read(operand(op, input)), {}, chosen});
        }
        for (size_t i = 0; i < outputs.size(); i++)
            reductions[i].out = operation.staging.write(outputs[i], reductions[i].in.part(rank_, size_));
        for (const auto &[in, out, chosen] : reductions)
            operation.issue(xylem_reduce_scatter, in.data, out.data, out.count(), in.type, chosen);
    });
}

WorkPointer Backend::_reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                          const c10d::ReduceScatterOptions &options)
{
    return reduce_scatter_each({OpType::_REDUCE_SCATTER_BASE, "xylem:reduce_scatter", options}, output, input,
                               options.reduceOp);
}

WorkPointer Backend::reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                     const c10d::ReduceScatterOptions &options)
{
    return reduce_scatter_each({OpType::COALESCED, "xylem:reduce_scatter", options}, outputs, inputs,
                               options.reduceOp);
}

/* The host needs the sizes, and would block for them anyway. */
WorkPointer Backend::allreduce_sparse_through_host(Tensors &tensors, const c10d::AllreduceOptions &options)
{
    Unobserved unobserved;
    at::Tensor &tensor = tensors[0];
    Tensors on_host{tensor.cpu()};
    allreduce_sparse(on_host, options);
    tensor.copy_(on_host[0].to(tensor.device()));
    return run({OpType::_ALLREDUCE_SPARSE, "xylem:sparse_all_reduce"}, {}, tensor._values(),
               [&](Operation &operation) { operation.outputs = tensors; });
}

/* Every rank gathers all entries, and adds them in rank order. This blocks even if it is asked not to: the
 * later calls depend on the sizes, and must start before the caller's next collective. */
WorkPointer Backend::allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options)
{
    Call call(OpType::_ALLREDUCE_SPARSE, "xylem:sparse_all_reduce", options);
    call.async = false;
    at::Tensor &tensor = call.only(tensors);
    TORCH_CHECK(tensor.is_sparse() && options.reduceOp.op_ == ReduceOp::SUM, call.title,
                ": a sparse tensor must be in the COO layout, and takes only SUM; call to_dense() first");
    operator_for(call.title, options.reduceOp, tensor);
    if (is_gpu(tensor.device()))
        return allreduce_sparse_through_host(tensors, options);
    return run(call, {}, tensor._values(), [&](Operation &operation) {
        Unobserved unobserved;
        at::Tensor own = tensor.coalesce();
        std::vector<int64_t> entries = gather_entry_counts(call.title, operation, own, size_);
        at::Tensor indices = gather_rows(operation, own._indices().t(), entries).t();
        at::Tensor values = gather_rows(operation, own._values(), entries);
        tensor.copy_(at::_sparse_coo_tensor_unsafe(indices, values, own.sizes(), own.options()).coalesce());
        operation.outputs = tensors;
    });
}

} // namespace xylem
