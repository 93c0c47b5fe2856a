#!/usr/bin/env python3
"""Runs xylem-perf by the names of nccl-tests' programs, and reads it as their harnesses do. Reports in TAP.

Arguments: the launcher, xylem-perf, and its faulty build.
"""

import json
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
import tap

RUN, PERF, FAULTY_PERF = (os.path.abspath(path) for path in sys.argv[1:4])
INSTALLED = re.findall(
    r"^  '(\w+)',$", (Path(__file__).parents[3] / "tools/perf/meson.build").read_text(), re.M
)
SIZE, COUNT, TYPE, REDOP, ROOT = range(5)
WRONG, WRONG_IN_PLACE = -5, -1


def run(command: str, ranks: int = 2, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
    """With no ranks, runs without the launcher. A FAULT variable selects the faulty build."""
    name, *arguments = shlex.split(command)
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("XYLEM_", "NCCL_"))}
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, name)
        link.symlink_to(FAULTY_PERF if "FAULT" in variables else PERF)
        done = subprocess.run(
            [*([RUN, "-n", str(ranks), "--"] if ranks else []), str(link), *arguments],
            env={**inherited, "XYLEM_TIMEOUT": "30s", **variables},
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=False,
        )
    assert done.returncode == status, f"{command}: status {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def run_json(command: str, ranks: int = 2, status: int = 0, **variables: str) -> tuple[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        out = run(f"{command} -J {path}", ranks, status, **variables).stdout
        return out, json.loads(path.read_text(encoding="utf-8"))


def columns(out: str, *indices: int) -> list[str]:
    rows = [line.split() for line in out.splitlines() if re.match(r" *\d", line)]
    return [" ".join(row[index] for index in indices) for row in rows]


def harvest(out: str) -> dict[int, list[float]]:
    """Reads as SuperBench does: between two marks, and from the right, since redop can be blank."""
    heads, _, *rows = out.split("out-of-place")[1].split("# Out of bounds values")[0].splitlines()[1:]
    names = heads.lstrip("#").split()
    places = [place - len(names) for place, name in enumerate(names) if name in ("time", "algbw", "busbw")]
    assert len(places) == 6
    return {int(row.split()[0]): [float(row.split()[place]) for place in places] for row in rows}


def assert_layout(out: str, layout: str) -> None:
    """In a layout, a run of ~ is a figure of that width, * is any word, and $ marks the end of a line."""
    pattern = re.escape(layout.replace("$", "")).replace(r"\*", r"\S+")
    pattern = re.sub(r"(\\~)+", lambda tildes: rf"[ \d.e+]{{{len(tildes[0]) // 2 - 1}}}\d", pattern)
    assert re.fullmatch(pattern, re.sub(r"Pid \d(\d{6})", r"Pid \1", out)), (
        out
    )  # a pid may outgrow its column


def test_the_table_is_that_of_nccl_tests_to_the_last_space() -> None:
    assert_layout(
        run("all_reduce_perf -b 8 -e 1K -f 128 -g 1", FAULT="none").stdout,
        """\
# nccl-tests version 2.19.6 nccl-headers=0 nccl-library=0
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes 1024 step: 128(factor) warmup iters: 1 iters: 20 agg iters: 1 \
validation: 1 graph: 0 unalign: 0
#
# Using devices
#  Rank  0 Group  0 Pid ~~~~~~ on  localhost device  0 [0000:00:00] CPU (xylem *)
#  Rank  1 Group  0 Pid ~~~~~~ on  localhost device  1 [0000:00:00] CPU (xylem *)
#
#                                                              out-of-place                       in-place\
          $
#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   \
busbw  #wrong $
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  \
(GB/s)         $
           8             2     float     sum      -1  ~~~~~~~  ~~~~~~  ~~~~~~       0  ~~~~~~~  ~~~~~~  \
~~~~~~       0
        1024           256     float     sum      -1  ~~~~~~~  ~~~~~~  ~~~~~~       0  ~~~~~~~  ~~~~~~  \
~~~~~~       0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : * $
#
# Collective test concluded: all_reduce_perf
#

""",
    )


def test_flags_add_the_lines_and_columns_that_they_add_in_nccl_tests() -> None:
    out = run("reduce_perf_mpi -b 1M -e 1M -n 3 -c 0 -z 3 -p 1 -I 1 -K 1 -S 1 -C 1 -M 1 -u 2").stdout
    placement = "  cputime   algbw   busbw  #wrong    i_min    i_max    i_p99    i_cv%"
    units = "     (us)  (GB/s)  (GB/s)             (us)     (us)     (us)      (%)"
    figures = "  ~~~~~~~  ~~~~~~  ~~~~~~    N/A" + "  ~~~~~~~" * 4
    assert_layout(
        re.sub(r"#  Rank.*\n", "", out[out.index("validation") :]),
        f"""\
validation: 0 graph: 0 unalign: 2
# Blocking Enabled: wait and barrier after each outer iteration (-n); time excludes barrier $
# Per-Iteration Report: CUDA event timing; i_* uses max over process rows; summary skips first 1 iterations $
# Parallel Init Enabled: threads call into NcclInitRank concurrently $
#
# Using devices
#
#{" " * 65}out-of-place (+ per-iteration){" " * 32}in-place (+ per-iteration)
#       size         count      type   redop    root{placement * 2}           timestamp
#        (B)    (elements)                          {units * 2}   %Y-%m-%d %H:%M:%S
     1048576        262144     float     sum       0{figures * 2}  ~~~~-~~-~~ ~~:~~:~~
# Out of bounds values : 0 OK
# Avg bus bandwidth    : * $
#
# Collective test concluded: reduce_perf_mpi
# GPU memory usage     : Initialization * * | User-Allocated 2.00 MB | Collective * * | Total  * *
#

""",
    )


def test_a_long_time_gives_up_decimals_to_stay_in_its_column() -> None:
    out = run("all_reduce_perf -b 8 -e 8 -n 1 -m 2 -c 0", ranks=1, FAULT="slow-wait").stdout
    assert re.search(r"-1  [ \d]\d{6}    0\.00    0\.00    N/A  [ \d]\d{6} ", out), out


def test_a_harness_reads_every_program_and_finds_its_sizes_and_bandwidths() -> None:
    whole, shares = "40040 10010", "40000 2500"
    expected = {
        "all_gather": (shares, "none", 1, 3 / 4, "0"),
        "all_reduce": (whole, "sum", 1, 3 / 2, "0"),
        "alltoall": (shares, "none", 1, 3 / 4, "N/A"),
        "alltoallv": ("39984 2500", "none", 1, 3 / 4, "N/A"),
        "broadcast": (whole, "none", 1, 1, "0"),
        "gather": (shares, "none", 1, 3 / 4, "0"),
        "hypercube": (shares, "", 3 / 4, 1, "0"),
        "reduce": (whole, "sum", 1, 1, "0"),
        "reduce_scatter": (shares, "sum", 1, 3 / 4, "0"),
        "scatter": (shares, "none", 1, 3 / 4, "0"),
        "sendrecv": (whole, "sum", 1, 1, "N/A"),
    }
    assert list(expected) == INSTALLED
    for name, (sizes, redop, counted, factor, in_place) in expected.items():
        for more in ("", "-m 2 -u 1"):
            flags = f"-b 8 -e 40040 -f 5005 -g 1 -c 1 -n 2 -w 5 -G 0 -d float {more}"
            out, report = run_json(f"{name}_perf {flags}", ranks=4)
            assert columns(out, SIZE, COUNT, WRONG, WRONG_IN_PLACE)[1] == f"{sizes} 0 {in_place}", out
            result = report["results"][1]
            assert result["redop"] == redop, name
            timed = [result[placement] for placement in ("out_of_place", "in_place")]
            figures = [each[key] for each in timed for key in ("time", "alg_bw", "bus_bw")]
            for shown, figure in zip(harvest(out)[result["size"]], figures, strict=True):
                assert math.isclose(shown, figure, rel_tol=1e-4, abs_tol=0.006), out
            for each in timed:
                algbw = counted * result["size"] / each["time"] / 1000
                assert math.isclose(each["alg_bw"], algbw, rel_tol=1e-4, abs_tol=1e-6), name
                assert math.isclose(each["bus_bw"], algbw * factor, rel_tol=1e-4, abs_tol=1e-6), name


def test_a_shell_script_finds_the_mean_bus_bandwidth() -> None:
    out, report = run_json("all_reduce_perf -b64K -f2 -g1 -e 128K")
    (line,) = (line for line in out.splitlines() if "Avg bus bandwidth" in line)
    assert line.split()[5] == line.split()[-1] == line.split(":")[1].split(" ")[1]
    mean = statistics.mean(
        each[key]["bus_bw"] for each in report["results"] for key in ("out_of_place", "in_place")
    )
    assert math.isclose(float(line.split()[5]), mean, rel_tol=1e-4, abs_tol=1e-6)


def test_flags_are_read_as_nccl_tests_reads_them() -> None:
    flags = "--minb 64.5 --maxbytes=0.25k -i 0x40 -f 0 -n 0x10 --warm 010"
    out = run(f"all_gather_perf {flags} -T 0 -R 2 -V 16 -x -1 -K 30 -r 7 -o mulsum").stdout
    assert "minBytes 64 maxBytes 256 step: 64(bytes) warmup iters: 8 iters: 16 " in out
    assert columns(out, SIZE) == ["64", "128", "192", "256"]


def test_what_xylem_lacks_is_refused_by_name() -> None:
    for flags, cause in {
        "-g 8": "at most one GPU",
        "-t 2": "one thread",
        "-G 10": "no CUDA graphs",
        "-y 1": "no CUDA streams",
        "-R cuda": "xylem-perf COLLECTIVE -R cuda",
        "-D 1 -R 2": "no GPU kernels",
        "-x 1": "no GPU thread blocks",
        "-d f8e4m3": "no 8-bit floats",
        "-o mulsum": "no premultiplied sum",
        "-A ring": "set XYLEM_ALGORITHM",
        "-V": "-V needs a value",
        "allgather": "unexpected 'allgather'",
    }.items():
        done = run(f"all_reduce_perf {flags}", ranks=0, status=2)
        assert cause in done.stderr and not done.stdout, f"{flags}: {done.stderr}"


def test_all_means_the_types_and_operators_of_nccl_tests_in_their_order() -> None:
    types = ("int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float", "double", "bfloat16")
    expected = [f"{type_} {op}" for type_ in types for op in ("sum", "prod", "max", "min", "avg")]
    for name in ("all_reduce_perf", "sendrecv_perf"):
        assert columns(run(f"{name} -b 64 -e 64 -n 1 -d all -o all").stdout, TYPE, REDOP) == expected
    assert columns(run("gather_perf -b 64 -e 64 -n 1 -o all -r -1").stdout, REDOP, ROOT) == [
        "none 0",
        "none 1",
    ]


def test_one_untimed_call_comes_first_even_without_warm_up() -> None:
    seen = run("all_reduce_perf -b 64 -e 64 -n 1 -w 0 -c 0 -R 2", FAULT="watched").stderr
    assert seen.replace("+0", "").split() == ["call", "barrier", "call"] * 2 + ["barrier"]


def test_wrong_results_fail_the_run_and_are_never_hidden() -> None:
    out, report = run_json("all_reduce_perf -b 64 -e 64 -c 3", status=1, FAULT="flipped-bit")
    assert columns(out, WRONG, WRONG_IN_PLACE) == ["3 3"] and "# Out of bounds values : 2 FAILED" in out
    assert report["out_of_bounds"] == {"count": 2, "okay": "false"}
    out = run("alltoallv_perf -b 64 -e 64", status=1, FAULT="idle").stdout
    assert columns(out, WRONG, WRONG_IN_PLACE) == ["32 32"]


def test_a_failed_call_leaves_no_verdict_and_valid_json() -> None:
    out, report = run_json("all_reduce_perf -b 64 -e 64", ranks=1, status=1, FAULT="refused")
    assert "OK" not in out and report["errors"][0] and "out_of_bounds" not in report


def test_sizes_shrink_to_fit_the_memory_that_the_ranks_share() -> None:
    out = run("all_reduce_perf -b 512K -e 8G -f 2 -n 1", FAULT="small-host").stdout
    assert "maxBytes 8589934592 " in out and " on      small device" in out
    assert "#\n# Reducing maxBytes to 1048576 due to memory limitation\n#\n" in out
    assert list(harvest(out)) == [512 << 10, 1 << 20]
    assert list(harvest(run("all_reduce_perf -b 8G -e 8G -m 2", FAULT="small-host").stdout)) == [512 << 10]


def test_hypercube_skips_a_job_that_is_no_power_of_two() -> None:
    out = run("hypercube_perf -b 1K -e 1K", ranks=3).stdout
    assert "nRanks 3 is not a power of 2, skipping\n" in out and not columns(out, SIZE)


def test_a_split_runs_the_collective_in_each_group() -> None:
    for name, value, groups in (
        ("NCCL_TESTS_SPLIT", "MOD 2", "0 1 0 1 0"),
        ("NCCL_TESTS_SPLIT", "/3", "0 0 0 1 1"),
        ("NCCL_TESTS_SPLIT", "or 0b1", "1 1 3 3 5"),
        ("NCCL_TESTS_SPLIT", "AND 0x2", "0 0 2 2 0"),
        ("NCCL_TESTS_SPLIT_MASK", "b", "0 1 2 3 0"),
    ):
        out = run("all_gather_perf -b 960 -e 960 -n 1 -z 1", 5, 0, **{name: value}).stdout
        assert re.findall(r"Group +(\d+)", out) == groups.split(), value
        assert columns(out, COUNT, WRONG) == [f"{240 // groups.count(groups[0])} 0"], value
    for flags, cause in {"-r 1": "ranks are 0 to 0", "-r all": "groups differ in size"}.items():
        assert cause in run(f"reduce_perf -e 8 {flags}", 3, 1, NCCL_TESTS_SPLIT="%2").stderr
    for value in ("MOD 0", "XOR 1", "AND", "DIV 2x"):
        assert f"NCCL_TESTS_SPLIT is '{value}'" in run("reduce_perf", 0, 2, NCCL_TESTS_SPLIT=value).stderr


def test_a_least_bandwidth_passes_or_fails_the_run() -> None:
    for least, status, verdict in (("0", 0, "OK"), ("1e9", 1, "FAILED")):
        out = run("all_reduce_perf -b 1K -e 1K", 2, status, NCCL_TESTS_MIN_BW=least).stdout
        assert re.search(rf"Avg bus bandwidth    : \S+ {verdict}\n", out)


def run_matrix(text: str, flags: str, status: int, **variables: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        return run(
            f"alltoallv_perf {flags}", 3, status, NCCL_TESTS_ALLTOALLV_MATRIX_FILE=file.name, **variables
        )


def test_alltoallv_follows_the_spread_or_a_matrix() -> None:
    for spread, size in (("0", "960"), ("0.125", "944"), ("7.125", "960")):
        out = run("alltoallv_perf -b 1000 -e 1000", 3, NCCL_TESTS_ALLTOALLV_SPREAD=spread).stdout
        assert columns(out, SIZE, COUNT, WRONG) == [f"{size} 80 0"], out
    matrix = "0 100 16 9\n\n8 0 0 9\n32 400 0 9\n9 9 9 9"
    variables = {"NCCL_TESTS_ALLTOALLV_MATRIX_SCALE": "2", "NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY": "1"}
    out = run_matrix(matrix, "-b 992 -e 992", 0, **variables).stdout
    assert columns(out, SIZE, COUNT, WRONG) == ["992 0 0"]
    loads = [("224", "80"), ("16", "992"), ("864", "32")]
    assert re.findall(r"send_bytes=(\d+) recv_bytes=(\d+)", out) == loads * 2


def test_a_matrix_that_cannot_be_used_is_refused() -> None:
    square = "0 64 0\n0 0 0\n0 64 0"
    for text, flags, status, cause in (
        ("", "", 2, "0 rows"),
        ("1 2 3\n4 5 6", "", 2, "2 rows and 3 columns"),
        ("1\n2", "", 2, "2 rows and 1 columns"),
        ("1 2\n3", "", 2, "row 2"),
        ("1 2\n3 4K", "", 2, "row 2"),
        ("-1", "", 2, "row 1"),
        ("1e30", "", 2, "row 1"),
        ("1 2\n3 4", "-e 1K", 1, "there are 3 ranks"),
        (square, "-b 1K -e 2K", 2, "the same value"),
        (square, "-b 64 -e 64", 1, "needs buffers of 128 bytes"),
    ):
        assert cause in run_matrix(text, flags, status).stderr, text


def test_json_has_the_members_of_nccl_tests_and_no_secret() -> None:
    _, report = run_json("broadcast_perf -b 1K -e 1K -r 1", PASSWORD="secret")
    assert " ".join(report) == (
        "version start_time args env nccl_version config results "
        "out_of_bounds average_bus_bandwidth errors end_time"
    )
    assert report["args"][1:7] == ["-b", "1K", "-e", "1K", "-r", "1"] and "XYLEM_TIMEOUT=30s" in report["env"]
    assert not [each for each in report["env"] if each.startswith(("PASSWORD", "XYLEM_TOKEN"))]
    assert [device["rank"] for device in report["config"]["devices"]] == [0, 1]
    result = report["results"][0]
    assert (result["root"], result["actual_iterations"], result["in_place"]["nwrong"]) == ("     1", 20, 0)
    assert report["average_bus_bandwidth"]["okay"] == "unchecked"


def test_json_spares_a_file_that_exists() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a.json", "a.json.0", "a.json.1"):
            out = run(f"all_reduce_perf -b 8 -e 8 -J {folder}/a.json", ranks=1).stdout
            assert out.startswith(f"# Writing JSON output to {folder}/{name}\n")


def test_iteration_figures_describe_the_slowest_rank_after_the_skipped_ones() -> None:
    result = run_json("all_reduce_perf -b 1K -e 1K -n 203 -m 2 -I 1 -K 3 -a 0", ranks=3)[1]["results"][0]
    laps = result["in_place_per_iter"]
    ranks = laps["per_process_max_times_us"]
    assert len(ranks) == 3 and laps["times_us"] == [max(times) for times in zip(*ranks, strict=True)]
    assert math.isclose(statistics.mean(ranks[0]), result["in_place"]["time"], abs_tol=1e-5)
    times = sorted(laps["times_us"][3:])
    mean, deviation = statistics.mean(times), statistics.pstdev(times)
    expected = {"min": times[0], "max": times[199], "p50": times[100], "p95": times[189], "p99": times[197]}
    for name, value in {**expected, "avg": mean, "stdev": deviation}.items():
        assert math.isclose(laps[f"{name}_us"], value, abs_tol=1e-5), name
    assert math.isclose(laps["cv_pct"], 100 * deviation / mean, abs_tol=1e-3)


if __name__ == "__main__":
    tap.report(globals(), sys.argv[4:])
