"""Trains a small model with DDP on xylem, and fails unless it ends as one process does on the whole batch.

torchrun starts it, or it forks the number of ranks that its argument gives. It never imports xylem.
"""

import copy
import multiprocessing
import sys
import tempfile
from unittest.mock import MagicMock

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS = 3
ROWS_PER_RANK = 4
WIDTH = 128
LEARNING_RATE = 0.1


def new_model(seed: int) -> torch.nn.Module:
    torch.manual_seed(seed)
    layers = torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh(), torch.nn.Linear(WIDTH, WIDTH)
    return torch.nn.Sequential(*layers).double()


def step(model: torch.nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> None:
    model.zero_grad()
    (model(inputs) - targets).square().mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= LEARNING_RATE * parameter.grad


def train(**rendezvous: object) -> None:
    dist.init_process_group("xylem", **rendezvous)
    rank, size = dist.get_rank(), dist.get_world_size()
    # The ranks start from different weights, so DDP's broadcast of rank 0's is checked too.
    model = DistributedDataParallel(new_model(seed=rank), bucket_cap_mb=0.1)
    reference = new_model(seed=0)
    untrained = copy.deepcopy(reference)
    for inputs, targets in torch.randn(STEPS, 2, size, ROWS_PER_RANK, WIDTH, dtype=torch.double):
        step(model, inputs[rank], targets[rank])
        step(reference, inputs, targets)
    assert not torch.allclose(untrained[0].weight, reference[0].weight)
    torch.testing.assert_close(model.module.state_dict(), reference.state_dict(), rtol=0, atol=1e-12)
    dist.destroy_process_group()
    sys.stdout.write(f"rank {rank} of {size} matches the reference\n")


def fork_ranks(size: int) -> None:
    """Importing is most of the work on an emulated processor, so it is done once."""
    # DDP imports PyTorch's compiler only to tell it what not to compile, which would double that work.
    sys.modules["torch._dynamo"] = MagicMock(disable=lambda function, *_, **__: function)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        rendezvous = {"init_method": f"file://{folder}/store", "world_size": size}
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=train, kwargs=rendezvous | {"rank": rank}) for rank in range(size)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    sys.exit(any(rank.exitcode for rank in ranks))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fork_ranks(int(sys.argv[1]))
    else:
        train()
