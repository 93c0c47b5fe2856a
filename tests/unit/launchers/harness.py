"""Runs a file's test functions and reports them in TAP. The launcher under test is the first argument."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
from tap import SkipError as SkipError
from tap import report

LAUNCHER = str(Path(sys.argv[1]).resolve())
IN_RIG = str(Path(__file__).resolve().parents[2] / "support/in-rig")
PATIENCE_SECONDS = 240
AWKWARD_WORDS = [
    "two words",
    "it's",
    '"; exit 9 #',
    "line\nbreak",
    "$(exit 9) `exit 9`",
    "",
    "*",
    "\\",
    "é\udcff",
]


def run(
    *command: str, env: Mapping[str, str] | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        errors="surrogateescape",
        timeout=PATIENCE_SECONDS,
        check=False,
    )


def launch(*arguments: str, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    return run(LAUNCHER, *arguments, env=env)


@contextmanager
def started(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    """The launcher, in a process group of its own; it dies with us if the test is killed."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, it would inherit that
    with subprocess.Popen(
        ["setpriv", "--pdeathsig", "KILL", LAUNCHER, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as launcher:
        try:
            yield launcher
        finally:
            launcher.kill()


def read_lines(launcher: subprocess.Popen[str], count: int) -> list[str]:
    assert launcher.stdout is not None
    lines = [launcher.stdout.readline() for _ in range(count)]
    assert all(lines), launcher.communicate()
    return [line.strip() for line in lines]


def children_of(process: int) -> list[int]:
    statuses = {int(path.name): status_of(int(path.name)) for path in Path("/proc").glob("[0-9]*")}
    return [child for child, status in statuses.items() if f"\nPPid:\t{process}\n" in status]


def status_of(process: int) -> str:
    try:
        return Path(f"/proc/{process}/status").read_text(errors="replace")
    except OSError:
        return ""


def alive(processes: list[int]) -> list[int]:
    return [process for process in processes if (status := status_of(process)) and "(zombie)" not in status]


def assert_all_end(processes: list[int]) -> None:
    deadline = time.monotonic() + 20
    while (left_behind := alive(processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in left_behind:
        os.kill(process, signal.SIGKILL)
    assert not left_behind


@contextmanager
def empty_folder() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="xylem, it's ") as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir("/")


def run_tests(names: Mapping[str, Callable[[], None]]) -> None:
    """Each starts in an empty folder. Further arguments choose tests by a part of their name."""
    report(names, sys.argv[2:], empty_folder)
