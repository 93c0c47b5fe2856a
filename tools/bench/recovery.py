"""How long DDP stands still after a kill: the elastic example, against torchrun's restart on Gloo."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from statistics import median
from typing import IO

from cases import Case
from contenders import SOURCES, BenchError, Field, in_turn
from pytorch import torch_python, torchrun
from report import Result, table

EXAMPLE = SOURCES.parents[1] / "docs/examples/elastic_ddp.py"
REPORT = re.compile(r"pid (\d+) is rank \d+ of (\d+), and has finished step")
STEPS = "1000000"
SECONDS_BEFORE_THE_KILL, RUN_LIMIT_SECONDS = 1, 90


def first_steps(output: IO[str]) -> Iterator[tuple[int, int]]:
    """Each rank reports its pid and the size after its first step in a group."""
    seen = ""
    for line in output:
        seen += line
        if match := REPORT.match(line):
            yield int(match[1]), int(match[2])
    raise BenchError(f"the job ended without recovering:\n{seen}")


def seconds_from_a_kill(command: list[str], ranks: int) -> tuple[float, float]:
    """To the next finished step, and to the first with as many ranks as before."""
    bounded = ["timeout", str(RUN_LIMIT_SECONDS), *command]  # which passes SIGTERM on to all that it started
    with subprocess.Popen(bounded, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            assert job.stdout
            reports = first_steps(job.stdout)
            pids = [next(reports)[0] for _ in range(ranks)]
            time.sleep(SECONDS_BEFORE_THE_KILL)
            os.kill(pids[-1], signal.SIGKILL)
            killed, times = time.monotonic(), []
            for _, size in reports:
                times.append(time.monotonic() - killed)
                if size == ranks:
                    break
            return times[0], times[-1]
        finally:
            job.terminate()


def against_restart(_: Field, case: Case, rounds: int) -> Result:
    restart = [*torchrun(case), "--max-restarts", "3", str(SOURCES / "restarted_ddp.py")]
    seconds: dict[str, list[tuple[float, float]]] = {"xylem": [], "Gloo under torchrun": []}
    for name in in_turn(list(seconds), rounds):
        with tempfile.TemporaryDirectory() as folder:
            command = [*restart, f"{folder}/checkpoint", STEPS]
            if name == "xylem":
                command = [torch_python(), str(EXAMPLE), "--ranks", str(case.ranks), "--steps", STEPS]
            dumps = f"TORCH_FR_DUMP_TEMP_FILE={folder}/flight-"
            seconds[name].append(seconds_from_a_kill(["env", dumps, *command], case.ranks))
    rows = [["seconds from the kill to", "the next step", f"a step on {case.ranks} ranks"]]
    for name, pairs in seconds.items():
        rows.append([name, *(f"{median(each):.2f}" for each in zip(*pairs, strict=True))])
    return Result(table(rows), {"seconds": seconds})
