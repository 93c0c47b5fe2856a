"""Runs a file's test functions and reports them in TAP. The launcher under test is the first argument."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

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


class SkipError(Exception):
    """This machine cannot run the test."""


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


def outcome_of(test: Callable[[], None]) -> str:
    """The end of the test's TAP line. Each test starts in an empty folder."""
    with tempfile.TemporaryDirectory(prefix="xylem, it's ") as folder:
        os.chdir(folder)
        try:
            test()
        except SkipError as reason:
            return f" # SKIP {reason}"
        finally:
            os.chdir("/")
    return ""


def run_tests(names: Mapping[str, Callable[[], None]]) -> None:
    """Further arguments choose tests by a part of their name."""
    chosen = sys.argv[2:] or [""]
    tests = [name for name in names if name.startswith("test_") and any(part in name for part in chosen)]
    print(f"1..{len(tests)}")
    failed = False
    for number, name in enumerate(tests, start=1):
        try:
            print(f"ok {number} - {name}{outcome_of(names[name])}", flush=True)
        except (AssertionError, OSError, ValueError, subprocess.SubprocessError):
            traceback.print_exc()
            print(f"not ok {number} - {name}", flush=True)
            failed = True
    sys.exit(failed)
