"""Works and futures: who completes them, and what they keep alive."""

import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import announce, await_event, backend, eventually, on_ranks
from samples import same, sample, total
from torch.multiprocessing.reductions import StorageWeakRef

LARGE = 300_000


def hold_back_rank_1(rank: int) -> None:
    if rank == 1:
        await_event("go")


@on_ranks(2)
def test_a_future_completes_though_nobody_waits(rank: int) -> None:
    hold_back_rank_1(rank)
    tensor = sample(rank, 2, LARGE).t()
    future = dist.all_reduce(tensor, async_op=True).get_future()
    if rank == 0:
        assert not future.done()
        announce("go")
    eventually(future.done)
    same(tensor, total(2, 2, LARGE).t())
    assert future.value()[0].data_ptr() == tensor.data_ptr()


@on_ranks(2)
def test_polling_completes_a_work(rank: int) -> None:
    hold_back_rank_1(rank)
    work = dist.all_reduce(sample(rank, LARGE), async_op=True)
    if rank == 0:
        assert not work.is_completed()
        announce("go")
    eventually(work.is_completed)
    same(work.result(), [total(2, LARGE)])
    assert work.get_future().done()


@on_ranks(2)
def test_a_pending_receive_holds_up_no_other_future(rank: int) -> None:
    other = 1 - rank
    received = dist.irecv(torch.zeros(LARGE), other).get_future()
    reduced = dist.all_reduce(sample(rank, LARGE), async_op=True).get_future()
    same(reduced.wait(), [total(2, LARGE)])
    assert not received.done()
    dist.barrier()
    sent = dist.isend(sample(rank, LARGE), other).get_future()
    same(received.wait(), [sample(other, LARGE)])
    sent.wait()


@on_ranks(2)
def test_a_callback_may_wait_for_further_collectives(rank: int) -> None:
    def reduce_again(depth: int, future: torch.futures.Future) -> list:
        (tensor,) = future.value()
        # Rank 1 holds back, so that rank 0's future is still pending when it is waited for.
        if rank == 1:
            await_event(f"started {depth}")
        later = dist.all_reduce(tensor, async_op=True).get_future()
        later = later.then(lambda done: reduce_again(depth - 1, done)) if depth else later
        announce(f"started {depth}")
        return later.wait()

    hold_back_rank_1(rank)
    future = dist.all_reduce(sample(rank, 9), async_op=True).get_future().then(lambda f: reduce_again(3, f))
    announce("go")
    same(future.wait(), [total(2, 9) * 2**4])


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_callbacks_collective_draws_a_warning_if_another_got_in_first(
    capfd: pytest.CaptureFixture, overtaken: bool
) -> None:
    @on_ranks(2)
    def run(rank: int) -> None:
        def callback(future: torch.futures.Future) -> None:
            dist.barrier()
            dist.barrier()

        hold_back_rank_1(rank)
        future = dist.barrier(async_op=True).get_future()
        if rank == 1:
            if overtaken:
                dist.all_reduce(torch.ones(1))
            dist.barrier()
            dist.barrier()
            return
        future = future.then(callback)
        if overtaken:
            dist.all_reduce(torch.ones(1), async_op=True)
        announce("go")
        future.wait()

    run()
    assert ("may order them differently" in capfd.readouterr().err) == overtaken


@on_ranks(2)
def test_a_dropped_work_keeps_its_tensor_until_it_ends(rank: int) -> None:
    if rank == 1:
        await_event("go")
        tensor = torch.zeros(LARGE)
        dist.recv(tensor, 0)
        same(tensor, sample(0, LARGE))
        return
    tensor = sample(0, LARGE)
    storage = StorageWeakRef(tensor.untyped_storage())
    dist.isend(tensor, 1)
    del tensor
    assert not storage.expired()
    announce("go")
    eventually(storage.expired)


@on_ranks(3)
def test_a_barrier_ends_after_earlier_collectives(rank: int) -> None:
    for async_op in [False, True]:
        tensors = [sample(rank, 2, LARGE, salt=i).t() for i in range(3)]
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        del works[0]
        if work := dist.barrier(async_op=async_op):
            work.get_future().wait()
        same(tensors, [total(3, 2, LARGE, salt=i).t() for i in range(3)])


@pytest.mark.parametrize("async_op", [False, True])
@on_ranks(2)
def test_other_threads_run_during_a_collective(rank: int, async_op: bool) -> None:
    hold_back_rank_1(rank)
    before = backend()._get_sequence_number_for_group()
    helper = threading.Timer(0.2, announce, ["go"])
    helper.start()
    tensor = sample(rank, 4)
    if work := dist.all_reduce(tensor, async_op=async_op):
        work.wait()
    helper.join()
    same(tensor, total(2, 4))
    assert backend()._get_sequence_number_for_group() == before + 1


@on_ranks(2)
def test_waiters_pollers_and_futures_may_race(rank: int) -> None:
    for i in range(200):
        tensor = sample(rank, 2, 1 + 50 * i, salt=i).t()
        work, calls = dist.all_reduce(tensor, async_op=True), []
        threads = [
            threading.Thread(target=work.wait),
            threading.Thread(target=work.is_completed),
            threading.Thread(target=lambda w=work, c=calls: w.get_future().then(c.append).wait()),
        ]
        for thread in threads:
            thread.start()
        work.wait()
        same(tensor, total(2, 2, 1 + 50 * i, salt=i).t())
        for thread in threads:
            thread.join()
        assert len(calls) == 1


@on_ranks(2)
def test_a_wait_that_times_out_can_be_repeated(rank: int) -> None:
    hold_back_rank_1(rank)
    tensor = sample(rank, 4)
    work = dist.all_reduce(tensor, async_op=True)
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out after 20 ms"):
            work.wait(timedelta(milliseconds=20))
        announce("go")
    assert work.wait(timedelta(days=300 * 365))
    same(tensor, total(2, 4))


@on_ranks(2)
def test_the_profiler_sees_each_call_with_its_shape(rank: int) -> None:
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(3, 5))
        dist.broadcast(torch.ones(7), 0, async_op=True).wait()
    events = [(event.name, event.input_shapes) for event in profile.function_events if "xylem" in event.name]
    assert events == [("xylem:all_reduce", [[3, 5]]), ("xylem:broadcast", [[7]])]
