/* The collectives that move data without adding it. Lists take xylem's uneven calls, since no rank can tell
 * whether the others' shares are even. */
#include "backend.hpp"

#include <cstring>

namespace xylem
{

using c10d::OpType;

namespace
{

/* Divides a tensor along its first dimension: evenly, if there are no splits. */
Counts split_counts(const char *title, const at::Tensor &tensor, const Buffer &buffer,
                    const std::vector<int64_t> &splits, int ranks)
{
    int64_t rows = tensor.dim() ? tensor.size(0) : 1, left = rows;
    if (splits.empty()) {
        TORCH_CHECK(rows % ranks == 0, title, ": a tensor of ", rows, " rows does not divide equally among ",
                    ranks, " ranks; pass split sizes");
        return Counts(ranks, buffer.count() / ranks);
    }
    TORCH_CHECK(splits.size() == static_cast<size_t>(ranks), title, ": there are ", splits.size(),
                " split sizes for ", ranks, " ranks");
    Counts counts;
    for (int64_t split : splits) {
        left = split < 0 || left < split ? -1 : left - split;
        counts.push_back(rows ? buffer.count() / rows * split : 0);
    }
    TORCH_CHECK(left == 0, title, ": the split sizes ", c10::IntArrayRef(splits),
                " must be 0 or more, and add up to the tensor's ", rows, " rows");
    return counts;
}

} // namespace

WorkPointer Backend::broadcast(Tensors &tensors, const c10d::BroadcastOptions &options)
{
    Call call(OpType::BROADCAST, "xylem:broadcast", options);
    int root = checked_root(call, options.rootRank);
    at::TensorList tensor = call.only(tensors), none;
    bool sends = root == rank_;
    return run(call, sends ? none : tensor, sends ? tensor : none, [&](Operation &operation) {
        Buffer data = sends ? operation.staging.read(tensor) : operation.staging.write(tensor);
        operation.outputs = tensors;
        operation.issue(xylem_broadcast, data.data, data.count(), data.type, root);
    });
}

void Backend::start_allgather(Operation &operation, at::TensorList outputs, const at::Tensor &input) const
{
    if (!has_large_shares(outputs)) {
        Buffer out = operation.staging.write(outputs);
        Buffer in = operation.staging.read(input, out.share(rank_));
        return operation.issue(xylem_allgatherv, in.data, out.data, out.counts.data(), out.offsets.data(),
                               out.type);
    }
    std::vector<Buffer> shares;
    for (const at::Tensor &output : outputs)
        shares.push_back(operation.staging.write(output));
    Buffer in = operation.staging.read(input, shares[rank_].data);
    if (in.count() && in.data != shares[rank_].data)
        std::memcpy(shares[rank_].data, in.data, input.nbytes());
    for (int root = 0; root < size_; root++)
        operation.issue(xylem_broadcast, shares[root].data, shares[root].count(), in.type, root);
}

WorkPointer Backend::allgather(TensorLists &outputs, Tensors &inputs, const c10d::AllgatherOptions &options)
{
    Call call(OpType::ALLGATHER, "xylem:all_gather", options);
    check_list(call, call.only(outputs), call.only(inputs));
    return run(call, outputs[0], inputs,
               [&](Operation &operation) { start_allgather(operation, outputs[0], inputs[0]); });
}

/* Here `outputs` has a list for each rank, with a tensor for each input. */
WorkPointer Backend::allgather_coalesced(TensorLists &outputs, Tensors &inputs,
                                         const c10d::AllgatherOptions &options)
{
    Call call(OpType::ALLGATHER_COALESCED, "xylem:all_gather", options);
    TensorLists lists(inputs.size());
    Tensors all;
    for (const Tensors &from_rank : outputs) {
        TORCH_CHECK(from_rank.size() == inputs.size(), call.title, ": each rank's list needs ", inputs.size(),
                    " tensors, one for each input, and one has ", from_rank.size());
        for (size_t i = 0; i < inputs.size(); i++)
            lists[i].push_back(from_rank[i]);
        all.insert(all.end(), from_rank.begin(), from_rank.end());
    }
    for (size_t i = 0; i < inputs.size(); i++)
        check_list(call, lists[i], inputs[i]);
    return run(call, all, inputs, [&](Operation &operation) {
        /* A later input may be an earlier output. */
        Tensors kept;
        for (const at::Tensor &input : inputs)
            kept.push_back(apart_from(input, all));
        for (size_t i = 0; i < inputs.size(); i++)
            start_allgather(operation, lists[i], kept[i]);
    });
}

WorkPointer Backend::allgather_each(const Call &call, at::TensorList outputs, at::TensorList inputs)
{
    check_pairs(call, outputs, inputs);
    return run(call, outputs, inputs, [&](Operation &operation) {
        c10::SmallVector<Buffer, 1> outs, ins;
        for (const at::Tensor &output : outputs)
            outs.push_back(operation.staging.write(output));
        for (size_t i = 0; i < inputs.size(); i++)
            ins.push_back(operation.staging.read(inputs[i], outs[i].part(rank_, size_)));
        for (size_t i = 0; i < inputs.size(); i++)
            operation.issue(xylem_allgather, ins[i].data, outs[i].data, ins[i].count(), ins[i].type);
    });
}

WorkPointer Backend::_allgather_base(at::Tensor &output, at::Tensor &input,
                                     const c10d::AllgatherOptions &options)
{
    return allgather_each({OpType::_ALLGATHER_BASE, "xylem:all_gather", options}, output, input);
}

WorkPointer Backend::allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                     const c10d::AllgatherOptions &options)
{
    return allgather_each({OpType::ALLGATHER_COALESCED, "xylem:all_gather", options}, outputs, inputs);
}

WorkPointer Backend::gather(TensorLists &outputs, Tensors &inputs, const c10d::GatherOptions &options)
{
    Call call(OpType::GATHER, "xylem:gather", options);
    int root = checked_root(call, options.rootRank);
    const at::Tensor &input = call.only(inputs);
    at::TensorList list;
    if (root == rank_)
        check_list(call, list = call.only(outputs), input);
    return run(call, list, input, [&](Operation &operation) {
        Buffer out = operation.staging.write(list);
        Buffer in = operation.staging.read(input, out.share(rank_));
        operation.issue(xylem_gatherv, in.data, in.count(), out.data, out.counts.data(), out.offsets.data(),
                        in.type, root);
    });
}

WorkPointer Backend::gather_into_tensor(at::Tensor &output, at::Tensor &input,
                                        const c10d::GatherOptions &options)
{
    Call call(OpType::GATHER, "xylem:gather", options);
    int root = checked_root(call, options.rootRank);
    at::TensorList whole;
    if (root == rank_)
        check_pairs(call, whole = output, input);
    return run(call, whole, input, [&](Operation &operation) {
        Buffer out = operation.staging.write(whole);
        Buffer in = operation.staging.read(input, out.part(rank_, size_));
        operation.issue(xylem_gather, in.data, out.data, in.count(), in.type, root);
    });
}

WorkPointer Backend::scatter(Tensors &outputs, TensorLists &inputs, const c10d::ScatterOptions &options)
{
    Call call(OpType::SCATTER, "xylem:scatter", options);
    int root = checked_root(call, options.rootRank);
    const at::Tensor &output = call.only(outputs);
    at::TensorList list;
    if (root == rank_)
        check_list(call, list = call.only(inputs), output);
    return run(call, output, list, [&](Operation &operation) {
        Buffer in = operation.staging.read(list);
        Buffer out = operation.staging.write(output);
        operation.issue(xylem_scatterv, in.data, in.counts.data(), in.offsets.data(), out.data, out.count(),
                        out.type, root);
    });
}

WorkPointer Backend::alltoall_base(at::Tensor &output, at::Tensor &input, std::vector<int64_t> &output_splits,
                                   std::vector<int64_t> &input_splits, const c10d::AllToAllOptions &options)
{
    Call call(OpType::ALLTOALL_BASE, "xylem:all_to_all", options);
    check_dtype(call, output, input);
    return run(call, output, input, [&](Operation &operation) {
        Buffer out = operation.staging.write(output), in = operation.staging.read(input);
        Counts out_counts = split_counts(call.title, output, out, output_splits, size_);
        Counts in_counts = split_counts(call.title, input, in, input_splits, size_);
        operation.issue(xylem_alltoallv, in.data, in_counts.data(), nullptr, out.data, out_counts.data(),
                        nullptr, in.type);
    });
}

WorkPointer Backend::alltoall(Tensors &outputs, Tensors &inputs, const c10d::AllToAllOptions &options)
{
    Call call(OpType::ALLTOALL, "xylem:all_to_all", options);
    check_length(call, inputs);
    check_list(call, outputs, inputs[rank_]);
    check_list(call, inputs, outputs[rank_]);
    return run(call, outputs, inputs, [&](Operation &operation) {
        Buffer out = operation.staging.write(outputs), in = operation.staging.read(inputs);
        operation.issue(xylem_alltoallv, in.data, in.counts.data(), in.offsets.data(), out.data,
                        out.counts.data(), out.offsets.data(), in.type);
    });
}

} // namespace xylem
