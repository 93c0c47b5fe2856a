"""Each form of parallel training ends with the weights that one process gets on the whole batch."""

import os

import pytest
import torch
import torch.distributed as dist
from ranks import announce, await_event, eventually, join, on_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from xylem_torch import statistics

RANKS = 3
WIDTH = 384  # a layer is then far above the size that travels in slots
LAYERS = 3
ROWS = 12
STEPS = 4
SETTLING_STEPS = 2  # DDP rebuilds its buckets in the second
MODEL_BYTES = LAYERS * (WIDTH + 1) * WIDTH * torch.double.itemsize
SMALL_BYTES = 4096  # allows for barriers, and for shares that are rounded
TRANSPORTS = pytest.mark.parametrize("transport", ["shm", "libfabric"])


def new_model():
    torch.manual_seed(1)
    layers = (nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Softsign()) for _ in range(LAYERS))
    return nn.Sequential(*layers).double()


def data(step):
    """The inputs and the targets."""
    return torch.randn(2, ROWS, WIDTH, dtype=torch.double, generator=torch.Generator().manual_seed(step))


def own_data(step):
    return data(step).chunk(dist.get_world_size(), dim=1)[dist.get_rank()]


@torch.no_grad()
def descend(model):
    for parameter in model.parameters():
        parameter -= 5 * parameter.grad
    model.zero_grad()


def train(model, steps=range(STEPS), source=own_data):
    for inputs, targets in map(source, steps):
        mse_loss(model(inputs), targets).backward()
        descend(model)
    return model


def trained_alone():
    return train(new_model(), source=data)


def assert_same_weights(model, expected):
    weights = [each.full_tensor() if isinstance(each, DTensor) else each for each in model.parameters()]
    torch.testing.assert_close(weights, list(expected.parameters()), rtol=0, atol=1e-12)


def with_ddp():
    return DistributedDataParallel(new_model(), bucket_cap_mb=1, gradient_as_bucket_view=True)


def with_fsdp():
    model, mesh = new_model(), init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def join_over(transport, rank):
    """The counts depend on the algorithm, and on a network `auto` may choose another on a busy machine."""
    os.environ.update(XYLEM_TRANSPORT=transport, XYLEM_ALGORITHM="direct" if transport == "shm" else "ring")
    join(rank, RANKS)


def costs_of_checked_training(model):
    """Gives each counter's rise in a step, once the first steps are over."""
    train(model, range(SETTLING_STEPS))
    before = quiet_statistics()
    train(model, range(SETTLING_STEPS, STEPS))
    after = quiet_statistics()
    assert_same_weights(model, trained_alone())
    counters = "bytes_sent", "bytes_copied", "registrations"
    return {name: (after[name] - before[name]) / (STEPS - SETTLING_STEPS) for name in counters}


def quiet_statistics():
    """The barrier keeps a faster rank's next call out of the count."""
    counters = statistics()
    dist.barrier()
    return counters


def assert_zero_copy(transport, ordinary, allocated, gathers):
    """On one host, the only copy left is the transfer itself: from a peer's result to this rank's."""
    peers_shares = MODEL_BYTES * (RANKS - 1) / RANKS
    # Shares are cut at whole chunks, so the least that must be sent holds for the sum, and not for each rank.
    sent = torch.tensor(allocated["bytes_sent"], dtype=torch.double)
    dist.all_reduce(sent)
    assert sent >= RANKS * (gathers + 1) * peers_shares
    if transport == "shm":
        assert allocated["bytes_copied"] == pytest.approx(gathers * peers_shares, abs=SMALL_BYTES)
        assert ordinary["bytes_copied"] >= 2 * gathers * peers_shares - SMALL_BYTES
    else:
        assert allocated["bytes_copied"] <= SMALL_BYTES
        assert allocated["registrations"] == 0 < ordinary["registrations"]


@TRANSPORTS
@on_ranks(RANKS, initialise=False)
def test_ddp_is_right_on_any_memory_and_zero_copy_with_the_allocator(rank, transport):
    join_over(transport, rank)
    ordinary = costs_of_checked_training(with_ddp())
    os.environ["DDP_DISABLE_COMM_MEM"] = "0"
    allocated = costs_of_checked_training(with_ddp())
    assert_zero_copy(transport, ordinary, allocated, gathers=1)


@TRANSPORTS
@on_ranks(RANKS, initialise=False)
def test_fsdp_is_right_on_any_memory_and_zero_copy_with_the_allocator(rank, transport):
    join_over(transport, rank)
    ordinary = costs_of_checked_training(with_fsdp())
    model = with_fsdp()
    for module in model.modules():
        if isinstance(module, FSDPModule):
            module.set_allocate_memory_from_process_group_for_comm(True)
    allocated = costs_of_checked_training(model)
    assert_zero_copy(transport, ordinary, allocated, gathers=2)  # for the forward and the backward pass


@on_ranks(2)
def test_ddp_reduces_a_bucket_while_the_backward_pass_goes_on(rank):
    model, futures = with_ddp(), []

    def reduce_and_record(state, bucket):
        futures.append(allreduce_hook(state, bucket))
        return futures[-1]

    def on_reaching_the_first_layer(_gradient):
        # Rank 1 has not begun, so starting the bucket did not block. Nothing here drives xylem to end it.
        assert not futures[0].done()
        announce("a bucket is pending")
        eventually(futures[0].done)

    model.register_comm_hook(None, reduce_and_record)
    train(model, range(STEPS - 1))
    futures.clear()
    inputs, targets = own_data(STEPS - 1)
    loss = mse_loss(model(inputs), targets)
    if rank == 0:
        model.module[0][0].weight.register_hook(on_reaching_the_first_layer)
    else:
        await_event("a bucket is pending")
    loss.backward()
    descend(model)
    assert_same_weights(model, trained_alone())


@on_ranks(RANKS)
def test_tensor_parallel(rank):
    plan = {"0.0": ColwiseParallel(), "1.0": RowwiseParallel()}
    model = parallelize_module(new_model(), init_device_mesh("cpu", (RANKS,)), plan)
    assert model[0][0].weight.to_local().shape == (WIDTH // RANKS, WIDTH)
    assert_same_weights(train(model, source=data), trained_alone())


@on_ranks(LAYERS)
def test_pipeline_with_a_layer_on_each_rank(rank):
    layer = new_model()[rank]
    stage = PipelineStage(layer, rank, LAYERS, torch.device("cpu"))
    schedule = Schedule1F1B(stage, n_microbatches=LAYERS, loss_fn=mse_loss)
    for inputs, targets in map(data, range(STEPS)):
        if stage.is_first:
            schedule.step(inputs)
        else:
            schedule.step(target=targets if stage.is_last else None)
        descend(layer)
    assert_same_weights(layer, trained_alone()[rank])
