"""Makes "xylem" a backend of torch.distributed, and gives what PyTorch has no call for.

Every `import torch` runs this file, so it loads nothing more until a process group asks for xylem. It must
not import torch at the top either: torch would then call `register` before that is defined.
"""

import os
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup, Store

    from ._groups import Options

__all__ = ["agree_on_lost_ranks", "create_group", "lost_ranks", "register", "statistics"]

# Those of NVIDIA's driver on Linux, under WSL and on Jetson. Asking CUDA would slow every import down.
_SIGNS_OF_A_GPU = "/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg", "/dev/nvgpu"


def register() -> None:
    """PyTorch calls this through the package's entry points."""
    import torch
    import torch.distributed as dist

    if dist.is_available():
        # PyTorch puts some tensors of its own on any device that a backend lists.
        has_gpu = torch.version.cuda and any(map(os.path.exists, _SIGNS_OF_A_GPU))
        # Both devices have a default backend already, which PyTorch keeps.
        devices = ["cpu", "cuda"] if has_gpu else ["cpu"]
        dist.Backend.register_backend("xylem", _create, extended_api=True, devices=devices)


def _create(options: "Options", pg_options: object) -> object:
    from ._groups import create_backend

    return create_backend(options, pg_options)


def create_group(
    store: "Store", rank: int, size: int, timeout: timedelta = timedelta(minutes=30)
) -> "ProcessGroup":
    """Makes a process group that needs no `init_process_group`. Its ranks meet through the store."""
    from ._groups import create_lone_group

    return create_lone_group(store, rank, size, timeout)


def lost_ranks(group: "ProcessGroup | None" = None) -> list[int]:
    """The group's ranks that this process knows to be dead. It never waits, and others may know of more."""
    from ._groups import backend_of

    return backend_of(group).lost_ranks()


def agree_on_lost_ranks(group: "ProcessGroup | None" = None) -> list[int]:
    """Every rank that can calls this after a failure. All get the same list, to pass to `shrink_group`.

    It has the ranks that hang or are out of reach too. It aborts the group, and raises on a rank left out.
    """
    from ._groups import backend_of

    return backend_of(group).agree_on_lost_ranks()


def statistics(group: "ProcessGroup | None" = None) -> dict[str, int | float | str]:
    """What this rank has done in the group, under the names of `xylem_stats`."""
    from ._groups import backend_of

    return backend_of(group).statistics()
