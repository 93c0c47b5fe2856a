"""Groups that lose ranks and gain them."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import xylem_torch
from ranks import PATIENCE_SECONDS, announce, await_event, backend, count, die, fails, join, on_ranks, store
from torch._C._distributed_c10d import ErrorType
from torch.distributed import distributed_c10d as c10d

EXAMPLE = Path(__file__).parents[2] / "docs/examples/elastic_ddp.py"


def lose(rank: int, victim: int) -> None:
    dist.barrier()
    if rank == victim:
        time.sleep(0.1)
        die()
    with fails("is lost"):
        count()


@on_ranks(4, killed=[0, 2])
def test_the_default_group_shrinks_twice_and_still_makes_groups(rank: int) -> None:
    dist.new_group()
    for victim, bits in (0, 0b111), (2, 0b11):
        lose(rank, victim)
        dist.shrink_group(xylem_torch.lost_ranks(), shrink_flags=c10d.SHRINK_ABORT)
        assert count() == count(dist.new_group()) == bits
    assert dist.get_rank() == {1: 0, 3: 1}[rank]


@on_ranks(3)
def test_a_sound_group_shrinks_round_a_rank_that_lives(rank: int) -> None:
    tensor = torch.ones(1 << 18)
    work = dist.all_reduce(tensor, async_op=True)
    if rank != 1:
        assert count(dist.shrink_group([1])) == 0b11
    work.wait()
    assert tensor.eq(3).all()


@on_ranks(3)
def test_the_survivors_agree_on_a_rank_that_hangs(rank: int) -> None:
    count()
    if rank == 1:
        await_event("shrunk")
        with fails("gone on without"):
            xylem_torch.agree_on_lost_ranks()
        announce("told")
        return
    dist.group.WORLD.set_timeout(timedelta(seconds=1))
    with fails(r"rank 1 \("):
        count()
    assert xylem_torch.lost_ranks() == []
    assert xylem_torch.agree_on_lost_ranks() == xylem_torch.agree_on_lost_ranks() == [1]
    former = backend()  # which goes on answering
    assert count(dist.shrink_group([1], shrink_flags=c10d.SHRINK_ABORT)) == 0b11
    announce("shrunk")
    await_event("told")
    del former


def handles_of(ranks: list[int]) -> list[str]:
    return [store().get(f"handle {rank}").decode() for rank in ranks]


def join_to_reconfigure(rank: int) -> None:
    join(0, 1, enable_reconfigure=True)
    store().set(f"handle {rank}", c10d._get_reconfigure_handle())


@on_ranks(4, initialise=False, killed=[1])
def test_reconfigure_drops_takes_in_and_reorders_ranks(rank: int) -> None:
    join_to_reconfigure(rank)
    with fails("until it is reconfigured"):
        count()
    for uuid, ranks in enumerate([[0, 1, 2], [2, 0], [0, 3, 2]]):
        if rank in ranks:
            c10d._reconfigure(uuid, handles_of(ranks)).wait()
            assert (dist.get_rank(), dist.get_world_size()) == (ranks.index(rank), len(ranks))
            assert count() == 2 ** len(ranks) - 1 and backend().get_error() == ErrorType.SUCCESS
            if uuid == 0:
                lose(rank, 1)
    c10d._reconfigure(3, set(handles_of([0, 2, 3])), hints={"algorithm": "naive"}).wait()
    assert count() == 0b111 and xylem_torch.statistics()["algorithm"] == "naive"


@on_ranks(3, initialise=False)
def test_a_reconfiguration_closes_the_old_groups_and_newcomers_share_in_new_ones(rank: int) -> None:
    join_to_reconfigure(rank)
    if rank < 2:
        c10d._reconfigure(1, handles_of([0, 1])).wait()
        old = dist.new_group()
        assert count(old) == 0b11
    c10d._reconfigure(2, handles_of([1, 0, 2])).wait()
    if rank < 2:
        with fails("before a reconfiguration"):
            count(old)
    assert dist.get_process_group_ranks(dist.group.WORLD) == [0, 1, 2]
    assert count(dist.new_group()) == count(dist.split_group(split_ranks=[[0, 1, 2]])) == 0b111


@on_ranks(2, initialise=False)
def test_reconfigure_refuses_nonsense_cancels_work_and_may_follow_a_failure(rank: int) -> None:
    join_to_reconfigure(rank)
    both, own, other = handles_of([0, 1]), handles_of([rank]), handles_of([1 - rank])
    c10d._reconfigure(1, both).wait()
    for uuid, handles, hints, words in [
        (1, both, {}, "has been used"),
        (2, [], {}, "lack"),
        (2, other, {}, "lack"),
        (2, both + own, {}, "twice"),
        (2, both, {"colour": "red"}, "no setting"),
    ]:
        with pytest.raises(ValueError, match=words):
            c10d._reconfigure(uuid, handles, hints=hints)
    assert count() == 0b11
    pending = dist.irecv(torch.ones(1), 1 - rank)
    with fails("other handles" if rank else "rank 1 has not joined"):
        c10d._reconfigure(2, [*both, f"stranger {rank}"], timeout=timedelta(seconds=30 if rank else 2))
    with fails("xylem"):
        pending.wait()
    threading.Timer(0.3, dist.group.WORLD.abort).start()
    with fails("aborted while"):
        c10d._reconfigure(3 + rank, both)
    c10d._reconfigure(5, both).wait()
    assert count() == 0b11


def test_the_example_loses_a_rank_and_takes_in_another_with_no_survivor_restarted(tmp_path: Path) -> None:
    report = re.compile(r"pid (\d+) is rank (\d) of (\d), and has finished step (\d+); weights (\S+)")
    with subprocess.Popen(
        ["timeout", str(4 * PATIENCE_SECONDS), sys.executable, EXAMPLE, "--steps", "1000000"],
        env={**os.environ, "TORCH_FR_DUMP_TEMP_FILE": str(tmp_path / "flight-")},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as example:

        def generation(size: int) -> tuple[list[int], int]:
            lines = sorted(
                (report.match(example.stdout.readline()).groups() for _ in range(size)),
                key=lambda each: each[1],
            )
            assert len({line[2:] for line in lines}) == 1 and lines[0][2] == str(size), lines
            return [int(line[0]) for line in lines], int(lines[0][3])

        try:
            first, start = generation(3)
            time.sleep(0.5)
            os.kill(first[0], signal.SIGKILL)
            (survivors, resumed), (last, rejoined) = generation(2), generation(3)
        finally:
            os.killpg(example.pid, signal.SIGKILL)
    assert survivors == first[1:] == last[:2] and last[2] not in first
    assert start < resumed < rejoined
