"""Runs a test's body on several ranks.

The ranks are forked from pytest's process, so PyTorch is imported once. That process must therefore do no
tensor arithmetic of its own: OpenMP's threads do not survive a fork.
"""

import faulthandler
import functools
import inspect
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

PATIENCE_SECONDS = 60


def on_ranks(size: int, *, initialise: bool = True, killed: Sequence[int] = ()) -> Callable:
    """Makes a test of a function whose first argument is `rank`. pytest fills in the others.

    Each rank is in a process group of `size`, if `initialise`. The ranks in `killed` must die of SIGKILL.
    """

    def decorate(body: Callable) -> Callable:
        @functools.wraps(body)
        def test(**arguments: object) -> None:
            _run(functools.partial(body, **arguments), size, initialise, killed)

        test.__signature__ = inspect.Signature(list(inspect.signature(body).parameters.values())[1:])
        return test

    return decorate


def store() -> dist.Store:
    return dist.FileStore(str(_folder / "store"))


def join(
    rank: int, size: int, seconds: float = PATIENCE_SECONDS, backend: str = "xylem", **options: object
) -> None:
    """Each call uses the same keys of the same store, as under torchrun."""
    dist.distributed_c10d._world.group_count = 0  # a failed attempt would give the next one another prefix
    dist.init_process_group(
        backend, store=store(), rank=rank, world_size=size, timeout=timedelta(0, seconds), **options
    )


def fails(message: str) -> AbstractContextManager:
    return pytest.raises(dist.DistBackendError, match=message)


def count(group: dist.ProcessGroup | None = None) -> int:
    """Sums a bit for each rank's number in the default group."""
    bits = torch.tensor([1 << dist.get_rank()])
    dist.all_reduce(bits, group=group)
    return int(bits)


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def folder() -> Path:
    return _folder


def announce(event: str) -> None:
    """With `await_event`, this orders ranks without the help of xylem."""
    (_folder / event).touch()


def await_event(event: str) -> None:
    eventually((_folder / event).exists)


def eventually(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS / 2
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def backend() -> "torch._C._distributed_c10d.Backend":
    return dist.group.WORLD._get_backend(torch.device("cpu"))


_folder = Path()


def _rank_main(body: Callable, rank: int, size: int, initialise: bool, folder: Path) -> None:
    global _folder
    _folder = folder
    faulthandler.register(signal.SIGUSR1, file=sys.__stderr__, chain=False)
    torch.set_num_threads(1)
    os.environ["TORCH_FR_DUMP_TEMP_FILE"] = str(folder / "flight-")
    if initialise:
        join(rank, size)
    body(rank)
    if dist.is_initialized():
        dist.destroy_process_group()


def _run(body: Callable, size: int, initialise: bool, killed: Sequence[int]) -> None:
    expected = [-signal.SIGKILL if rank in killed else 0 for rank in range(size)]
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            multiprocessing.get_context("fork").Process(
                target=_rank_main, args=(body, rank, size, initialise, Path(folder)), name=f"rank {rank}"
            )
            for rank in range(size)
        ]
        try:
            for process in ranks:
                process.start()
            _wait(ranks, expected)
            statuses = [process.exitcode for process in ranks]
        finally:
            for process in filter(lambda process: process.is_alive(), ranks):
                process.kill()
                process.join()
    assert statuses == expected, "the ranks' exit statuses; their tracebacks are in the captured stderr"


def _wait(ranks: list[multiprocessing.Process], expected: list[int]) -> None:
    """Returns when all have ended, or one has failed. Ranks that hang show where they are."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while running := [process for process in ranks if process.is_alive()]:
        if any(
            process.exitcode not in (None, status) for process, status in zip(ranks, expected, strict=True)
        ):
            return
        if time.monotonic() > deadline:
            for process in running:
                os.kill(process.pid, signal.SIGUSR1)
                time.sleep(0.5)
            return
        multiprocessing.connection.wait([process.sentinel for process in running], timeout=1)
