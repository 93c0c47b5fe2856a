#!/usr/bin/env python3
"""Runs xylem-perf on the stand-in's CUDA memory, and reports in TAP. Arguments: those of command.py."""

import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
import tap
from command import SENT, WRONG, WRONG_IN_PLACE, Outcome, perf, perf_json

CUDA = "-R cuda -n 2 -w 1"
LOADS_DRIVER = "file=libcuda.so.1"  # as LD_DEBUG=files puts it


def check(ranks: int, **variables: str) -> tuple[Outcome, Any]:
    """The host may earn warnings of its own. The faulty build says which ranks have a device."""
    return perf_json("check --seconds 1", ranks, (0, 3), FAULT="none", **variables)


def memories(report: Any) -> set[str]:
    return {result["memory"] for result in report["results"]}


def test_the_table_and_the_json_name_the_memory_and_the_shared_gpu() -> None:
    outcome, report = perf_json(f"allreduce -e 3M {CUDA}", ranks=3)
    assert "memory: cuda" in outcome.out and outcome.out.count(" GPU 0") == 3, outcome.out
    assert (report["memory"], report["wrong"]) == ("cuda", 0)
    assert [rank["gpu"] for rank in report["ranks"]] == [0, 0, 0]


def test_the_other_flags_apply() -> None:
    for arguments in (
        "reduce_scatter -m 3 -u 5 -d int8,double -o max -C 1",
        "gatherv -r all -z 3 -I 1 -M 1",
        "allreduce -A ring,tree -z 1 -c 2",
    ):
        assert perf_json(f"{arguments} -e 4K {CUDA}")[1]["wrong"] == 0, arguments


def test_sends_are_queued_and_all_counted() -> None:
    cuda, plain = (perf(f"sendrecv -e 256K -m 2 -n 2 -R {kind}", ranks=3) for kind in ("cuda", "malloc"))
    assert (cuda.column(WRONG), cuda.column(SENT)) == (["0"], plain.column(SENT)), cuda.out + plain.out


def test_the_timed_calls_are_waited_for_once_unless_they_must_block() -> None:
    for flags, timed in {"": "call call call status", "-z 2": "call status call status call status"}.items():
        seen = perf(f"allreduce -e 64 -R cuda -n 3 -w 0 -c 0 {flags}", FAULT="watched").err
        steps = " ".join(line.partition("+")[0] for line in seen.splitlines())
        assert steps.count(f"barrier {timed} ") == 2, steps


def test_a_wrong_element_fails_the_run() -> None:
    outcome = perf(f"allreduce -e 64K {CUDA}", status=1, FAULT="short")
    assert outcome.column(WRONG) == outcome.column(WRONG_IN_PLACE) == ["2"], outcome.out


def test_a_failure_on_the_stream_ends_the_run_with_its_message() -> None:
    outcome = perf("allreduce -e 64K -R cuda -n 1 -w 0 -c 0", status=1, FAULT="mismatch")
    complaints = [line for line in outcome.err.splitlines() if line.startswith("xylem-perf: rank")]
    assert "16383" in complaints[0] and not outcome.column(WRONG), outcome.err


def test_no_gpu_is_refused_with_the_reason() -> None:
    outcome = perf(f"allreduce -e 64 {CUDA}", status=1, CUDA_VISIBLE_DEVICES="")
    assert "finds no GPU" in outcome.err and not outcome.out, outcome.err


def test_the_driver_is_loaded_only_when_asked_for() -> None:
    assert LOADS_DRIVER in perf(f"barrier {CUDA}", ranks=1, LD_DEBUG="files").err
    outcome, report = perf_json("barrier", ranks=1, LD_DEBUG="files")
    assert LOADS_DRIVER not in outcome.err and "GPU" not in outcome.out and "gpu" not in report["ranks"][0]


def test_check_covers_every_collective_when_every_rank_has_a_gpu() -> None:
    results = check(2, RANKS_WITH_DEVICE="01")[1]["results"]
    cuda, plain = (
        [(each["collective"], each["in_place"], each["wrong"]) for each in results if each["memory"] == kind]
        for kind in ("cuda", "malloc")
    )
    assert cuda and cuda == plain


def test_check_is_silent_and_loads_no_driver_if_a_rank_has_no_device() -> None:
    outcome, report = check(2, RANKS_WITH_DEVICE="0", LD_DEBUG="files")
    assert "cuda" not in memories(report) and "cuda" not in outcome.out and LOADS_DRIVER not in outcome.err


def test_check_is_silent_if_the_gpu_is_hidden() -> None:
    outcome, report = check(1, RANKS_WITH_DEVICE="0", CUDA_VISIBLE_DEVICES="")
    assert "cuda" not in memories(report) and "cuda" not in (outcome.out + outcome.err).lower()


if __name__ == "__main__":
    tap.report(globals(), sys.argv[4:])
