#!/usr/bin/env python3
"""Runs `xylem-perf check` as a user would, and reports in TAP.

Arguments: xylem-run or xylem-rig, xylem-perf, its faulty build, and the part of a name that chooses tests.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
import tap

ROOT = Path(__file__).resolve().parents[3]
LAUNCHER, PERF, FAULTY_PERF = (os.path.abspath(path) for path in sys.argv[1:4])
STATUSES = {"pass": 0, "warnings": 3, "fail": 1}
SECRET = "open-sesame-4711"


class Outcome(NamedTuple):
    out: str
    text: str
    report: Any

    def findings(self, subject: str) -> list[Any]:
        return [finding for finding in self.report["findings"] if finding["subject"] == subject]

    def states(self) -> list[tuple[int, str, str]]:
        return [(each["rank"], each["name"], each["link"]["state"]) for each in self.report["devices"]]


def on_ranks(count: int) -> list[str]:
    return [LAUNCHER, "-n", str(count), "--"]


def check(launcher: list[str], **variables: str) -> Outcome:
    """A FAULT variable selects the faulty build. The verdict, the status and the report must agree."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XYLEM_")}
    program = FAULTY_PERF if "FAULT" in variables else PERF
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        path.write_text("an earlier report " * 10_000)
        done = subprocess.run(
            [*launcher, program, "check", "--seconds", "1", "-J", path.name],
            env={**inherited, "CUDA_VISIBLE_DEVICES": "", **variables},
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=240,
            check=False,
        )
        text = path.read_text(encoding="utf-8")
    if done.stdout.startswith("1..0 # SKIP") or "cannot make namespaces" in done.stderr:
        raise tap.SkipError("this machine cannot make the hosts")
    assert "Verdict: " in done.stdout, done.stdout + done.stderr
    report = json.loads(text)
    assert f"Verdict: {report['verdict']}" in done.stdout, done.stdout
    assert done.returncode == STATUSES[report["verdict"]], done.stdout + done.stderr
    assert all(finding["remedy"] in done.stdout for finding in report["findings"]), done.stdout
    return Outcome(done.stdout, text, report)


def assert_all_is_checked_and_right(outcome: Outcome) -> None:
    usage = subprocess.run([PERF, "--help"], capture_output=True, text=True, check=True).stdout
    collectives = usage.partition("Collectives:")[2].partition("\n\n")[0].split()
    sizes: dict[tuple[str, str, bool], list[int]] = {}
    for result in outcome.report["results"]:
        assert result["wrong"] == 0, result
        sizes.setdefault((result["collective"], result["memory"], result["in_place"]), []).append(
            result["size"]
        )
    assert "alltoallv" in collectives and set(sizes) == {
        (collective, memory, in_place)
        for collective in collectives
        for memory in ("malloc", "register", "alloc")
        for in_place in (False, collective not in ("sendrecv", "barrier"))
    }
    assert all(
        0 < small < 1000 < 100_000 < large for case, (small, large) in sizes.items() if case[0] != "barrier"
    )


def assert_every_device_is_timed(outcome: Outcome) -> None:
    assert outcome.report["verdict"] != "fail", outcome.out
    for device in outcome.report["devices"]:
        assert device["link"]["gbit_per_s"] > 0 and device["link"]["latency_us"] > 0, device
        assert device["claimed_gbit_per_s"] > 0 and device["link"]["peer"] != device["rank"], device
        assert all(device["registration"][kind]["fixed_us"] >= 0 for kind in ("malloc", "alloc")), device


def test_shm_checks_every_case_and_says_that_no_link_was_timed() -> None:
    for launcher in ([], on_ranks(3)):
        outcome = check(launcher, XYLEM_TRANSPORT="shm")
        assert_all_is_checked_and_right(outcome)
        assert "no link was timed" in outcome.findings("unchecked")[0]["text"]
        # A host with an adapter may have warnings of its own.
        assert outcome.report["verdict"] == "pass" or outcome.report["hosts"][0]["rdma_ports"] > 0


def test_shm_fails_on_a_wrong_result_and_names_its_rank() -> None:
    outcome = check(on_ranks(3), XYLEM_TRANSPORT="shm", FAULT="flipped-bit")
    assert outcome.report["verdict"] == "fail"
    assert "on rank 2 (localhost): allreduce" in outcome.findings("wrong-result")[0]["text"]
    assert {each["collective"] for each in outcome.report["results"] if each["wrong"]} == {"allreduce"}


def test_shm_gives_a_verdict_after_a_failed_call() -> None:
    outcome = check(on_ranks(2), XYLEM_TRANSPORT="shm", FAULT="refused")
    assert outcome.report["verdict"] == "fail" and outcome.report["hosts"][0]["kernel"] == os.uname().release
    assert "a collective failed" in outcome.findings("error")[0]["text"]


def test_shm_has_another_rank_report_when_rank_0_never_does() -> None:
    outcome = check([], XYLEM_RANK="1", XYLEM_SIZE="2", XYLEM_TRANSPORT="shm", XYLEM_ALGORITHM="rung")
    assert outcome.report["written_by"] == 1 and "rung" in outcome.findings("error")[0]["text"]


def test_shm_counts_the_librarys_warnings_even_if_the_log_hides_them() -> None:
    outcome = check(on_ranks(2), XYLEM_TRANSPORT="shm", XYLEM_TIMEOUTT="1", XYLEM_LOG="error")
    assert outcome.report["verdict"] == "warnings"
    assert [each["rank"] for each in outcome.findings("log") if "XYLEM_TIMEOUTT" in each["text"]] == [0, 1]


def test_shm_keeps_secrets_out_of_the_report() -> None:
    tokens = ({"XYLEM_TOKEN": f"'{SECRET}'\n"}, {"SLURM_JOB_ID": "4711", "SLURM_STEP_ID": "3"})
    for secret, token in zip((SECRET, "4711.3"), tokens, strict=True):
        # The refusal of a bad value quotes it.
        outcome = check(
            [], XYLEM_ALGORITHM=f"x{secret}", XYLEM_TOKN="misspelt-secret", KEY="other-secret", **token
        )
        assert "x(hidden)" in outcome.findings("error")[0]["text"]
        assert outcome.report["settings"]["XYLEM_ALGORITHM"] == "x(hidden)"
        assert not re.search(rf'"[^"\n]*({secret}|-secret|--seconds)[^"\n]*"', outcome.text), outcome.text
    with_token = [*on_ranks(2), "env", f"XYLEM_TOKEN={SECRET}"]
    outcome = check(with_token, XYLEM_TRANSPORT="shm", XYLEM_LOG="debug")
    assert (
        outcome.report["settings"]["XYLEM_TOKEN"] == "(hidden)" and SECRET not in outcome.text + outcome.out
    )


def test_shm_keeps_an_odd_host_name_as_text() -> None:
    outcome = check([], XYLEM_TRANSPORT="shm", FAULT="odd-host")
    assert outcome.report["hosts"][0]["host"] == '"a\\\néÿÃ'


def test_shm_refuses_a_flag_that_would_do_nothing() -> None:
    for words, cause in (("check -e 1M", "-e does not apply"), ("links --seconds 5", "only to check")):
        done = subprocess.run([PERF, *words.split()], capture_output=True, text=True, check=False)
        assert done.returncode == 2 and cause in done.stderr


def test_tcp_times_each_host_of_an_odd_ring() -> None:
    outcome = check(on_ranks(3), XYLEM_TRANSPORT="libfabric", XYLEM_PROVIDER="tcp")
    assert_all_is_checked_and_right(outcome)
    assert_every_device_is_timed(outcome)
    assert [device["rank"] for device in outcome.report["devices"]] == [0, 1, 2]


def test_tcp_names_a_device_that_leads_nowhere() -> None:
    script = """
        PATH=$PATH:/usr/sbin:/sbin
        ip link add stub type veth peer name stub-end && ip link set stub up && ip link set stub-end up &&
            ip address add 10.78.0.$((XYLEM_RANK + 1))/24 dev stub && exec "$@"
    """
    cluster = [str(ROOT / "tools/bench/cluster"), "-n", "2", "--rate", "1gbit", "--", "sh", "-c", script, "-"]
    outcome = check(cluster, XYLEM_TRANSPORT="libfabric", XYLEM_PROVIDER="tcp", XYLEM_DEVICES="eth0,stub")
    assert [state for _, _, state in outcome.states()] == ["works", "dead"] * 2, outcome.out
    assert ["stub reaches no" in each["text"] for each in outcome.findings("dead-device")] == [True, True]


def test_rig_times_both_links_of_both_guests() -> None:
    rig = [str(ROOT / "tests/support/in-rig"), LAUNCHER, "--hosts", "2", "--links", "2", "--"]
    outcome = check([*rig, "env", f"XYLEM_TOKEN={SECRET}"])
    assert_all_is_checked_and_right(outcome)
    assert_every_device_is_timed(outcome)
    assert outcome.states() == [(rank, name, "works") for rank in (0, 1) for name in ("rxe0:1", "rxe1:1")]
    assert all(device["link"]["peer_device"] == device["name"] for device in outcome.report["devices"])
    assert not outcome.findings("tcp-fallback") and SECRET not in outcome.text


tap.report(globals(), sys.argv[4:])
