#!/usr/bin/env python3
"""Runs xylem-perf as a user would, and reports in TAP. Arguments: the launcher, it, and its faulty build."""

import itertools
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
import tap

RUN, PERF, FAULTY_PERF = (os.path.abspath(path) for path in sys.argv[1:4])
QUICK = "-n 2 -w 1"
DELAY_US = 200_000  # of the faulty build's slow calls
PLACEMENTS = ("out_of_place", "in_place")

Statuses = int | tuple[int, ...]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def column(self, index: int) -> list[str]:
        return [line.split()[index] for line in self.out.splitlines() if not line.startswith("#")]


SIZE, COUNT, TYPE, REDOP, ROOT, TIME, ALGBW, BUSBW, WRONG = range(9)
WRONG_IN_PLACE, ALGORITHM, TRANSPORT, SENT, COPIED = range(12, 17)


def perf(arguments: str, ranks: int = 2, status: Statuses = 0, **variables: str) -> Outcome:
    """With no ranks, runs without the launcher. A FAULT variable selects the faulty build."""
    launcher = [RUN, "-n", str(ranks), "--"] if ranks else []
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XYLEM_")}
    done = subprocess.run(
        [*launcher, FAULTY_PERF if "FAULT" in variables else PERF, *shlex.split(arguments)],
        env={**inherited, "XYLEM_TIMEOUT": "30s", **variables},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
        check=False,
    )
    allowed = status if isinstance(status, tuple) else (status,)
    assert done.returncode in allowed, f"{arguments}: status {done.returncode}\n{done.stdout}{done.stderr}"
    return Outcome(done.returncode, done.stdout, done.stderr)


def perf_json(arguments: str, ranks: int = 2, status: Statuses = 0, **variables: str) -> tuple[Outcome, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a report.json")
        outcome = perf(f"{arguments} -J {shlex.quote(str(path))}", ranks, status, **variables)
        return outcome, json.loads(path.read_text(encoding="utf-8"))


def test_help_needs_no_job_and_shows_examples() -> None:
    out = perf("--help", ranks=0).out
    assert "Collectives: allreduce" in out and "xylem-run -n 2 -- xylem-perf allreduce" in out


def test_bad_usage_is_refused_with_its_cause() -> None:
    for arguments, cause in {
        "": "name a collective",
        "allreduse": "unknown collective 'allreduse'; expected one of: allreduce",
        "allreduce 4M": "unexpected '4M'",
        "allreduce -b 4X": "-b (--minbytes) got '4X'",
        "allreduce -b ''": "expected a size",
        "allreduce -b -1": "expected a size",
        "allreduce -b 1.5": "expected a size",
        "allreduce -e nan": "expected a size",
        "allreduce -e 99999999999T": "fits in memory",
        "allreduce -b 2M -e 1M": "swap them",
        "allreduce -i 0": "at least 1 byte",
        "allreduce -f 1.5": "whole number",
        "allreduce -n 0": "from 1",
        "allreduce -w -1": "from 0",
        "allreduce -m 99999999999": "whole number",
        "allreduce -d float,fp8": "bfloat16 float double",
        "allreduce -o mulsum": "sum prod min max",
        "allreduce -d half -o band": "need an integer type",
        "allreduce --algorithms ring,star": "auto naive ring tree double-tree",
        "allreduce -R 3": "malloc register alloc",
        "allreduce -a 4": "rank0 mean min max",
        "allreduce -g 8": "xylem-run -n",
        "allreduce -t 2": "xylem-run -n",
        "allreduce -G 1": "no CUDA graphs",
        "allreduce --stream-null 1": "no CUDA streams",
        "allreduce --device_cta_count many": "--device_cta_count got 'many'",
        "allreduce -z 4": "none barrier wait untimed-barrier",
        "allreduce -I 1 -K 20": "skips all 20 iterations",
        "allreduce -A all -I 1": "no columns for -I",
        "links -R cuda": "-R cuda does not apply to links",
        "links -z 1": "-z does not apply to links",
        "allreduce -T soon": "soon",
        "allreduce -b": "-b needs a value",
        "allreduce -Zq": "unknown option '-Z'",
        "allreduce --fast": "unknown option '--fast'",
    }.items():
        outcome = perf(arguments, ranks=0, status=2)
        assert cause in outcome.err and not outcome.out, f"{arguments}: {outcome.err}"


def test_what_the_job_cannot_do_is_refused() -> None:
    assert "ranks are 0 to 1" in perf("allreduce -e 8 -r 2", status=1).err
    assert "lower -e" in perf("allreduce -e 1000T", status=1).err
    assert "cannot write '/dev/null/x'" in perf("allreduce -e 8 -J /dev/null/x", ranks=1, status=1).err
    assert "cannot write '/dev/full'" in perf("allreduce -e 8 -J /dev/full", status=1).err


def test_sizes_are_read_as_people_type_them() -> None:
    for size in ("1536", "1536B", "1.5K", "1.5k", "1.5KB", "1.5KiB", "'1.5 kib'"):
        assert perf(f"all_reduce -e {size} {QUICK}", ranks=1).column(SIZE) == ["1536"], size
    assert perf(f"allreduce -b 4m -e 4MiB {QUICK}", ranks=1).column(SIZE) == [str(4 << 20)]


def test_sizes_step_by_factor_or_by_bytes() -> None:
    assert perf(f"allreduce -b 8 -e 1K -f 8 {QUICK}").column(SIZE) == ["8", "64", "512"]
    assert perf(f"allreduce -b 0 -e 4 -f 2 -d int8 {QUICK}").column(SIZE) == ["0", "1", "2", "4"]
    assert perf(f"allreduce -b 10 -e 30 -i 10 -N 2 {QUICK}").column(COUNT) == ["2", "5", "7"] * 2


def test_long_names_and_aliases_select_what_they_name() -> None:
    outcome, report = perf_json(
        "--minbytes 64 --maxbytes=128 --stepfactor 2 --iters 3 --warmup_iters 0 --check 2 --agg_iters 4 "
        "--datatype BF16,fp16 --op mean --root 1 --run_cycles 1 --average 3 --local_register 1 --timeout 60 "
        "--ngpus 1 --nthreads 1 allreduce"
    )
    assert outcome.column(TYPE) == ["half", "half", "bfloat16", "bfloat16"]
    assert outcome.column(REDOP) == ["avg"] * 4
    expected = {
        "iters": 3,
        "warmup_iters": 0,
        "check": 2,
        "agg_iters": 4,
        "average": "max",
        "memory": "register",
    }
    assert {name: report[name] for name in expected} == expected


def test_the_gpu_flags_of_nccl_tests_are_taken_where_they_ask_for_nothing() -> None:
    for flags in (
        "-g 1 -t 1 -p 1 -G 0 -y 0 -x 0 -D 0 -z 0 -C 0 -S 0 -M 0 -u 0 -I 0 -K 0",
        "--parallel_init 0 --blocking 0 --cudagraph 0 --stream_null 0 --cta_policy 0 --device_cta_count 16",
    ):
        outcome = perf(f"all_reduce_perf -e 64 {flags} {QUICK}")
        assert outcome.column(WRONG) == ["0"] and outcome.column(-1) == outcome.column(COPIED)


def test_blocking_decides_where_calls_wait_and_barriers_fall() -> None:
    for flags, iteration in {
        "-z 0": "call",
        "-z 0 -C 1": "start",
        "-z 0 -m 2": "start start",
        "-z 1 -m 2": "call barrier call barrier",
        "-z 2 -m 2": "call call",
        "-z 3 -m 2": "start start barrier",
    }.items():
        seen = perf(f"allreduce -e 64 -n 3 -w 0 -c 0 {flags}", FAULT="watched").err.replace("+0", "")
        assert seen.split() == ["barrier", *iteration.split() * 3] * 2 + ["barrier"], flags


def test_barriers_between_calls_stay_out_of_the_algorithm_and_traffic_columns() -> None:
    for blocking in (1, 3):
        outcome = perf(f"allreduce -e 96K -z {blocking} {QUICK}", ranks=3, XYLEM_ALGORITHM="ring")
        assert (outcome.column(ALGORITHM), outcome.column(SENT)) == (["ring"], [str(98304 * 4 // 3)])


def test_each_time_covers_what_its_flag_says() -> None:
    def timed(flags: str, fault: str) -> Any:
        report = perf_json(f"allreduce -e 64 -n 1 -w 0 -c 0 {flags}", ranks=1, FAULT=fault)[1]
        return report["results"][0]["out_of_place"]

    assert timed("-z 3", "slow-barrier")["time_us"] < DELAY_US <= timed("-z 1", "slow-barrier")["time_us"]
    started = timed("-C 1", "slow-wait")
    assert 0 < started["cpu_time_us"] <= started["time_us"] - DELAY_US


def test_unalign_moves_both_buffers_by_whole_elements() -> None:
    outcome = perf(f"allreduce -e 4K -u 3 {QUICK}", FAULT="watched")
    assert set(outcome.err.split()) == {"barrier", "call+12+12"}
    for name in ("reduce_scatter", "allgather"):
        assert perf_json(f"{name} -e 4K -u 5 -d int8,double -R 0 {QUICK}")[1]["wrong"] == 0


def test_further_figures_come_after_the_usual_columns() -> None:
    outcome, report = perf_json(f"allreduce -e 1M -I 1 -S 1 -M 1 -C 1 {QUICK}")
    timed = report["results"][0]["in_place"]
    assert abs(float(outcome.column(TIME + 4)[0]) - timed["cpu_time_us"]) <= 0.5
    assert abs(float(outcome.column(COPIED + 5)[0]) - timed["per_iter"]["min_us"]) <= 0.5
    datetime.fromisoformat(f"{outcome.column(COPIED + 9)[0]} {outcome.column(COPIED + 10)[0]}")
    assert report["memory_usage"]["buffers"] == 2 << 20 and "User-Allocated 2.00 MB" in outcome.out


def test_table_has_the_columns_and_footer_of_nccl_tests() -> None:
    outcome = perf(f"allreduce -e 96K {QUICK}", ranks=3, XYLEM_ALGORITHM="ring", XYLEM_TRANSPORT="shm")
    heads = (
        "# size count type redop root" + " time algbw busbw #wrong" * 2 + " algorithm transport sent copied"
    )
    assert heads.split() in [line.split() for line in outcome.out.splitlines()]
    row = [outcome.column(index)[0] for index in range(COPIED + 1)]
    assert row[:TIME] == ["98304", "24576", "float", "sum", "-1"]
    assert (row[WRONG], row[WRONG_IN_PLACE], row[ALGORITHM], row[TRANSPORT]) == ("0", "0", "ring", "shm")
    assert int(row[SENT]) == 98304 * 4 // 3
    assert "# Out of bounds values : 0 OK" in outcome.out and "# Avg bus bandwidth" in outcome.out


def test_json_has_each_ranks_figures_and_agrees_with_the_table() -> None:
    outcome, report = perf_json(f"allreduce -b 4K -e 64K -f 16 -m 2 {QUICK}", ranks=3, XYLEM_ALGORITHM="tree")
    assert len({rank["pid"] for rank in report["ranks"]}) == 3 and report["wrong"] == 0
    assert [result["size"] for result in report["results"]] == [4096, 65536]
    for line, result in enumerate(report["results"]):
        timed = result["out_of_place"]
        assert abs(timed["time_us"] - float(outcome.column(TIME)[line])) <= 0.5
        assert math.isclose(timed["algbw"], result["size"] / timed["time_us"] / 1000, rel_tol=1e-6)
        assert math.isclose(timed["busbw"], timed["algbw"] * 4 / 3, rel_tol=1e-6)
        for name, index in (("sent", SENT), ("copied", COPIED)):
            most = max(rank[name] for placement in PLACEMENTS for rank in result[placement]["ranks"])
            assert math.ceil(most) == int(outcome.column(index)[line])


def test_average_flag_picks_among_the_ranks_times() -> None:
    for average in range(4):
        timed = perf_json(f"allreduce -e 64 -a {average} {QUICK}", ranks=3)[1]["results"][0]["in_place"]
        times = [rank["time_us"] for rank in timed["ranks"]]
        expected = (times[0], sum(times) / 3, min(times), max(times))[average]
        assert math.isclose(timed["time_us"], expected, rel_tol=1e-6)


def test_every_type_and_operator_checks_out_in_every_kind_of_memory() -> None:
    for memory in ("0", "register", "xylem_mem_alloc"):
        outcome = perf(f"allreduce -e 10000 -d all -o all -n 1 -w 0 -R {memory}", ranks=3)
        assert outcome.column(WRONG) == outcome.column(WRONG_IN_PLACE) == ["0"] * (8 * 8 + 4 * 5)


def test_every_collective_checks_out_with_the_sizes_and_bus_factor_of_nccl_tests() -> None:
    whole, even, uneven = [(8, 4), (40000, 20000)], [(0, 0), (39984, 6664)], [(6, 1), (39996, 6666)]
    for names, sizes, factor in (
        ("all_reduce_perf", whole, 4 / 3),
        ("reduce broadcast sendrecv", whole, 1),
        ("reduce_scatter scatter gather all_gather alltoall", even, 2 / 3),
        ("reduce_scatterv scatterv gatherv AllGatherV all-to-allv", uneven, 2 / 3),
    ):
        for name, in_flight in itertools.product(names.split(), (1, 2)):
            _, report = perf_json(
                f"{name} -b 8 -e 40000 -f 5000 -d bf16 -r 1 -m {in_flight} {QUICK}", ranks=3
            )
            assert [(result["size"], result["count"]) for result in report["results"]] == sizes, name
            timed = report["results"][1]["out_of_place"]
            assert report["wrong"] == 0 and math.isclose(
                timed["busbw"], timed["algbw"] * factor, rel_tol=1e-6
            )


def test_a_collective_that_does_nothing_is_wrong_in_every_element_that_it_owes() -> None:
    for name, owed in {
        "reduce": [0, 120, 0],
        "broadcast": [120, 0, 120],
        "allgather": [120, 120, 120],
        "scatterv": [20, 40, 60],
        "alltoallv": [120, 120, 120],
    }.items():
        result = perf_json(f"{name} -e 480 -r 1 {QUICK}", ranks=3, status=1, FAULT="idle")[1]["results"][0]
        assert [rank["wrong"] for rank in result["out_of_place"]["ranks"]] == owed, name
        assert name == "reduce" or result["in_place"]["wrong"] > 0, name


def test_root_all_runs_each_root() -> None:
    assert perf(f"gather -e 96 -r all {QUICK}", ranks=3).column(ROOT) == ["0", "1", "2"]


def test_sendrecv_reports_no_figures_in_place() -> None:
    outcome, report = perf_json(f"sendrecv -e 64 {QUICK}", ranks=1)
    assert (outcome.column(WRONG), outcome.column(WRONG_IN_PLACE)) == (["0"], ["N/A"])
    assert report["results"][0]["in_place"] is None


def test_comparison_marks_the_quickest_and_names_each_change_of_lead() -> None:
    outcome, report = perf_json(f"allreduce -b 8 -e 8K -f 2 -d int32,float --algorithms all {QUICK}")
    rows = [line.split() for line in outcome.out.splitlines() if not line.startswith("#")]
    crossovers = []
    for earlier, result, row in zip([None, *report["results"]], report["results"], rows, strict=False):
        timed = {name: each["out_of_place"] for name, each in result["algorithms"].items()}
        assert len(timed) == 9 and row[-1] == timed["auto"]["algorithm"]
        forced = {name: each["time_us"] for name, each in timed.items() if each["algorithm"] == name}
        assert {"ring", "tree"} <= forced.keys() and forced[result["best"]] == min(forced.values())
        assert [name for name, cell in zip(timed, row[TIME:], strict=False) if "*" in cell] == [
            result["best"]
        ]
        if earlier and earlier["type"] == result["type"] and earlier["best"] != result["best"]:
            assert result["overtakes"] == {"algorithm": earlier["best"], "size": earlier["size"]}
            between = f"between {earlier['size']} and {result['size']} bytes"
            crossovers.append(f"# crossover: {result['best']} overtakes {earlier['best']} {between}")
        else:
            assert result["overtakes"] is None
    assert (
        len(rows) == 22 and [line for line in outcome.out.splitlines() if "crossover" in line] == crossovers
    )


def test_an_algorithm_that_the_collective_lacks_gets_no_time_and_cannot_win() -> None:
    outcome, report = perf_json(f"allgather -e 1K -A Double_Tree,ring {QUICK}", XYLEM_ALGORITHM="direct")
    assert outcome.column(TIME)[0].endswith("*") and outcome.column(TIME + 1) == ["-"]
    assert report["results"][0]["best"] == "ring"


def test_a_wrong_result_fails_a_comparison() -> None:
    outcome = perf(f"allreduce -e 64 -A ring,tree {QUICK}", status=1, FAULT="flipped-bit")
    assert outcome.column(TIME + 2) == ["4"]


def test_barrier_is_one_line_with_nothing_to_check() -> None:
    outcome = perf(f"barrier -b 8 -e 1M -f 2 -d all -o all {QUICK}")
    assert (outcome.column(SIZE), outcome.column(TYPE), outcome.column(WRONG)) == (["0"], ["none"], ["N/A"])


def test_one_wrong_bit_on_one_rank_fails_the_run() -> None:
    outcome, report = perf_json(f"allreduce -e 64K -c 3 {QUICK}", status=1, FAULT="flipped-bit")
    assert outcome.column(WRONG) == outcome.column(WRONG_IN_PLACE) == ["3"]
    assert "# Out of bounds values : 6 FAILED" in outcome.out
    assert [rank["wrong"] for rank in report["results"][0]["in_place"]["ranks"]] == [0, 3]


def test_an_unwritten_element_or_a_changed_input_fails_the_run() -> None:
    for fault in ("unwritten", "changed-input"):
        outcome = perf(f"allreduce -e 64K {QUICK}", status=1, FAULT=fault)
        assert (outcome.column(WRONG), outcome.column(WRONG_IN_PLACE)) == (["1"], ["0"]), fault


def test_an_unchecked_run_does_not_claim_to_be_right() -> None:
    outcome, report = perf_json(f"allreduce -e 64 -c 0 {QUICK}", FAULT="flipped-bit")
    assert outcome.column(WRONG) == ["N/A"] and "not checked" in outcome.out and report["wrong"] is None


def test_a_failed_call_fails_the_run_and_leaves_valid_json() -> None:
    outcome, report = perf_json("allreduce -e 64", ranks=1, status=1, FAULT="refused")
    assert report["error"] and report["error"] in outcome.err and "OK" not in outcome.out


def test_any_host_name_stays_text_in_json() -> None:
    report = perf_json(f"barrier {QUICK}", ranks=1, FAULT="odd-host")[1]
    assert report["ranks"][0]["host"] == '"a\\\n\xe9\xff\xc3'


if __name__ == "__main__":
    tap.report(globals(), sys.argv[4:])
