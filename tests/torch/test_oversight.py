"""What acts on calls from outside: the flight recorder, abort hooks, Ctrl-C, and a forked child's end."""

import json
import os
import signal
import threading
import time
from collections.abc import Callable
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import announce, await_event, count, die, eventually, fails, folder, join, on_ranks
from torch._C._distributed_c10d import WorkResult


def retired() -> list[bool]:
    dump = torch._C._distributed_c10d._dump_fr_trace_json(True, False, "xylem")
    return [entry["retired"] for entry in json.loads(dump)["entries"]]


@on_ranks(2)
def test_the_flight_recorder_tells_a_hung_call_from_finished_ones(rank: int) -> None:
    count()
    unwaited = dist.all_reduce(torch.ones(1), async_op=True)
    eventually(lambda: retired() == [True, True])
    if rank == 1:
        await_event("looked")
    work = dist.all_reduce(torch.ones(1), async_op=True)
    if rank == 0:
        time.sleep(0.3)
        assert retired() == [True, True, False]
        announce("looked")
    work.wait()
    unwaited.wait()
    eventually(lambda: retired() == [True] * 3)


@on_ranks(2)
def test_the_flight_recorder_starts_no_deadline_for_an_early_receive(rank: int) -> None:
    dist.group.WORLD.set_timeout(timedelta(seconds=1))
    message = torch.tensor([rank + 5.0])
    work = dist.irecv(message, 1) if rank == 0 else None
    time.sleep(1.6)
    (work or dist.isend(message, 0)).wait()
    assert message == 6


@on_ranks(2)
def test_a_result_future_completes_unwaited_and_tells_of_a_timeout(rank: int) -> None:
    work = (dist.irecv if rank else dist.isend)(torch.ones(1), 1 - rank)
    followed = work.get_future_result().then(lambda result: (work.wait(), result.value()))
    assert followed.wait() == (True, WorkResult.SUCCESS.value)
    if rank == 1:
        await_event("timed out")
        return
    dist.group.WORLD.set_timeout(timedelta(seconds=0.3))
    assert dist.barrier(async_op=True).get_future_result().wait() == WorkResult.TIMEOUT.value
    announce("timed out")


@pytest.mark.parametrize("async_op", [False, True])
@on_ranks(2, killed=[1])
def test_abort_hooks_have_run_once_when_a_failure_is_raised(rank: int, async_op: bool) -> None:
    fired = []
    for hook in 1, 2:
        dist.group.WORLD.register_abort_hook(hook, lambda hook=hook: fired.append(hook))
    dist.group.WORLD.unregister_abort_hook(1)
    count()
    if rank == 1:
        time.sleep(0.1)
        die()
    assert not fired
    for _ in range(2):
        with fails("is lost"):
            dist.all_reduce(torch.ones(1), async_op=async_op).wait()
        assert fired == [2] and (folder() / "flight-0").exists()


def press_ctrl_c(after: float) -> None:
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()


def wait_in_backward(model: torch.nn.Module) -> None:
    """The future's own error comes first, and Python then acts on the signal."""
    try:
        model(torch.ones(2)).sum().backward()
    except RuntimeError:
        time.sleep(0.01)


@pytest.mark.parametrize(
    "wait",
    [lambda _: count(), lambda _: dist.irecv(torch.ones(1), 1).wait(), wait_in_backward],
    ids=["call", "wait", "backward"],
)
@on_ranks(2)
def test_ctrl_c_interrupts_a_blocked_rank_and_the_others_hear(rank: int, wait: Callable) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    if rank == 1:
        await_event("interrupted")
        with fails(r"rank 0 \(.*aborted"):
            count()
        return
    press_ctrl_c(after=0.5)
    with pytest.raises(KeyboardInterrupt):
        wait(model)
    announce("interrupted")


@on_ranks(1, initialise=False)
def test_ctrl_c_interrupts_the_wait_for_other_ranks_to_start(rank: int) -> None:
    press_ctrl_c(after=0.5)
    with pytest.raises(KeyboardInterrupt):
        join(rank, 2)


@on_ranks(2)
def test_ctrl_c_that_python_hears_or_the_program_handles_spares_the_group(rank: int) -> None:
    if rank == 1:
        for _ in range(2):
            time.sleep(1.5)
            assert count() == 0b11
        await_event("interrupted")
        return
    press_ctrl_c(after=0.3)
    with pytest.raises(KeyboardInterrupt):
        time.sleep(30)
    assert count() == 0b11
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    press_ctrl_c(after=0.3)
    assert count() == 0b11 and heard
    for seconds in 0.3, 0.4:
        press_ctrl_c(after=seconds)
    with fails("aborted"):
        count()
    announce("interrupted")


@on_ranks(2)
def test_ctrl_c_that_the_main_thread_has_handled_spares_another_threads_call(rank: int) -> None:
    if rank == 1:
        time.sleep(1.5)
        assert count() == 0b11
        return
    sums = []
    worker = threading.Thread(target=lambda: sums.append(count()))
    worker.start()
    press_ctrl_c(after=0.3)
    with pytest.raises(KeyboardInterrupt):
        time.sleep(30)
    worker.join()
    assert sums == [0b11]


@on_ranks(2, killed=[1])
def test_an_abort_hook_may_destroy_the_group(rank: int) -> None:
    count()
    if rank == 1:
        time.sleep(0.1)
        die()
    dist.group.WORLD.register_abort_hook(1, dist.group.WORLD.shutdown)
    with fails("is lost"):
        dist.all_reduce(torch.ones(1), async_op=True).wait()


@on_ranks(2, initialise=False)
def test_what_a_forked_child_and_its_threads_sent_arrives_after_it_returns(rank: int) -> None:
    join(rank, 2)
    if rank == 0:
        dist.send(torch.tensor([1.0]), 1)
        threading.Timer(0.3, dist.send, [torch.tensor([2.0]), 1]).start()
        dist.is_initialized = lambda: False  # so that the harness destroys nothing
        (folder() / "pid").write_text(str(os.getpid()))
        announce("returning")
        return
    await_event("returning")
    eventually(lambda: not os.path.exists(f"/proc/{(folder() / 'pid').read_text()}"))
    time.sleep(0.5)
    for expected in 1, 2:
        dist.recv(message := torch.zeros(1), 0)
        assert message == expected
