"""Times dist.all_reduce as loop.c times the C libraries: rank 0 prints `time BYTES MICROSECONDS -` a size."""

import argparse
import sys
import time
from math import ceil
from statistics import median_low

import torch
import torch.distributed as dist

BATCHES = 5  # a size's time is that of its median batch
PERIOD = 8191  # of the inputs: a prime, so that a misplaced chunk shows, and small, so that no sum rounds


def slowest(seconds: float) -> float:
    value = torch.tensor(seconds, dtype=torch.float64)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return float(value)


def time_batch(tensor: torch.Tensor, calls: int) -> float:
    """Seconds a call, on the slowest rank."""
    slowest(0)
    start = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(tensor)
    return slowest(time.perf_counter() - start) / calls


def calls_lasting(tensor: torch.Tensor, seconds: float) -> int:
    """Each batch is timed twice, or one interruption would pass for a slow call."""
    calls = 1
    while (each := min(time_batch(tensor, calls), time_batch(tensor, calls))) * calls < seconds / 2:
        calls *= 2
    return ceil(seconds / each)


def check_a_call(tensor: torch.Tensor, offset: int) -> None:
    ranks, count = dist.get_world_size(), len(tensor)
    pattern = torch.arange(offset, offset + PERIOD, dtype=tensor.dtype).repeat(ceil(count / PERIOD))[:count]
    torch.mul(pattern, dist.get_rank() + 1, out=tensor)
    dist.all_reduce(tensor)
    if not torch.equal(tensor, pattern.mul_(ranks * (ranks + 1) // 2)):
        sys.exit(f"bench: wrong sum of {count} elements on rank {dist.get_rank()}")


def measure(tensor: torch.Tensor, seconds: float) -> float:
    """Only zeros can be summed in place for ever, so a checked call goes before and after the timed."""
    check_a_call(tensor, 1)
    tensor.zero_()
    calls = calls_lasting(tensor, seconds / BATCHES)
    times = [time_batch(tensor, calls) for _ in range(BATCHES)]
    check_a_call(tensor, 2)
    return median_low(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend")
    parser.add_argument("collective", choices=["allreduce"])
    parser.add_argument("element", choices=["float32"])
    parser.add_argument("memory", choices=["malloc"])
    parser.add_argument("seconds", type=float)
    parser.add_argument("sizes", type=int, nargs="+")
    options = parser.parse_args()

    dist.init_process_group(options.backend)
    for size in options.sizes:
        seconds = measure(torch.empty(size // torch.float32.itemsize), options.seconds)
        if dist.get_rank() == 0:
            print(f"time {size} {seconds * 1e6:.4f} -", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
