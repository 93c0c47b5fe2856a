"""Each collective gives the right values, or a clear refusal."""

import functools
import operator
import os
from collections.abc import Callable

import pytest
import torch
import torch.distributed as dist
from ranks import backend, on_ranks
from samples import COMPLEX, FLOATS, INTEGERS, LAYOUTS, Guarded, Tensors, same, sample, total
from torch.distributed import ReduceOp

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

SIZE = 3
RANKS = range(SIZE)
ARITHMETIC = {
    ReduceOp.SUM: operator.add,
    ReduceOp.PRODUCT: operator.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
}
BITWISE = {ReduceOp.BAND: operator.and_, ReduceOp.BOR: operator.or_, ReduceOp.BXOR: operator.xor}

# Lists of large tensors take another path than lists of small ones.
both_paths = pytest.mark.parametrize("scale", [2, 70_000])
both_modes = pytest.mark.parametrize("async_op", [False, True])


def finish(work: dist.Work | None) -> None:
    if work is not None:
        work.wait()


def check_reductions(rank: int, own: torch.Tensor, op: ReduceOp, expected: Tensors) -> None:
    """Through all_reduce, reduce and both forms of reduce_scatter, none of which may change an input."""
    tensor = own.clone()
    dist.all_reduce(tensor, op)
    same(tensor, expected)
    tensor = own.clone()
    dist.reduce(tensor, 1, op)
    same(tensor, expected if rank == 1 else own)
    tensor, share = own.clone(), expected.chunk(SIZE)[rank]
    for call, whole in [
        (dist.reduce_scatter_tensor, tensor),
        (dist.reduce_scatter, list(tensor.chunk(SIZE))),
    ]:
        output = torch.zeros_like(share)
        call(output, whole, op)
        same(output, share)
    same(tensor, own)


@on_ranks(SIZE)
def test_every_dtype_reduces_with_every_operator_it_has(rank: int) -> None:
    for dtype in INTEGERS + FLOATS:
        lowest = -5 if dtype.is_signed else 0
        values = [sample(r, 30).long() % (6 - lowest) + lowest for r in RANKS]
        for op, combine in (ARITHMETIC | (BITWISE if dtype in INTEGERS else {})).items():
            expected = functools.reduce(combine, values).to(dtype)
            check_reductions(rank, values[rank].to(dtype), op, expected)
        check_reductions(rank, (values[rank] * SIZE).to(dtype), ReduceOp.AVG, sum(values).to(dtype))


@on_ranks(SIZE)
def test_bool_sums_are_or_and_products_are_and(rank: int) -> None:
    values = [sample(r, 60) > 500 for r in RANKS]
    logic = {ReduceOp.SUM: operator.or_, ReduceOp.MAX: operator.or_}
    logic |= {ReduceOp.PRODUCT: operator.and_, ReduceOp.MIN: operator.and_} | BITWISE
    for op, combine in logic.items():
        expected = functools.reduce(combine, values)
        check_reductions(rank, values[rank], op, expected)
        tensor = values[rank].clone()
        dist.all_reduce(tensor, op)
        same(tensor.view(torch.uint8), expected.to(torch.uint8))


@on_ranks(SIZE)
def test_complex_numbers_add_and_nan_survives_max(rank: int) -> None:
    for dtype in COMPLEX:
        values = [torch.complex(sample(r, 9), sample(r, 9, salt=1)).to(dtype) for r in RANKS]
        check_reductions(rank, values[rank], ReduceOp.SUM, sum(values))
        check_reductions(rank, values[rank] * SIZE, ReduceOp.AVG, sum(values))
    values = [sample(r, 6).index_fill(0, torch.tensor(r), torch.nan) for r in RANKS]
    check_reductions(rank, values[rank], ReduceOp.MAX, functools.reduce(torch.maximum, values))


@on_ranks(SIZE)
def test_premul_sum_scales_each_rank_by_its_own_factor(rank: int) -> None:
    expected = sum(sample(r, 12) * (r + 0.5) for r in RANKS)
    for factor in [rank + 0.5, torch.tensor([rank + 0.5])]:
        check_reductions(rank, sample(rank, 12), dist._make_nccl_premul_sum(factor), expected)


@on_ranks(SIZE)
def test_any_dtype_moves_bit_for_bit(rank: int) -> None:
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    for dtype in sorted((dtype for dtype in dtypes if not str(dtype).startswith("torch.q")), key=str):
        limit = 2 if dtype == torch.bool else 256
        sent = [(sample(r, 5, 2, dtype.itemsize) % limit).byte() for r in RANKS]
        received = torch.zeros(SIZE, 5, 2, dtype.itemsize, dtype=torch.uint8)
        dist.all_gather_into_tensor(received.view(dtype).view(-1), sent[rank].view(dtype).view(-1))
        same(received, torch.stack(sent))
        column = sent[rank].clone()
        dist.broadcast(column.view(dtype)[:, 1], 2)
        same(column, torch.stack([sent[rank][:, 0], sent[2][:, 1]], 1))


@both_modes
@on_ranks(SIZE)
def test_strided_tensors_get_the_right_values_and_keep_their_gaps(rank: int, async_op: bool) -> None:
    def block(sender: int, receiver: int = 0) -> torch.Tensor:
        return sample(sender, 4, 6, salt=receiver)

    for first in range(len(LAYOUTS)):
        guarded = Guarded(first + rank)  # so ranks hold different layouts
        view = guarded.view

        def check(
            call: Callable, output: Tensors, *arguments: object, expected: Tensors, **keywords: object
        ) -> None:
            finish(call(output, *arguments, async_op=async_op, **keywords))
            same(output, expected)

        summed, blocks = total(SIZE, 4, 6), [block(r) for r in RANKS]
        check(dist.all_reduce, view(block(rank)), expected=summed)
        check(dist.broadcast, view(block(rank)), 1, expected=block(1))
        check(dist.reduce, view(block(rank)), 2, expected=summed if rank == 2 else block(rank))
        check(dist.all_gather, [view() for _ in RANKS], view(block(rank)), expected=blocks)
        rows = torch.cat([b[:, :2].t() for b in blocks]).view(4, 6)
        check(dist.all_gather_into_tensor, view(), view(block(rank))[:, :2].t(), expected=rows)
        outgoing = [view(block(rank, r)) for r in RANKS]
        check(dist.reduce_scatter, view(), outgoing, expected=total(SIZE, 4, 6, salt=rank))
        check(dist.reduce_scatter_tensor, view()[:, :2], outgoing[0], expected=summed.view(SIZE, 4, 2)[rank])
        check(dist.all_to_all, [view() for _ in RANKS], outgoing, expected=[block(r, rank) for r in RANKS])
        columns = torch.cat([b.t().chunk(SIZE)[rank] for b in blocks])
        check(dist.all_to_all_single, view().t(), outgoing[0].t(), expected=columns)
        check(dist.scatter, view(), outgoing if rank == 1 else None, 1, expected=block(1, rank))

        gathered = [view() for _ in RANKS] if rank == 1 else None
        finish(dist.gather(outgoing[0], gathered, 1, async_op=async_op))
        if rank == 1:
            same(gathered, blocks)
        sending, incoming = dist.isend(outgoing[0], (rank + 1) % SIZE), view()
        dist.recv(incoming, (rank - 1) % SIZE)
        sending.wait()
        same(incoming, block((rank - 1) % SIZE))
        same(outgoing, [block(rank, r) for r in RANKS])
        guarded.check_gaps()


@on_ranks(SIZE)
def test_lazy_views_and_expanded_inputs_mean_their_values(rank: int) -> None:
    values = [torch.complex(sample(r, 6), sample(r, 6, salt=1)) for r in RANKS]
    output = torch.zeros(6 * SIZE)
    dist.all_gather_into_tensor(output, values[rank].conj().imag)
    same(output, -torch.cat(values).imag)
    dist.all_gather_into_tensor(output, sample(rank, 1).expand(6))
    same(output, torch.cat([sample(r, 1).expand(6) for r in RANKS]))

    conjugate = values[rank].clone().conj() if rank == 1 else values[rank].conj_physical()
    dist.group.WORLD.allreduce([conjugate]).wait()
    same(conjugate, sum(values).conj_physical())
    negated = values[rank].clone().conj().imag if rank == 1 else -values[rank].imag
    dist.all_reduce(negated, ReduceOp.MAX)
    same(negated, -torch.stack(values).imag.amin(0))


@on_ranks(1)
def test_other_backends_still_get_a_lazy_views_values(rank: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    output, negated = torch.zeros(1), torch.tensor([2j]).conj().imag
    dist.all_gather_into_tensor(output, negated, dist.new_group(backend="gloo"))
    assert output.item() == -2


@both_paths
@both_modes
@on_ranks(SIZE)
def test_shares_may_be_uneven_or_empty(rank: int, scale: int, async_op: bool) -> None:
    counts = [2 * scale, 0, 3 * scale]
    outputs = [torch.zeros(count) for count in counts]
    finish(dist.all_gather(outputs, sample(rank, counts[rank]), async_op=async_op))
    same(outputs, [sample(r, counts[r]) for r in RANKS])

    inputs = [sample(rank, counts[r], salt=r) for r in RANKS]
    finish(dist.reduce_scatter(outputs[rank], inputs, async_op=async_op))
    same(outputs[rank], total(SIZE, counts[rank], salt=rank))

    def message(sender: int, receiver: int) -> torch.Tensor:
        return sample(sender, (sender + 2 * receiver) % 4, scale, salt=receiver)

    inputs, expected = [message(rank, r) for r in RANKS], [message(r, rank) for r in RANKS]
    outputs = [torch.zeros_like(tensor) for tensor in expected]
    finish(dist.all_to_all(outputs, inputs, async_op=async_op))
    same(outputs, expected)
    output = torch.zeros_like(torch.cat(expected))
    splits = [[len(tensor) for tensor in side] for side in (expected, inputs)]
    finish(dist.all_to_all_single(output, torch.cat(inputs), *splits, async_op=async_op))
    same(output, torch.cat(expected))


@both_paths
@on_ranks(SIZE)
def test_outputs_may_alias_inputs(rank: int, scale: int) -> None:
    wholes = [sample(r, SIZE, scale) for r in RANKS]
    for share in RANKS:
        for as_list in [False, True]:
            whole = wholes[rank].clone()
            if as_list:
                dist.all_gather(list(whole), whole[share])
            else:
                dist.all_gather_into_tensor(whole.view(-1), whole[share])
            same(whole, torch.stack([other[share] for other in wholes]))

            whole, expected = wholes[rank].clone(), wholes[rank].clone()
            if as_list:
                dist.reduce_scatter(whole[share], list(whole))
            else:
                dist.reduce_scatter_tensor(whole[share], whole.view(-1))
            expected[share] = sum(wholes)[rank]
            same(whole, expected)
    whole = wholes[rank].clone()
    dist.all_to_all_single(whole, whole)
    same(whole, torch.stack([other[rank] for other in wholes]))

    columns = torch.zeros(scale, SIZE)
    dist.all_gather(list(columns.t()), wholes[rank][0])
    same(columns, torch.stack([other[0] for other in wholes], 1))


@both_modes
@on_ranks(SIZE)
def test_coalesced_calls_match_separate_ones(rank: int, async_op: bool) -> None:
    shapes = [(3,), (0,), (6, 5), (3000,)]

    def own() -> list:
        return [sample(rank, *shape, salt=i) for i, shape in enumerate(shapes)]

    def coalesce(call: Callable, *lists: list, device: torch.device | None = None) -> None:
        with dist._coalescing_manager(device=device, async_ops=async_op) as manager:
            for arguments in zip(*lists, strict=True):
                call(*arguments)
        manager.wait()

    everyones = [[sample(r, *shape, salt=i) for i, shape in enumerate(shapes)] for r in RANKS]
    sums = [sum(tensors) for tensors in zip(*everyones, strict=True)]
    for device in [None, torch.device("cpu")]:
        tensors = own()
        coalesce(dist.all_reduce, tensors, device=device)
        same(tensors, sums)

    expected = [torch.cat(tensors) for tensors in zip(*everyones, strict=True)]
    outputs = [torch.zeros_like(tensor) for tensor in expected]
    coalesce(dist.all_gather_into_tensor, outputs, own())
    same(outputs, expected)

    expected = [tensor.chunk(SIZE)[rank] for tensor in sums]
    outputs = [torch.zeros_like(tensor) for tensor in expected]
    coalesce(dist.reduce_scatter_tensor, outputs, own())
    same(outputs, expected)

    outputs = [own() for _ in RANKS]
    finish(dist.all_gather_coalesced(outputs, outputs[0], async_op=async_op))
    same(outputs, everyones)


@pytest.mark.skipif(not hasattr(dist, "gather_single"), reason="this PyTorch has no gather_single")
@on_ranks(SIZE)
def test_gather_fills_one_tensor(rank: int) -> None:
    output = torch.zeros(SIZE * 4) if rank == 2 else None
    dist.gather_single(sample(rank, 4), output, 2)
    if rank == 2:
        same(output, torch.cat([sample(r, 4) for r in RANKS]))


@on_ranks(SIZE)
def test_sparse_tensors_add(rank: int) -> None:
    dense = [sample(r, 8, 3) * (sample(r, 8, 1, salt=1) > 500) * (r != 1) for r in RANKS]
    for sparse_dims in [1, 2]:
        tensor = dense[rank].to_sparse(sparse_dims)
        dist.all_reduce(tensor)
        same(tensor.to_dense(), sum(dense))
    with pytest.raises(dist.DistBackendError, match="differs from this one"):
        dist.all_reduce(torch.ones(4 + rank).to_sparse())


@on_ranks(SIZE)
def test_a_receive_from_any_source_names_its_sender(rank: int) -> None:
    if rank:
        dist.send(sample(rank, 50_000), 0, tag=7)
        return
    senders = []
    for _ in range(SIZE - 1):
        tensor = torch.zeros(50_000)
        senders.append(dist.recv(tensor, tag=7))
        same(tensor, sample(senders[-1], 50_000))
    assert sorted(senders) == [1, 2]


@on_ranks(SIZE)
def test_subgroups_are_independent(rank: int) -> None:
    for members in [[0, 2], [1], [1, 2]]:
        group = dist.new_group(members)
        if rank in members:
            tensor = sample(rank, 5)
            dist.all_reduce(tensor, group=group)
            same(tensor, sum(sample(r, 5) for r in members))


@both_modes
@on_ranks(SIZE)
def test_strided_parameters_and_inference_tensors_are_updated(rank: int, async_op: bool) -> None:
    with torch.inference_mode():
        inferred = sample(rank, 4, 6).t()
    for tensor in [inferred, torch.nn.Parameter(sample(rank, 4, 6).t())]:
        finish(dist.all_reduce(tensor, async_op=async_op))
        same(tensor.detach(), total(SIZE, 4, 6).t())


@on_ranks(SIZE)
def test_refusals_name_the_cause_and_leave_the_group_sound(rank: int) -> None:
    ones, premul = torch.ones, dist._make_nccl_premul_sum(2.0)
    six, freed = ones(6), ones(6)
    freed.untyped_storage().resize_(0)
    refusals = [
        ("overlap", dist.all_reduce, ones(1).expand(4)),
        ("overlap", dist.all_reduce, six.as_strided((2, 2), (1, 1))),
        ("overlap", dist.all_gather, [six] * SIZE, ones(6)),
        ("overlap", dist.all_gather, [six[0:4:2], six[1:5:2], six[2:6:2]], ones(2)),
        ("overlap", dist.all_reduce_coalesced, [six[:4], six[3:]]),
        ("cannot reduce Float8", dist.all_reduce, ones(2).to(torch.float8_e4m3fn)),
        ("no meaning for bool", dist.all_reduce, ones(2).bool(), ReduceOp.AVG),
        ("need an integer", dist.all_reduce, six, ReduceOp.BXOR),
        ("needs a floating-point", dist.all_reduce, six.int(), premul),
        ("complex", dist.reduce_scatter_tensor, ones(2).cfloat(), six.cfloat(), ReduceOp.MAX),
        ("only SUM", dist.all_reduce, six.to_sparse(), ReduceOp.MAX),
        ("has no memory", dist.all_reduce, freed),
        ("one for each of the 3 ranks", dist.all_gather, [ones(2), ones(2)], ones(2)),
        ("has 2 elements, and needs 6", dist.all_gather, [ones(2) for _ in RANKS], six),
        ("needs 4 for each of the 3 ranks", dist.all_gather_into_tensor, six, ones(4)),
        ("one dtype", dist.all_gather_into_tensor, six, ones(2).int()),
        ("does not divide equally", dist.all_to_all_single, ones(4), ones(4)),
        ("add up to the tensor's 6 rows", dist.all_to_all_single, six, ones(6), [2, 2, 2], [2, 2, 3]),
        ("0 or more", dist.all_to_all_single, six, ones(6), [2, 2, 2], [7, -1, 0]),
        ("root 5 is not a rank", dist.group.WORLD.broadcast, six, 5),
        ("peer 5 is not a rank", dist.group.WORLD.send, [six], 5, 0),
        ("is on meta", backend().allreduce, [ones(2, device="meta")]),
    ]
    for cause, call, *arguments in refusals:
        with pytest.raises(RuntimeError, match=cause):
            call(*arguments)
    tensor = sample(rank, 4)
    dist.all_reduce(tensor)
    same(tensor, total(SIZE, 4))


class Absent(torch.Tensor):
    """A tensor with no memory, which may thus claim a device that this machine lacks."""

    @classmethod
    def __torch_dispatch__(cls, *arguments: object) -> None:
        raise NotImplementedError


@on_ranks(1)
def test_a_cuda_tensor_with_no_memory_is_refused(rank: int) -> None:
    tensor = torch.Tensor._make_wrapper_subclass(Absent, (2,), device="cuda")
    with pytest.raises(RuntimeError, match="has no memory"):
        backend().allreduce([tensor])
