"""Lost ranks, mismatches, timeouts, aborts, and the ends of groups and processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE_SECONDS, announce, await_event, backend, fails, join, on_ranks
from samples import same, sample, total

BRIEF = timedelta(seconds=0.3)


def check_group_works(rank: int) -> None:
    tensor = sample(rank, 4)
    dist.all_reduce(tensor)
    same(tensor, total(2, 4))


@on_ranks(3, killed=[1])
def test_a_killed_rank_is_named_by_calls_and_futures(rank: int) -> None:
    if rank == 1:
        await_event("started 0")
        await_event("started 2")
        os.kill(os.getpid(), signal.SIGKILL)
    work = dist.all_reduce(torch.ones(100_000), async_op=True)
    future = work.get_future()
    announce(f"started {rank}")
    for call in [future.wait, work.wait, dist.barrier]:
        with fails(r"rank 1 \(.*\) is lost"):
            call()


@pytest.mark.parametrize(
    ("dtype", "count", "op", "difference"),
    [
        (torch.int32, 8, "SUM", "8 x int32"),
        (torch.float32, 9, "SUM", "9 x float32"),
        (torch.float32, 8, "MAX", "float32 max"),
    ],
)
@on_ranks(2)
def test_a_mismatch_shows_both_calls(
    rank: int, dtype: torch.dtype, count: int, op: str, difference: str
) -> None:
    arguments = (torch.ones(count, dtype=dtype), getattr(dist.ReduceOp, op)) if rank else (torch.ones(8),)
    with fails(difference) as caught:
        dist.all_reduce(*arguments)
    assert "8 x float32 sum" in str(caught.value)


@on_ranks(2)
def test_dtypes_of_one_size_mismatch_when_they_only_move(rank: int) -> None:
    with fails("bfloat16"):
        dtype = torch.float16 if rank else torch.bfloat16
        dist.all_gather([torch.ones(4, dtype=dtype) for _ in range(2)], torch.ones(4, dtype=dtype))


def set_the_groups_timeout() -> None:
    dist.group.WORLD.set_timeout(BRIEF)
    dist.barrier()


def wait_for_a_future_with_a_timeout() -> None:
    options = dist.AllreduceOptions()
    options.timeout = BRIEF
    dist.group.WORLD.allreduce([torch.ones(4)], options).get_future().wait()


@pytest.mark.parametrize(
    "call",
    [set_the_groups_timeout, wait_for_a_future_with_a_timeout, lambda: backend().monitored_barrier(BRIEF)],
)
@on_ranks(2)
def test_a_timeout_names_the_late_rank(rank: int, call: Callable) -> None:
    if rank == 1:
        await_event("failed")
        return
    with fails("rank 1"):
        call()
    announce("failed")


@pytest.mark.parametrize("missing", [0, 1])
@on_ranks(2, initialise=False)
def test_a_missing_rank_is_named_and_may_join_the_next_attempt(rank: int, missing: int) -> None:
    if rank != missing:
        with fails(f"rank {missing} has not joined"):
            join(rank, 2, seconds=0.2)
        announce("failed")
    await_event("failed")
    join(rank, 2)
    check_group_works(rank)


@on_ranks(2)
def test_a_calls_timeout_may_be_longer_than_the_groups(rank: int) -> None:
    options = dist.BarrierOptions()
    options.timeout = timedelta(seconds=PATIENCE_SECONDS)
    dist.group.WORLD.set_timeout(BRIEF)
    time.sleep(rank * 3 * BRIEF.total_seconds())
    dist.group.WORLD.barrier(options).wait()
    if rank == 0:
        await_event("passed")
        with fails("rank 1"):
            dist.barrier()
        announce("failed")
    else:
        announce("passed")
    await_event("failed")


@on_ranks(2)
def test_a_short_timeout_that_is_met_leaves_an_older_receive_alone(rank: int) -> None:
    tensor = torch.zeros(4)
    receiving = dist.irecv(tensor, 1 - rank)
    time.sleep(2 * BRIEF.total_seconds())
    dist.barrier()
    options = dist.BroadcastOptions()
    options.timeout, options.rootRank = BRIEF, 0
    if rank == 1:
        await_event("sent")
    dist.group.WORLD.broadcast([torch.ones(1)], options).wait()
    announce("sent")
    time.sleep(2 * BRIEF.total_seconds())
    dist.send(sample(rank, 4), 1 - rank)
    receiving.wait()
    same(tensor, sample(1 - rank, 4))


@on_ranks(2)
def test_abort_ends_pending_calls_on_every_rank(rank: int) -> None:
    receiving = dist.irecv(torch.zeros(4), 1 - rank)
    announce(f"started {rank}")
    if rank == 0:
        await_event("started 1")
        threading.Timer(0.1, dist.group.WORLD.abort).start()
    with fails("aborted"):
        receiving.wait()


@on_ranks(2)
def test_destroy_finishes_collectives_and_ends_receives(rank: int) -> None:
    group, tensor = dist.group.WORLD, sample(rank, 500_000)
    if rank == 1:
        await_event("started")
        dist.all_reduce(tensor)
        await_event("destroyed")
        return
    receiving = dist.irecv(torch.zeros(4), 1).get_future()
    dist.all_reduce(tensor, async_op=True)
    announce("started")
    dist.destroy_process_group()
    announce("destroyed")
    same(tensor, total(2, 500_000))
    with fails("recv from rank 1"):
        receiving.wait()
    with fails("has been destroyed"):
        group.allreduce([tensor])


@on_ranks(2)
def test_destroy_ends_another_threads_wait(rank: int) -> None:
    if rank == 1:
        await_event("destroyed")
        return
    receiving, destroyer = dist.irecv(torch.zeros(4), 1), threading.Timer(0.1, dist.destroy_process_group)
    destroyer.start()
    with fails("aborted|destroyed"):
        receiving.wait()
    destroyer.join()
    announce("destroyed")


@on_ranks(2, initialise=False)
def test_a_store_serves_one_group_after_another(rank: int) -> None:
    for _ in range(3):
        join(rank, 2)
        check_group_works(rank)
        dist.destroy_process_group()


@on_ranks(2)
def test_a_forked_child_is_refused_and_harms_nothing(rank: int) -> None:
    tensor = torch.zeros(4)
    receiving = dist.irecv(tensor, 1 - rank)
    future = receiving.get_future()
    if (child := os.fork()) == 0:
        status = 1
        try:
            for call in [dist.barrier, receiving.wait]:
                with fails("forked this one"):
                    call()
            del receiving
            dist.destroy_process_group()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    check_group_works(rank)
    dist.send(sample(rank, 4), 1 - rank)
    same(future.wait(), [sample(1 - rank, 4)])


CARELESS_PROGRAM = """
import atexit, os, sys, time, torch, torch.distributed as dist

rank = int(sys.argv[1])
tensor = torch.full((4,), rank + 1)
atexit.register(lambda: os.getpid() == parent and (dist.all_reduce(tensor), print(tensor[0].item())))
parent = os.getpid()
dist.init_process_group("xylem", init_method=sys.argv[2], rank=rank, world_size=2)
pending = dist.irecv(torch.zeros(4), 1 - rank).get_future().then(print)
if os.fork() == 0:
    sys.exit()
assert os.wait()[1] == 0
time.sleep(0.1 * rank)
dist.all_reduce(torch.ones(4), async_op=True).get_future().then(lambda _: time.sleep(0.3))
dist.barrier()
"""


def test_a_program_may_exit_without_destroying_its_group(tmp_path: Path) -> None:
    command = [sys.executable, "-W", "ignore", "-c", CARELESS_PROGRAM]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([*command, str(r), (tmp_path / "store").as_uri()], **pipes) for r in range(2)]
    try:
        for process in ranks:
            assert (*process.communicate(timeout=PATIENCE_SECONDS), process.returncode) == ("3\n", "", 0)
    finally:
        for process in ranks:
            process.kill()
