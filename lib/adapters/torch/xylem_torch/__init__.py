"""Makes "xylem" a backend of torch.distributed.

Every `import torch` runs this file, so it loads nothing more until a process group asks for xylem. It must
not import torch at the top either: torch would then call `register` before that is defined.
"""

from datetime import timedelta


def register() -> None:
    """PyTorch calls this through the package's entry points."""
    import torch.distributed as dist

    if dist.is_available():
        # Both devices have a default backend already, which PyTorch keeps.
        dist.Backend.register_backend("xylem", _create, devices=["cpu", "cuda"])


def _create(store: object, rank: int, size: int, timeout: timedelta) -> object:
    from ._loading import load_extension

    return load_extension().create(store, rank, size, timeout)
