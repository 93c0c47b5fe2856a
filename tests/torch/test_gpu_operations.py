"""Each collective gives the right values on a GPU's tensors. A job is costly, so one checks many things."""

import functools

import pytest
import torch
import torch.distributed as dist
from gpus import GPU, check, gpu, on_gpu_ranks
from ranks import backend
from samples import LAYOUTS, Guarded, same, sample, total
from torch.distributed import ReduceOp

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

SIZE = 3
RANKS = range(SIZE)
ROOT = 1
LARGE = 700_001  # several portions, and shares that the host would move one by one


def everyones(*shape: int) -> list[torch.Tensor]:
    return [sample(rank, *shape) for rank in RANKS]


def blank(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, device=GPU)


def finish(call, *arguments, async_op, **options):
    work = call(*arguments, async_op=async_op, **options)
    if async_op:
        work.wait()


def check_layouts(rank, run, first_layout):
    views = Guarded(first_layout, GPU)
    own, rows = gpu(sample(rank, 4, 6)), gpu(sample(rank, SIZE, 4, 6))
    transposed = [sample(peer, SIZE, 4, 6)[rank] for peer in RANKS]

    run(dist.all_reduce, tensor := views.view(own))
    check(tensor, total(SIZE, 4, 6))
    run(dist.reduce, tensor := views.view(own), ROOT)
    check(tensor, total(SIZE, 4, 6) if rank == ROOT else own.cpu())
    run(dist.broadcast, tensor := views.view(own), ROOT)
    check(tensor, sample(ROOT, 4, 6))
    run(dist.all_gather, shares := [views.view() for _ in RANKS], views.view(own))
    check(shares, everyones(4, 6))
    shares = [views.view() for _ in RANKS] if rank == ROOT else None
    run(dist.gather, views.view(own), shares, ROOT)
    if rank == ROOT:
        check(shares, everyones(4, 6))
    run(dist.scatter, tensor := views.view(), list(map(views.view, rows)) if rank == ROOT else None, ROOT)
    check(tensor, transposed[ROOT])
    run(dist.reduce_scatter, tensor := views.view(), list(map(views.view, rows)))
    check(tensor, sum(transposed))
    run(dist.reduce_scatter_tensor, tensor := views.view(), rows.view(-1, 6))
    check(tensor, sum(transposed))
    run(dist.all_to_all, shares := [views.view() for _ in RANKS], list(map(views.view, rows)))
    check(shares, transposed)
    views.check_gaps()


def check_arithmetic(rank, run):
    small = torch.stack(everyones(9)) % 5 + 1
    premul = dist._make_nccl_premul_sum
    cases = [
        (small.bfloat16(), ReduceOp.SUM, small.sum(0)),
        (small.bfloat16() * SIZE, ReduceOp.AVG, small.sum(0)),
        (small.half(), ReduceOp.MAX, small.amax(0)),
        (small.long(), ReduceOp.PRODUCT, small.prod(0)),
        (small > 4, ReduceOp.SUM, (small > 4).any(0)),
        (small > 1, ReduceOp.MIN, (small > 1).all(0)),
        (small * 1j, ReduceOp.SUM, small.sum(0) * 1j),
        (small, premul(0.5), small.sum(0) / 2),
        (small.bfloat16(), premul(gpu(torch.tensor([2.0]))), small.sum(0) * 2),
    ]
    for inputs, op, expected in cases:
        run(dist.all_reduce, tensor := gpu(inputs[rank]), op)
        check(tensor, expected.to(inputs.dtype))
        run(dist.reduce_scatter_tensor, share := tensor.new_empty(3), gpu(inputs[rank]), op)
        check(share, expected.to(inputs.dtype).chunk(SIZE)[rank])
    run(dist.broadcast, tensor := gpu(small[rank] * 1j).conj().imag, ROOT)
    check(tensor.resolve_neg(), -small[ROOT])


def check_sizes(rank, run):
    whole = blank(SIZE, LARGE)
    run(dist.all_gather_into_tensor, whole.view(-1), whole[rank].copy_(sample(rank, LARGE)))
    check(list(whole), everyones(LARGE))
    run(dist.all_gather, shares := [blank(LARGE) for _ in RANKS], whole[rank])
    check(shares, everyones(LARGE))
    run(dist.reduce_scatter, share := blank(LARGE), shares)
    check(share, sample(rank, LARGE) * SIZE)
    run(dist.all_gather, shares := [blank(peer) for peer in RANKS], gpu(sample(rank, rank)))
    check(shares, [sample(peer, peer) for peer in RANKS])
    run(dist.all_to_all_single, got := blank(SIZE * rank), gpu(sample(rank, 3)), [rank] * SIZE, list(RANKS))
    check(got, torch.cat([each.split(list(RANKS))[rank] for each in everyones(3)]))
    run(dist.all_reduce, blank(0))


def check_coalesced(rank, run):
    def own():
        return [gpu(sample(rank, 6)), gpu(sample(rank, 3, 6)).t()]

    def coalesce(call, *lists):
        with dist._coalescing_manager(device=torch.device(GPU), async_ops=True) as manager:
            for arguments in zip(*lists, strict=True):
                call(*arguments)
        manager.wait()

    sums = [total(SIZE, 6), total(SIZE, 3, 6).t()]
    coalesce(dist.all_reduce, tensors := own())
    check(tensors, sums)
    coalesce(dist.reduce_scatter_tensor, shares := [blank(2), blank(2, 3)], own())
    check(shares, [each.chunk(SIZE)[rank] for each in sums])
    coalesce(dist.all_gather_into_tensor, wholes := [blank(6), blank(6, 3)], shares)
    check(wholes, sums)
    run(dist.all_gather_coalesced, lists := [[blank(6), blank(6, 3)] for _ in RANKS], own())
    check(lists[ROOT], [sample(ROOT, 6), sample(ROOT, 3, 6).t()])


def check_messages(rank):
    if rank != ROOT:
        dist.send(gpu(sample(rank, 4, 6)).t(), ROOT, tag=rank)
        return
    for peer in 2, 0:
        tensor = blank(4, 6).t()
        assert dist.recv(tensor, tag=peer) == peer
        check(tensor, sample(peer, 4, 6).t())


def check_the_host_shares_the_group(rank):
    on_gpu, on_host, names = gpu(sample(rank, 5)), sample(rank, 7), [None] * SIZE
    works = [dist.all_reduce(tensor, async_op=True) for tensor in (on_gpu, on_host, on_gpu)]
    dist.all_gather_object(names, f"rank {rank}")
    dist.barrier()
    assert all(work.is_completed() for work in works)
    assert names == [f"rank {peer}" for peer in RANKS]
    same(on_host, total(SIZE, 7))
    with pytest.raises(RuntimeError, match="must be on one device"):
        backend().allgather([[torch.ones(5) for _ in RANKS]], [on_gpu])
    assert backend().allocate_tensor(4, dtype=torch.float32, device=torch.device(GPU)).device == on_gpu.device


@on_gpu_ranks(SIZE)
def test_every_operation_matches_its_reference(rank):
    for layout in range(len(LAYOUTS)):
        check_layouts(rank, functools.partial(finish, async_op=layout % 2 == 0), layout)
    for async_op in False, True:
        for checks in check_arithmetic, check_sizes, check_coalesced:
            checks(rank, functools.partial(finish, async_op=async_op))
    check_messages(rank)
    check_the_host_shares_the_group(rank)
