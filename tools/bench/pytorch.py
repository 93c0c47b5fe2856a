"""Holds the PyTorch backend against Gloo, both started by torchrun with its defaults."""

import os
import re
from statistics import median
from typing import NamedTuple

from cases import Case
from contenders import SOURCES, XYLEM_SETTINGS, BenchError, Contender, Field, in_turn, run, run_in_turn
from report import Result, peer_result, table

BACKENDS = {"xylem": "xylem", "Gloo": "gloo"}
EXAMPLE = SOURCES.parents[1] / "docs/examples/finetune.py"
EXAMPLE_STEPS = 7
# On two ranks a sum has one order only, so the curves should be the same to the last digit printed.
LOSS_TOLERANCE = 1e-4
LOSS = re.compile(r"^step +\d+ +loss (\S+)", re.MULTILINE)
MEDIAN_STEP = re.compile(r"^median step: ([\d.]+) ms", re.MULTILINE)


class Training(NamedTuple):
    losses: list[float]
    milliseconds: float


def torch_python() -> str:
    python = os.environ.get("TORCH_PYTHON")
    if not python:
        raise BenchError("TORCH_PYTHON does not name a Python that has xylem; `tools/dev bench` sets it")
    return python


def torchrun(case: Case) -> list[str]:
    options = f"--standalone --local-addr 127.0.0.1 --nproc-per-node {case.ranks}".split()
    settings = [*XYLEM_SETTINGS[case.medium], "GLOO_SOCKET_IFNAME=lo"]
    return ["env", *settings, torch_python(), "-m", "torch.distributed.run", *options]


def against_gloo(_: Field, case: Case, rounds: int) -> Result:
    loop = [*torchrun(case), str(SOURCES / "torch_loop.py")]
    entries = [(Contender(name, [*loop, backend]), case) for name, backend in BACKENDS.items()]
    timings = run_in_turn(entries, rounds)
    return peer_result(case.sizes, timings.pop("xylem"), timings)


def run_example(case: Case, backend: str) -> Training:
    output = run([*torchrun(case), str(EXAMPLE), "--backend", backend, "--steps", str(EXAMPLE_STEPS)])
    losses, step = [float(loss) for loss in LOSS.findall(output)], MEDIAN_STEP.search(output)
    if len(losses) != EXAMPLE_STEPS or not step:
        raise BenchError(f"the example did not report every step on {backend}:\n{output}")
    return Training(losses, float(step[1]))


def largest_loss_gap(ours: list[Training], theirs: list[Training]) -> float:
    gaps = []
    for xylem, gloo in zip(ours, theirs, strict=True):
        gaps += [abs(a - b) for a, b in zip(xylem.losses, gloo.losses, strict=True)]
        if not all(gap <= LOSS_TOLERANCE for gap in gaps):  # in this form a NaN fails too
            raise BenchError(f"the loss curves differ:\nxylem {xylem.losses}\nGloo  {gloo.losses}")
    return max(gaps)


def finetune(_: Field, case: Case, rounds: int) -> Result:
    runs: dict[str, list[Training]] = {name: [] for name in BACKENDS}
    for name in in_turn(list(BACKENDS), rounds):
        runs[name].append(run_example(case, BACKENDS[name]))
    gap = largest_loss_gap(runs["xylem"], runs["Gloo"])
    times = {name: [each.milliseconds for each in trainings] for name, trainings in runs.items()}
    losses = {name: trainings[0].losses for name, trainings in runs.items()}
    ratios = [gloo / xylem for gloo, xylem in zip(times["Gloo"], times["xylem"], strict=True)]

    rows = [["backend", "ms a step", "first loss", f"loss at step {EXAMPLE_STEPS}"]]
    for name, (first, *_middle, last) in losses.items():
        rows.append([name, f"{median(times[name]):,.0f}", f"{first:.5f}", f"{last:.5f}"])
    text = (
        f"{table(rows)}\n\nGloo / xylem: {median(ratios):.2f} (rounds gave {min(ratios):.2f} to "
        f"{max(ratios):.2f}); the losses differ by at most {gap:.5f}"
    )
    figures = {"milliseconds": times, "losses": losses, "largest_loss_gap": gap, "ahead": median(ratios)}
    return Result(text, figures)
