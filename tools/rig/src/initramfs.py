"""Packs what a guest boots from: busybox, the first modules, the guest's scripts and its part of the job."""

import os
import pkgutil
import re
import shlex
import stat
from collections.abc import Iterable
from pathlib import Path

from kernel import Kernel
from options import Options
from output import END_MARK
from system import require

PASSED_VARIABLES = re.compile(
    r"PATH|LD_LIBRARY_PATH|HOME|CI|[A-Z]+SAN_(OPTIONS|SYMBOLIZER_PATH)|(FI|XYLEM)_.*"
)
CPIO_MAGIC = b"070701"
CPIO_ALIGNMENT = 4


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % CPIO_ALIGNMENT)


def cpio_entry(name: str, data: bytes) -> bytes:
    """One executable file in the "newc" format, which is the one that the kernel unpacks."""
    path = name.encode() + b"\0"
    inode = owner = group = modified = checksum = 0
    mode, links, devices = stat.S_IFREG | 0o755, 1, (0, 0, 0, 0)
    fields = (inode, mode, owner, group, links, modified, len(data), *devices, len(path), checksum)
    return padded(CPIO_MAGIC + b"".join(b"%08x" % field for field in fields) + path) + padded(data)


def script(name: str) -> bytes:
    text = pkgutil.get_data(__name__, name)
    assert text is not None
    return text


def writable_folders(options: Options) -> list[Path]:
    """Parents come first, so that mounting one hides no other."""
    return sorted({Path.cwd(), *options.share} - {Path("/")})


def environment(options: Options, host: int) -> list[str]:
    variables = {name: value for name, value in os.environ.items() if PASSED_VARIABLES.fullmatch(name)}
    for request in options.env:
        name, assigned, value = request.partition("=")
        if assigned or name in os.environ:
            variables[name] = value if assigned else os.environ[name]
    variables.update(RIG_HOST=str(host), RIG_HOSTS=str(options.hosts), RIG_LINKS=str(options.links))
    return [f"{name}={value}" for name, value in variables.items()]


def job_file(options: Options, kernel: Kernel, host: int, token: str) -> bytes:
    """Assignments for agent.sh to read. Every value is quoted, so the user's text stays text."""
    words: dict[str, object] = {
        "host": host,
        "hosts": options.hosts,
        "links": options.links,
        "size": options.ranks,
        "token": token,
        "make_rxe": int(options.rxe),
        "show_counters": int(options.counters),
        "folder": Path.cwd(),
        "modules": kernel.modules,
        "end_mark": END_MARK[1:].decode(),
    }
    lists: dict[str, Iterable[object]] = {
        "ranks": options.ranks_of(host),
        "command": options.command,
        "setups": options.setup,
        "environment": environment(options, host),
        "shares": writable_folders(options),
    }
    lines = [f"{name}={shlex.quote(str(word))}" for name, word in words.items()]
    lines += [f"{name}=({shlex.join(map(str, items))})" for name, items in lists.items()]
    return os.fsencode("\n".join(lines))


def pack(options: Options, kernel: Kernel, host: int, token: str) -> bytes:
    files = {
        "init": script("init.sh"),
        "agent": script("agent.sh"),
        "job": job_file(options, kernel, host, token),
        "busybox": Path(require("busybox")).read_bytes(),
        **{module.name: module.read_bytes() for module in kernel.boot_modules.iterdir()},
        "TRAILER!!!": b"",
    }
    return b"".join(cpio_entry(name, data) for name, data in files.items())
