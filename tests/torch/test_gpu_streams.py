"""Calls on a GPU's tensors follow streams as NCCL's do, and their failures come to light."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import gpus
import pytest
import torch
import torch.distributed as dist
from gpus import GPU, HAZARDS, check, gpu, on_gpu_ranks
from ranks import announce, await_event, backend, eventually, on_ranks
from samples import sample, total
from torch._C._distributed_c10d import ErrorType, WorkResult

SIZE = 2
SHAPE = 40, 50
BRIEFLY = timedelta(milliseconds=50)

# The forked rank is alive and never makes the second call, so only the exit can release the stream.
EXIT_WITH_A_HELD_STREAM = """
import os, sys, torch, torch.distributed as dist, gpus

folder, store = sys.argv[1:]
reader, writer = os.pipe()
rank = int(os.fork() == 0)
gpus.attach(folder)
dist.init_process_group("xylem", init_method=f"file://{store}", rank=rank, world_size=2)
tensor = torch.ones(4, device=gpus.GPU)
dist.all_reduce(tensor)
assert tensor.tolist() == [2] * 4
if rank == 0:
    dist.all_reduce(tensor)
else:
    os.close(writer)
    os.read(reader, 1)
    os._exit(0)
"""


@contextlib.contextmanager
def rank_1_late(rank, name):
    """Rank 1 enters the block only once rank 0 has left it, so a call that blocks the host never returns."""
    if rank == 1:
        await_event(name)
    yield
    announce(name)


def own(rank):
    return gpu(sample(rank, *SHAPE))


def current_stream():
    return torch.accelerator.current_stream()


def warm_up(rank):
    """A kernel's first launch waits for held streams."""
    dist.all_reduce(own(rank).t(), dist._make_nccl_premul_sum(1.0))
    own(rank).clone().mul(2).fill_(0)
    torch.accelerator.synchronize()


def check_no_call_blocks_the_host(rank):
    strided, plain, message = own(rank).t(), own(rank), own(rank)
    with rank_1_late(rank, "host"):
        work = dist.all_reduce(plain, async_op=True)
        if rank == 0:
            eventually(current_stream().query)
            with pytest.raises(dist.DistBackendError, match="timed out"):
                work.wait(BRIEFLY)
        work.wait()
        dist.all_reduce(strided, dist._make_nccl_premul_sum(2.0))
        (dist.send if rank else dist.recv)(message, 1 - rank)
        barrier = dist.barrier(async_op=True)
        assert rank or not (work.is_completed() or barrier.is_completed() or current_stream().query())
    barrier.get_future().wait()
    assert work.is_completed()
    check([plain, strided, message], [total(SIZE, *SHAPE), 2 * total(SIZE, *SHAPE).t(), sample(1, *SHAPE)])


def check_each_waiting_stream_is_held(rank):
    for layout in torch.t, torch.detach:
        tensor, streams, copies = layout(own(rank)), [torch.Stream(GPU), torch.Stream(GPU)], []
        with rank_1_late(rank, layout.__name__):
            work = dist.all_reduce(tensor, async_op=True)
            for stream in streams:
                with stream:
                    work.wait()
                    copies.append(tensor.clone())
        torch.accelerator.synchronize()
        check(copies, [layout(total(SIZE, *SHAPE))] * 2)


def check_a_call_follows_its_own_stream(rank):
    first, stream = own(rank), torch.Stream(GPU)
    current_stream().synchronize()
    with rank_1_late(rank, "follows"), stream:
        dist.all_reduce(first)
        work = dist.all_reduce(second := first.mul(2), async_op=True)
    work.wait()
    check(second, 2 * SIZE * total(SIZE, *SHAPE))


def check_futures(rank):
    tensor, threads = own(rank).t(), []

    def double(future):
        threads.append(threading.current_thread())
        return future.value()[0].mul(2)

    with rank_1_late(rank, "futures"):
        work = dist.all_reduce(tensor, async_op=True)
        doubled, result = work.get_future().then(double), work.get_future_result()
        assert threads == [threading.current_thread()]
        if rank == 0:
            eventually(current_stream().query)
            assert not result.done()
        copy = doubled.wait().clone()
    check(copy, 2 * total(SIZE, *SHAPE).t())
    assert WorkResult(result.wait()) == WorkResult.SUCCESS


def check_tensors_outlive_their_use(rank):
    """The allocator would give a freed tensor's memory to the bystanders."""
    with rank_1_late(rank, "freed"):
        dist.all_reduce(torch.ones(SHAPE, device=GPU), async_op=True)
        work = dist.all_reduce(torch.ones(SHAPE, device=GPU), async_op=True)
        with torch.Stream(GPU):
            work.wait()
        del work
        bystanders = [torch.full(SHAPE, 7.0, device=GPU) for _ in range(2)]
    dist.barrier()
    check(bystanders, [torch.full(SHAPE, 7.0)] * 2)


def check_a_barrier_drains_the_stream(rank, group):
    """Another group holds the stream, so the barrier knows nothing of the call."""
    message = own(rank)
    if rank == 0:
        dist.recv(message, 1)
        dist.barrier(group)
        assert current_stream().query()
    else:
        work = dist.barrier(group, async_op=True)
        time.sleep(BRIEFLY.total_seconds())
        assert not work.is_completed()
        dist.send(message, 0)
        work.wait()


@on_gpu_ranks(SIZE)
def test_calls_follow_streams_and_leave_the_host_free(rank):
    warm_up(rank)
    check_no_call_blocks_the_host(rank)
    check_each_waiting_stream_is_held(rank)
    check_a_call_follows_its_own_stream(rank)
    check_futures(rank)
    check_tensors_outlive_their_use(rank)
    check_a_barrier_drains_the_stream(rank, group := dist.new_group())
    dist.all_reduce(own(rank), group=group)
    check_a_barrier_drains_the_stream(rank, group)

    tensor, message = own(rank), own(rank)
    with rank_1_late(rank, "destroy"):
        dist.all_reduce(tensor, async_op=True)
        (dist.recv if rank else dist.send)(message, 1 - rank)
        dist.irecv(unmatched := own(rank), 1 - rank, tag=9)
    dist.destroy_process_group()
    check([tensor, message], [total(SIZE, *SHAPE), sample(0, *SHAPE)])
    assert unmatched.cpu().isnan().all()


@HAZARDS
@on_gpu_ranks(SIZE)
def test_a_batch_of_messages_ends_in_any_order(rank, hazard):
    peer = 1 - rank
    for step, receives_first in enumerate([True, False, rank == 0, rank == 1]):
        shapes = (3, 5), (600, 700)
        got = [torch.zeros(shape[::-1], device=GPU).t() for shape in shapes]
        sends = [dist.P2POp(dist.isend, gpu(sample(rank, *shape, salt=step)), peer) for shape in shapes]
        receives = [dist.P2POp(dist.irecv, tensor, peer) for tensor in got]
        for work in dist.batch_isend_irecv(receives + sends if receives_first else sends + receives):
            work.wait()
        dist.all_reduce(tensor := own(rank).t())
        check(got, [sample(peer, *shape, salt=step) for shape in shapes])
        check(tensor, total(SIZE, *SHAPE).t())

    with dist._coalescing_manager(device=torch.device(GPU), async_ops=True) as batch:
        dist.irecv(tensor := own(rank), peer)
        dist.isend(own(rank), peer)
    batch.wait()
    check(tensor, sample(peer, *SHAPE))
    work = dist.irecv(tensor := own(rank).t(), peer)
    dist.send(own(rank).t(), peer)
    eventually(work.is_completed)
    check(tensor, sample(peer, *SHAPE).t())


@on_gpu_ranks(SIZE, killed=[1])
def test_a_lost_rank_gives_nan_and_an_error(rank):
    unheard = dist.new_group()
    warm_up(rank)
    if rank == 1:
        await_event("called")
        os.kill(os.getpid(), signal.SIGKILL)
    tensors = own(rank), own(rank).t(), own(rank), own(rank)
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors[:2]]
    works.append(dist.irecv(tensors[2], 1))
    for work in works:
        work.wait()
    dist.all_reduce(tensors[3], group=unheard)
    announce("called")

    assert all(tensor.cpu().isnan().all() for tensor in tensors)
    assert backend().get_error() == ErrorType.REMOTE_ERROR
    assert WorkResult(works[0].get_future_result().wait()) == WorkResult.COMM_ERROR
    for hear in works[0].wait, works[1].get_future().wait, lambda: dist.all_reduce(tensors[0]):
        with pytest.raises(RuntimeError, match="rank 1"):
            hear()
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        dist.destroy_process_group(unheard)


@on_gpu_ranks(SIZE)
def test_a_calls_own_timeout_releases_the_stream(rank):
    if rank == 1:
        await_event("failed")
        return
    options = dist.AllreduceOptions()
    options.timeout = BRIEFLY
    work = dist.group.WORLD.allreduce([tensor := own(rank)], options)
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        work.wait(timedelta(seconds=20))
    assert tensor.cpu().isnan().all()
    announce("failed")


def test_an_exit_releases_a_held_stream_and_says_so(tmp_path):
    command = [sys.executable, "-c", EXIT_WITH_A_HELD_STREAM, gpus.prepare(), tmp_path / "store"]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    assert "calls on the GPU had not ended" in result.stderr


@on_ranks(SIZE)
def test_calls_on_the_host_never_load_the_driver(rank):
    """With no stand-in, a search for the driver would raise, or would map the real one."""
    before = "libcuda.so" in Path("/proc/self/maps").read_text()
    dist.barrier()
    dist.barrier(async_op=True).wait()
    dist.all_gather_object(ranks := [None] * SIZE, rank)
    assert ranks == list(range(SIZE))
    assert ("libcuda.so" in Path("/proc/self/maps").read_text()) == before
