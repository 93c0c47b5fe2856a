"""Loads the compiled backend, unless it was built against another PyTorch than the installed one."""

import importlib
import json
import shlex
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from torch.distributed import DistBackendError

from . import _pytorch


class Build(NamedTuple):
    version: str
    pytorch: str
    transports: str


def read_build() -> Build:
    record = Path(__file__).with_name("build.json")
    try:
        return Build(**json.loads(record.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise _needs_rebuilding(f"xylem's installation is damaged: cannot read {record}: {error}") from error


def load_extension() -> ModuleType:
    # This comes first because a mismatched extension may well load, and then crash or corrupt memory.
    built_against, installed = read_build().pytorch, _pytorch.identity()
    if built_against != installed:
        raise _needs_rebuilding(f"xylem was built against PyTorch {built_against}, but this is {installed}")
    try:
        return importlib.import_module("xylem_torch._backend")
    except ImportError as error:
        raise _needs_rebuilding(f"xylem's backend cannot be loaded: {error}") from error


def _needs_rebuilding(cause: str) -> DistBackendError:
    pip = f"{shlex.quote(sys.executable)} -m pip install"
    # The build finds its tools on the PATH, and this environment may not be the active one.
    path = f'PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"'
    return DistBackendError(
        f"{cause}. Rebuild it against this PyTorch, with SOURCE as xylem's folder or git URL:\n"
        f"  {pip} --upgrade meson-python ninja patchelf\n"
        f"  {path} {pip} --no-build-isolation --no-cache-dir --no-deps --force-reinstall SOURCE"
    )
