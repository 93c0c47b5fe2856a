#!/usr/bin/env python3
"""Runs xylem-plan as a user would, and reports in TAP. Argument: the program."""

import json
import math
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
import tap

KIB, MIB = 2**10, 2**20
USAGE_ERROR = 2


def plan(arguments: str, status: int = 0) -> str:
    command = [sys.argv[1], *shlex.split(arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=False)
    assert done.returncode == status, f"{arguments}: status {done.returncode}\n{done.stderr}"
    assert not (done.stdout if status else done.stderr), arguments
    return done.stderr if status else done.stdout


def answer(arguments: str) -> dict[str, Any]:
    return dict(json.loads(plan(arguments + " --json")))


def rows(arguments: str) -> dict[str, Any]:
    return {row["name"]: row for row in answer(arguments)["algorithms"]}


def marked(arguments: str, mark: str) -> list[str]:
    return [name for name, row in rows(arguments).items() if row[mark]]


def edges(arguments: str) -> list[tuple[int, int]]:
    return [(int(a), int(b)) for a, b in re.findall(r"(\d+) -> (\d+)", plan(arguments))]


def test_counts_the_textbook_costs() -> None:
    found = rows("--ranks 16 --hosts 4 --bytes 16KiB --rate 1GB/s")
    ring = found["ring"]
    assert (ring["steps"], ring["busiest_rank_bytes"]) == (30, 30 * KIB)
    assert math.isclose(ring["link_use"], 30 * KIB / 1e9 / ring["seconds"], rel_tol=1e-6)
    assert found["tree"]["steps"] == 8
    assert found["naive"]["busiest_rank_bytes"] == 15 * 16 * KIB
    assert found["hierarchical"]["busiest_link_bytes"] == 24 * KIB


def test_hierarchical_shares_cross_each_link_once() -> None:
    for collective in ("allgather", "reduce-scatter"):
        found = rows(f"{collective} --ranks 64 --hosts 8 --bytes 64KiB")
        for name, steps in (("hierarchical", 8), ("hierarchical (Bruck)", 4)):
            assert (found[name]["steps"], found[name]["busiest_link_bytes"]) == (steps, 56 * KIB), name
        assert found["hierarchical (Bruck)"]["auto"]
        assert marked(f"{collective} --ranks 64 --hosts 8 --bytes 1GiB --rate 10Gbit", "auto") == [
            "hierarchical"
        ]


def test_hierarchical_takes_a_tree_between_many_hosts() -> None:
    job = "--bytes 4MiB --rate 25Gbit"
    assert marked(f"-n 32 --hosts 4 {job} --algorithm hierarchical", "runs") == ["hierarchical"]
    assert marked(f"-n 12000 --hosts 1500 {job}", "auto") == ["hierarchical (tree)"]


def test_counts_up_to_1024_ranks_and_uses_closed_forms_beyond() -> None:
    assert answer("broadcast -n 1024")["counted"]
    assert not answer("broadcast -n 1025")["counted"]
    ring = rows("--ranks 100,000 --hosts 12500 --bytes 400000")["ring"]
    assert (ring["steps"], ring["busiest_rank_bytes"]) == (199_998, 799_992)


def test_every_collective_marks_its_quickest_form() -> None:
    collectives = (
        "all-reduce barrier reduce ReduceScatter broadcast scatter gather all_gather all-to-all alltoallv"
    )
    for collective in collectives.split():
        for job in ("-n 1", "-n 6 --hosts 1 --bytes 0", "-n 11 --hosts 3 --bytes 3M", "-n 5000"):
            found = rows(f"{collective} {job}").values()
            assert [row["seconds"] for row in found if row["auto"]] == [min(row["seconds"] for row in found)]
            assert plan(f"{collective} {job}").count("<- auto") == 1


def test_size_is_that_of_the_larger_buffer() -> None:
    assert answer("allgather -n 8 --bytes 1K -d bf16")["count"] == 64
    assert answer("reduce -n 8 --bytes 1K --datatype double")["count"] == 128


def test_a_forced_algorithm_runs_unless_the_call_cannot_use_it() -> None:
    assert marked("--algorithm Double_Tree", "runs") == ["double-tree"]
    assert "falls back to auto" in plan("alltoall --algorithm ring")
    assert "falls back to auto" in plan("--algorithm ring --reproducible")


def test_reproducible_mode_limits_floats_only() -> None:
    assert marked("--reproducible", "allowed") == ["direct (whole)", "direct"]
    assert marked("--reproducible", "auto") == ["direct"]
    assert "ring" in marked("--reproducible --datatype int32", "allowed")


def test_a_limit_on_descriptors_keeps_auto_to_few_peers() -> None:
    job = "gather -n 1024 --hosts 1"
    assert marked(job, "auto") == ["direct"]
    assert answer(f"{job} --descriptors unlimited")["descriptors"] is None
    found = rows(f"{job} --descriptors 1024")
    assert [(row["peers"], row["fits"], row["auto"]) for row in found.values()] == [
        (10, True, True),
        (1023, False, False),
    ]
    assert marked("-n 200 --reproducible --descriptors 1024", "auto") == ["direct (relayed)"]
    assert "ulimit -n" in plan("gatherv -n 2000 --descriptors 1024")
    assert "ulimit -n" not in plan("gatherv -n 200 --descriptors 1024")


def test_ring_is_ahead_from_the_crossover_and_behind_just_below_it() -> None:
    size = answer("-n 64")["ring_overtakes_tree_bytes"]
    for scaled, ahead in ((size, True), (size * 3, True), (size - 4 * math.ceil(size / 4096), False)):
        found = rows(f"-n 64 --bytes {scaled}")
        assert (found["ring"]["seconds"] < found["tree"]["seconds"]) == ahead


def test_values_are_read_as_people_type_them() -> None:
    spellings = {
        ("--bytes", "bytes", 4 * MIB): ["4MiB", "4M", " 4 mb ", "4096k", "4194304", "0.00390625G"],
        ("--rate", "bytes_per_second", 25e9): [
            "200Gbit",
            "200G",
            "200 Gb/s",
            "200gbps",
            "25GB/s",
            "0.2Tbit/s",
        ],
        ("--latency", "latency_seconds", 5e-6): ["5us", "5 \u00b5s", "5000ns", "0.005ms", "5e-6s"],
        ("--burst-rate", "burst_bytes_per_second", 50e9): ["400Gbit"],
        ("--overhead", "overhead_seconds", 0): ["0", "0us"],
        ("--ranks-per-core", "ranks_per_core", 1.5): ["1.5"],
    }
    for (option, field, value), texts in spellings.items():
        for text in texts:
            assert math.isclose(answer(f"{option} '{text}'")[field], value), text


def test_bad_input_is_refused_with_the_remedy() -> None:
    remedies = {
        "--ranks 0": "from 1 to",
        "--ranks 1,5": "whole number",
        "--ranks 4 --hosts 5": "whole job",
        "--descriptors 0": "from 1 to",
        "--bytes -1": "4MiB",
        "--bytes 1e30": "up to",
        "--rate 200": "200Gbit",
        "--rate 0Gbit": "200Gbit",
        "--latency 5": "5us",
        "--ranks-per-core nan": "positive",
        "--datatype float7": "bfloat16",
        "--algorithm rign": "ring, tree",
        "allredcue": "allreduce",
        "reduce gather": "one collective",
        "--steps 8": "count from 0",
        "--root 1": "no root",
        "reduce -r 8": "count from 0",
        "--dot direct": "double-tree",
        "alltoall --dot ring": "no ring form",
        "--json --steps 0": "only one",
        "--bytes": "needs a value",
        "--colour": "--help",
    }
    for arguments, remedy in remedies.items():
        assert remedy in plan(arguments, USAGE_ERROR), arguments


def test_steps_name_the_ranks_neighbours() -> None:
    text = plan("-n 5 --bytes 1K --algorithm ring --steps 4")
    assert re.findall(r"to rank (\d)", text) == ["0"] * 8
    assert re.findall(r"from rank (\d)", text) == ["3"] * 8


def test_pictures_join_the_ranks_that_the_steps_join() -> None:
    for collective, shape in (
        ("allreduce", "double-tree"),
        ("allreduce", "tree"),
        ("gather --root 3", "tree"),
        ("allreduce", "ring"),
        ("broadcast --root 2", "ring"),
        ("reduce --root 2", "ring"),
    ):
        job = f"{collective} -n 7 --hosts 3"
        sends = {
            frozenset((rank, int(peer)))
            for rank in range(7)
            for peer in re.findall(r"to rank (\d)", plan(f"{job} --algorithm {shape} --steps {rank}"))
        }
        assert {frozenset(edge) for edge in edges(f"{job} --dot {shape}")} == sends, (collective, shape)
        assert plan(f"{job} --dot {shape}").count("subgraph cluster_") == 3


def test_a_slow_host_is_a_leaf_and_turns_auto_to_a_tree() -> None:
    job = "--hosts 8 --rate 200Mbit"
    assert "tree" not in marked(job, "auto")[0]
    for slow in ("4:50Mbit", "' 4 = 50 Mbit/s'"):
        assert "tree" in marked(f"{job} --slow {slow}", "auto")[0]
    assert 4 in {parent for parent, _ in edges(f"{job} --dot double-tree")}
    assert 4 not in {parent for parent, _ in edges(f"{job} --slow 4:50Mbit --dot double-tree")}


def test_counts_what_crosses_an_uplink() -> None:
    job = "--hosts 8 --rate 200Mbit --racks 2 --uplink 50Mbit"
    found = rows(job)
    for name, messages in {"ring": 2 * 7 / 8, "double-tree": 1, "direct": 4}.items():
        # A ring's blocks are aligned, and so not quite equal.
        assert math.isclose(found[name]["busiest_uplink_bytes"], messages * 4 * MIB, rel_tol=0.01), name
    assert found[marked(job, "auto")[0]]["busiest_uplink_bytes"] == 4 * MIB
    assert rows("--hosts 100000 --racks 2500")["tree"]["busiest_uplink_bytes"] == 12 * MIB


def test_an_unknown_uplink_is_assumed_to_be_oversubscribed() -> None:
    assert answer("--hosts 32 --racks 2 --rate 1GB/s")["uplink_bytes_per_second"] == 4e9
    job = "--hosts 8 --racks 2 --bytes 1MiB --overhead 0"
    assert marked(f"{job} --uplink 800Gbit", "auto") == ["direct"]
    assert marked(job, "auto") == ["halving-doubling"]


def test_refuses_a_cluster_that_cannot_be() -> None:
    for arguments, cause in {
        "--racks 8": "needs more hosts",
        "--uplink 1Gbit": "needs --racks",
        "--slow 1Gbit": "such as 3:50Gbit",
        "--slow node3:1Gbit": "before its colon",
        "--slow 3:": "a rate with its unit",
        "--slow 8:1Gbit": "not one of the 8 hosts",
        "--slow 3:400Gbit": "more than --rate",
    }.items():
        assert cause in plan(arguments, USAGE_ERROR), arguments


def test_graphviz_draws_the_pictures() -> None:
    if not shutil.which("dot"):
        raise tap.SkipError("Graphviz is not installed")
    for shape in ("ring", "tree", "double-tree"):
        picture = plan(f"-n 12 --hosts 3 --racks 2 --slow 1:1Gbit --dot {shape}")
        drawn = subprocess.check_output(["dot", "-Tsvg"], input=picture, encoding="utf-8", timeout=60)
        assert all(label in drawn for label in ("host 2", "rack 1", "host 1, 1 Gbit/s"))


def test_the_examples_in_the_help_run() -> None:
    examples = re.findall(r"^  xylem-plan ([^|\n]*)", plan("--help"), re.MULTILINE)
    assert examples
    assert all(plan(example) for example in examples)


if __name__ == "__main__":
    tap.report(globals(), sys.argv[2:])
