"""Makes the backend of each process group, and finds it again."""

import functools
import multiprocessing
import multiprocessing.util
import os
import threading
from datetime import timedelta
from types import ModuleType
from typing import Protocol, cast

import torch
import torch.distributed as dist

from ._loading import load_extension


class Options(Protocol):
    """What every release of PyTorch tells a backend about its group."""

    store: dist.Store
    group_rank: int
    group_size: int
    timeout: timedelta
    group_id: str
    global_ranks_in_group: list[int]


class Backend(Protocol):
    """The extension's class."""

    has_siblings: bool

    def can_make_subgroups(self) -> bool: ...
    def subgroup(self, ranks: list[int], name: str, description: str, timeout: timedelta) -> "Backend": ...
    def lost_ranks(self) -> list[int]: ...
    def agree_on_lost_ranks(self) -> list[int]: ...
    def statistics(self) -> dict[str, int | float | str]: ...


def create_backend(options: Options, pg_options: object) -> Backend:
    """Older releases of PyTorch lack the options that are read with `getattr`."""
    group = getattr(options, "process_group", None)
    # The default backend of a group that has several is the GPU's, and PyTorch gives each the same options.
    has_siblings = group is None or group.name() != "custom"
    if pg_options is not None and getattr(pg_options, "backend", None) != "xylem" and not has_siblings:
        raise ValueError(
            f"xylem: cannot honour pg_options of the type {type(pg_options).__qualname__}; pass none"
        )
    backend = _make_backend(
        options, any(getattr(each, "enable_reconfigure", False) for each in (options, pg_options))
    )
    backend.has_siblings = has_siblings
    return backend


def _make_backend(options: Options, is_reconfigurable: bool) -> Backend:
    extension, ranks = _prepare_process(), options.global_ranks_in_group
    place = options.store, options.group_rank, options.group_size, options.timeout
    if is_reconfigurable:
        return cast(Backend, extension.create_reconfigurable(*place))
    if not ranks:
        return cast(Backend, extension.create(*place))
    name, world = options.group_id, _find_backend(dist.group.WORLD)
    if world and world.can_make_subgroups():
        return world.subgroup(ranks, name, getattr(options, "group_desc", ""), options.timeout)
    return cast(Backend, extension.create(*place, note=f" [these are the ranks within group {name}]"))


def create_lone_group(store: dist.Store, rank: int, size: int, timeout: timedelta) -> dist.ProcessGroup:
    backend = _prepare_process().create(store, rank, size, timeout)
    group, kind = dist.ProcessGroup(store, rank, size), dist.ProcessGroup.BackendType.CUSTOM
    group._set_default_backend(kind)
    for device in dist.Backend.backend_capability["xylem"]:
        group._register_backend(torch.device(device), kind, backend)
    return group


def backend_of(group: dist.ProcessGroup | None) -> Backend:
    group = dist.distributed_c10d._get_default_group() if group is None else group
    if not isinstance(group, dist.ProcessGroup):
        raise ValueError("xylem: this process is not in that group")
    if not (backend := _find_backend(group)):
        raise ValueError("xylem: that process group has another backend")
    return backend


def follow_reconfiguration() -> None:
    """The extension calls this, since PyTorch keeps the default group's ranks as they were at the start."""
    if dist.is_initialized():
        ranks = range(dist.get_world_size())
        dist.distributed_c10d._world.pg_group_ranks[dist.group.WORLD] = dict(zip(ranks, ranks, strict=True))


def _find_backend(group: dist.ProcessGroup) -> Backend | None:
    for device in group._device_types:
        backend = group._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it
        if isinstance(backend, load_extension().Backend):
            return cast(Backend, backend)
    return None


def _prepare_process() -> ModuleType:
    extension = load_extension()
    extension.set_main_thread(threading.main_thread().ident)
    _arrange_exit(os.getpid())
    return extension


@functools.cache
def _arrange_exit(pid: int) -> None:
    """A forked child of multiprocessing ends by `os._exit`, which the other ranks would take for a crash."""
    if multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) != "spawn":
        multiprocessing.util.Finalize(None, _close_at_exit, exitpriority=0)


def _close_at_exit() -> None:
    """Other threads may use their groups. Newer Pythons have joined them by now, and older ones will."""
    if threading.main_thread().is_alive():
        threading.Thread(target=_close_after_other_threads, daemon=False).start()
    else:
        load_extension().close_all()


def _close_after_other_threads() -> None:
    def others() -> list[threading.Thread]:
        running = (thread for thread in threading.enumerate() if thread.is_alive() and not thread.daemon)
        return [thread for thread in running if thread is not threading.current_thread()]

    while threads := others():
        threads[0].join()
    load_extension().close_all()
