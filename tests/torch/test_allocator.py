"""The backend's own tensors, which other ranks read in place."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from ranks import backend, on_ranks
from samples import same, sample
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from xylem_torch import statistics

COUNT = 1 << 20


def allocate(count: int) -> torch.Tensor:
    return backend().allocate_tensor(count, dtype=torch.float32, device=torch.device("cpu"))


def is_xylems(tensor: torch.Tensor) -> bool:
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= tensor.data_ptr() < end:
            return "memfd:xylem" in line
    return False


@on_ranks(2)
def test_an_allocated_tensor_is_sent_without_a_copy(rank: int) -> None:
    tensor = allocate(COUNT).copy_(sample(rank, COUNT))
    before = statistics()["bytes_copied"]
    dist.broadcast(tensor, 0)
    if rank == 0:
        assert statistics()["bytes_copied"] == before
    same(tensor, sample(0, COUNT))


@on_ranks(1)
def test_allocated_tensors_are_distinct_and_outlive_their_group(rank: int) -> None:
    for _ in range(2):  # the second time, some are in blocks that were freed
        tensors = [allocate(1000 * (i % 3)).fill_(i) for i in range(30)]
        same(tensors, [torch.full((1000 * (i % 3),), float(i)) for i in range(30)])
        del tensors
    tensor = allocate(COUNT)
    dist.destroy_process_group()
    tensor.untyped_storage().resize_(0)
    tensor.untyped_storage().resize_(4 * COUNT)
    assert is_xylems(tensor.fill_(2))
    assert not is_xylems(torch.empty(COUNT))


@on_ranks(2)
def test_ddp_keeps_its_buckets_there(rank: int) -> None:
    os.environ["DDP_DISABLE_COMM_MEM"] = "0"
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 4), gradient_as_bucket_view=True)
    model(sample(rank, 1, 8)).sum().backward()
    same(model.module.weight.grad, (sample(0, 1, 8) + sample(1, 1, 8)).expand(4, 8) / 2)
    assert is_xylems(model.module.weight.grad)


@on_ranks(2)
def test_fsdp_keeps_its_buffers_there(rank: int) -> None:
    model = fully_shard(torch.nn.Linear(8, 4), mesh=init_device_mesh("cpu", (2,)))
    model.set_allocate_memory_from_process_group_for_comm(True)
    model(sample(rank, 1, 8)).sum().backward()
    same(model.weight.grad.to_local(), (sample(0, 1, 8) + sample(1, 1, 8)).expand(2, 8) / 2)
    assert is_xylems(model.weight.grad.to_local())
