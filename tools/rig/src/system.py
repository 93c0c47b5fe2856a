"""What the rig needs from the host, and how it says that something is wrong."""

import contextlib
import os
import platform
import shutil
import subprocess
from pathlib import Path

EXIT_TIMED_OUT = 124
EXIT_RIG_FAILED = 125
EXIT_SIGNAL_BASE = 128

QEMU = "qemu-system-x86_64"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PACKAGE_OF = {
    QEMU: "qemu-system-x86",
    "busybox": "busybox-static",
    "modprobe": "kmod",
    "rdma": "iproute2",
    "zstd": "zstd",
}


class RigError(Exception):
    """A failure of the rig itself, and not of the command that it runs."""


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"xylem-rig: {message}\n"))


def find(program: str) -> str | None:
    """Also looks in sbin, which an ordinary user's PATH leaves out."""
    return shutil.which(program) or shutil.which(program, path=SYSTEM_PATH)


def require(program: str) -> str:
    path = find(program)
    if path is None:
        raise RigError(f"cannot find {program}; install it and try again")
    return path


def run(program: str, *arguments: str | Path, folder: Path | None = None) -> bytes:
    """Gives the program's output; its complaints are shown only if it fails."""
    result = subprocess.run(
        [require(program), *arguments],
        cwd=folder,
        env={**os.environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if result.returncode != 0:
        raise RigError(f"{program} failed: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def check_requirements(kvm: bool) -> None:
    if platform.machine() != "x86_64":
        raise RigError(f"guests run this host's programs as x86-64, but the host is {platform.machine()}")
    missing = [package for program, package in PACKAGE_OF.items() if find(program) is None]
    if missing:
        raise RigError(f"programs are missing; run `sudo apt-get install {' '.join(missing)}`")
    if b"/ld-linux-x86-64.so" in Path(require("busybox")).read_bytes():
        raise RigError("busybox is linked dynamically; run `sudo apt-get install busybox-static`")
    if kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        raise RigError("cannot open /dev/kvm; join the group kvm, or leave out --kvm")
