"""Groups that are made from the default one, and the options that they take."""

import os
import resource
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import xylem_torch
from ranks import announce, await_event, count, die, fails, join, on_ranks, store
from torch.distributed.device_mesh import init_device_mesh

CPU = torch.device("cpu")


def threads() -> int:
    return len(os.listdir("/proc/self/task"))


@on_ranks(4, initialise=False)
def test_sixty_groups_over_tcp_share_one_job_and_1024_descriptors(rank: int) -> None:
    os.environ["XYLEM_TRANSPORT"] = "libfabric"
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    join(rank, 4)
    before = threads()
    for group in [dist.new_group() for _ in range(60)]:
        tensor = torch.full([1 << 16], rank + 1.0)
        dist.all_reduce(tensor, group=group)
        assert tensor.eq(10).all()
    assert threads() < before + 8


@on_ranks(4)
def test_blame_crosses_a_mesh_with_global_ranks_and_the_groups_name(rank: int) -> None:
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("column", "row"))
    row, column = mesh.get_group("row"), mesh.get_group("column")
    for group in row, column:
        group.set_timeout(timedelta(seconds=2))
    pids = [0] * 4
    dist.all_gather_object(pids, os.getpid())
    if rank < 3:
        with fails(rf"rank 3 \(.*pid {pids[3]}\)") as caught:
            count(row)
            count(column)
        failed, name = (row, "mesh_row") if rank == 2 else (column, "mesh_column")
        ranks = ",".join(map(str, dist.get_process_group_ranks(failed)))
        assert f"in group {{{ranks}}}" in str(caught.value)
        assert f"group {failed.group_name}, {name}]" in str(caught.value)
        announce(f"failed {rank}")
    for other in range(3):
        await_event(f"failed {other}")


@on_ranks(3, killed=[2])
def test_a_death_spares_the_groups_without_that_rank_and_is_data_in_the_others(rank: int) -> None:
    spared, struck = dist.new_group([0, 1]), dist.new_group([1, 2])
    assert xylem_torch.lost_ranks() == []
    dist.barrier()
    if rank == 2:
        time.sleep(0.1)
        die()
    with fails(r"rank 2 \("):
        count()
    assert xylem_torch.lost_ranks() == [2] and xylem_torch.lost_ranks(spared) == []
    assert rank == 0 or xylem_torch.lost_ranks(struck) == [1]
    assert count(spared) == count(dist.new_group([0, 1])) == 0b011


@on_ranks(2)
def test_ranks_may_describe_a_group_differently(rank: int) -> None:
    assert count(dist.new_group(group_desc=f"that of rank {rank}")) == 0b11


@on_ranks(2)
def test_a_group_follows_settings_that_have_changed(rank: int) -> None:
    for algorithm in "ring", "naive":
        os.environ["XYLEM_ALGORITHM"] = algorithm
        group = dist.new_group()
        assert count(group) == 0b11 and xylem_torch.statistics(group)["algorithm"] == algorithm


@on_ranks(2)
def test_a_setting_that_one_rank_changes_for_itself_does_not_part_it_from_the_others(rank: int) -> None:
    if rank == 0:
        os.environ["XYLEM_LOCATION"] = "elsewhere"
    assert count(dist.new_group()) == 0b11


@on_ranks(3)
def test_a_split_matches_after_one_that_only_some_ranks_made(rank: int) -> None:
    pair = dist.split_group(split_ranks=[[0, 1]])
    if rank < 2:
        dist.split_group(pair, split_ranks=[[0], [1]])
    assert count(dist.split_group(split_ranks=[[0, 1, 2]], timeout=timedelta(seconds=20))) == 0b111


@on_ranks(3, initialise=False)
def test_a_group_under_another_backend_meets_for_itself(rank: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    join(rank, 3, backend="gloo")
    group = dist.new_group([0, 2], backend="xylem")
    with pytest.raises(ValueError, match="another backend"):
        xylem_torch.statistics()
    if rank == 1:
        with pytest.raises(ValueError, match="not in that group"):
            xylem_torch.statistics(group)
    else:
        assert count(group) == 0b101


@pytest.mark.parametrize("backend", ["xylem", "cpu:xylem,cuda:gloo"])
@on_ranks(4, initialise=False)
def test_split_group_keeps_the_order_given_and_leaves_ranks_out(rank: int, backend: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    join(rank, 4, backend=backend, device_id=torch.device("cpu", 0))
    group = dist.split_group(split_ranks=[[3, 0], [1]], timeout=timedelta(seconds=20))
    if rank == 2:
        assert group == dist.GroupMember.NON_GROUP_MEMBER
    else:
        assert (group.rank(), count(group)) == {3: (0, 0b1001), 0: (1, 0b1001), 1: (0, 0b10)}[rank]
        assert group._get_backend(CPU).options._timeout == timedelta(seconds=20)
    pair = dist.new_group([1, 2])
    assert rank in (0, 3) or count(pair) == 0b110


@on_ranks(2)
def test_options_that_cannot_be_honoured_are_refused(rank: int) -> None:
    foreign = dist.ProcessGroupGloo._Options()
    for call in [
        lambda: dist.new_group(pg_options=foreign),
        lambda: dist.split_group(split_ranks=[[0, 1]], pg_options=foreign),
        lambda: dist.shrink_group([1 - rank], pg_options=foreign),
        lambda: dist.all_reduce(torch.ones(1), config={"algorithm": "ring"}),
    ]:
        with pytest.raises(ValueError, match="cannot honour"):
            call()
    assert count() == 0b11


@on_ranks(2, initialise=False)
def test_options_for_the_gpus_backend_are_left_to_it(rank: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    join(rank, 2, backend="cpu:xylem,cuda:gloo")
    assert count(dist.new_group(pg_options=dist.ProcessGroupGloo._Options())) == 0b11


@on_ranks(2, initialise=False)
def test_groups_made_by_the_constructor_are_aborted_and_made_again(rank: int) -> None:
    for quorum in range(3):
        group = xylem_torch.create_group(dist.PrefixStore(f"{quorum}/", store()), rank, 2)
        work = group.allreduce([torch.tensor([rank + 1.0])])
        assert work.get_future().then(lambda future: future.value()[0].item()).wait() == 3
        assert xylem_torch.statistics(group)["bytes_sent"] == 4
        pending = group.recv([torch.ones(1)], 1 - rank, 0)
        announce(f"summed {quorum} {rank}")
        await_event(f"summed {quorum} {1 - rank}")
        if rank == quorum % 2:
            group.abort()
        with fails("aborted"):
            pending.wait()
        announce(f"aborted {quorum} {rank}")
        await_event(f"aborted {quorum} {1 - rank}")


@pytest.mark.skipif(any(map(os.path.exists, xylem_torch._SIGNS_OF_A_GPU)), reason="this host has a GPU")
@on_ranks(2)
def test_a_sharded_tensor_is_gathered_with_no_gpu(rank: int) -> None:
    from torch.distributed._shard import sharded_tensor, sharding_spec

    spec = sharding_spec.ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"])
    whole = None if rank else torch.zeros(8, 2)
    sharded_tensor.ones(spec, 8, 2).gather(0, whole)
    assert rank or whole.eq(1).all()
