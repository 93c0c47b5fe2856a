"""How long a job pauses when one of two cables dies, as the tests of failing cables see it."""

import re
import sys

from cases import Case
from contenders import SOURCES, BenchError, Field, build_program, run
from report import Result, table

TESTS = SOURCES.parents[1] / "tests/faults/setup"
CUTS_IN_TURN = "each_cable_in_turn"


def longest_step(command: list[object]) -> float:
    output = run(list(map(str, command)))
    steps = re.findall(r"longest step: ([\d.]+) s", output)
    if not steps:
        raise BenchError(f"the job did not train:\n{output}")
    return max(map(float, steps))


def pauses(field: Field, case: Case, rounds: int) -> Result:
    rank = build_program(
        field.loops / "scripted-rank",
        [str(TESTS / name) for name in ("scripted_rank.c", "hindrances.c", "link_store.c")],
        field.flags,
    )
    info, rig = field.build / "tools/info/xylem-info", field.build / "tools/rig/xylem-rig"
    guests: list[object] = [rig, "--hosts", case.ranks, "--links", 2, "--"]
    commands: dict[str, list[object]] = {
        "TCP": [sys.executable, "-B", TESTS / "test_cables.py", rank, info, CUTS_IN_TURN],
        "soft-RoCE": [*guests, TESTS / "failing-cables", rank, "--tap", CUTS_IN_TURN],
    }
    seconds = {name: [longest_step(command) for _ in range(rounds)] for name, command in commands.items()}
    rows = [["seconds", "longest pause", "that of each round"]]
    for name, each in seconds.items():
        rows.append([name, f"{max(each):.2f}", ", ".join(f"{pause:.2f}" for pause in each)])
    return Result(table(rows), {"seconds": seconds})
