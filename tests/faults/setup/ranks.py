"""Starts scripted ranks one by one, and runs a file's tests in TAP. The first argument is their program."""

import os
import secrets
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
from tap import SkipError as SkipError
from tap import report

PROGRAM = str(Path(sys.argv[1]).resolve())
PATIENCE_SECONDS = 60
TRANSPORTS = ("shm", "libfabric")

# Holds what the running test has opened or started.
cleanup = ExitStack()

T = TypeVar("T")


def eventually(find: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


class Process:
    """A child whose output is kept, and which ends with its test."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self.log = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "log"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("XYLEM_")}
        with self.log.open("wb") as log:
            self.child = subprocess.Popen(
                command, env={**inherited, **variables}, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        cleanup.enter_context(self.child)
        cleanup.callback(self.child.kill)

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def await_words(self, words: str) -> None:
        eventually(lambda: words in self.output or self.child.poll() is not None)
        assert words in self.output, self.output

    def stop(self) -> None:
        self.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.child.pid, os.WSTOPPED)

    def resume(self) -> None:
        self.child.send_signal(signal.SIGCONT)

    def release(self) -> None:
        """Lets it past the step `await`."""
        assert self.child.stdin is not None
        self.child.stdin.close()

    def ends(self, status: int, *phrases: str) -> None:
        ended = self.child.wait(PATIENCE_SECONDS)
        assert ended == status and all(words in self.output for words in phrases), (ended, self.output)

    def fails(self, status: str, *phrases: str) -> None:
        self.ends(1, f"failed {status}: ")
        error = self.output.partition(f"failed {status}: ")[2]
        assert all(words in error for words in phrases), self.output


class Job:
    """Its timeout is longer than the tests' patience, so no failure passes by timing out unless it is set."""

    def __init__(self, size: int, host: str = "127.0.0.1", **settings: str) -> None:
        # Bound but not listening, this keeps the port from other tests and leaves it to rank 0.
        reservation = cleanup.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        self.port: int = reservation.getsockname()[1]
        self.token = secrets.token_hex()
        self.settings = {"size": str(size), "root": f"{host}:{self.port}", "token": self.token, **settings}

    def start(self, rank: int, steps: str, within: Sequence[str] = (), **settings: str) -> Process:
        chosen = {**self.settings, "rank": str(rank), **settings}
        variables = {f"XYLEM_{name.upper()}": value for name, value in chosen.items()}
        return Process([*within, PROGRAM, *steps.split()], variables)


def run_tests(names: Mapping[str, Callable[[], None]]) -> None:
    """Further arguments choose tests by a part of their name."""
    report(names, sys.argv[2:], lambda: cleanup)


def hello(rank: int, size: int, token: str, version: int = 2) -> bytes:
    """A rank's first message to rank 0, whose layout no release may change."""
    body = struct.pack("=Iii256s", version, rank, size, token.encode())
    return struct.pack("=I4sQ", len(body), b"xylm", 0) + body
