"""The setting `trace`, on jobs of traced.c under xylem-run."""

import fcntl
import json
import os
import re
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path

from harness import LAUNCHER, SkipError, launch, run, run_tests

TRACED = os.environ["TRACED"]
RANKS, STRAGGLER, BARRIERS = 3, 1, 1000
LATE_MICROSECONDS = 200_000


def trace(ending, *options, folder="a trace/of it"):
    job = launch("-n", str(RANKS), *options, "--", TRACED, ending, env={"XYLEM_TRACE": folder})
    assert ending == "lose" or job.returncode == 0, job.stderr
    return [json.loads(Path(folder, f"rank-{rank}.json").read_text()) for rank in range(RANKS)]


def spans(events, name=None):
    return [event for event in events if event["ph"] == "X" and name in (None, event["name"])]


def test_each_rank_records_every_call():
    for ending in ("destroy", "exit"):  # the second replaces the first one's files
        for rank, events in enumerate(trace(ending)):
            assert {event["pid"] for event in events} == {rank}
            assert len(spans(events, "barrier")) == BARRIERS + 2
            sums = [span["args"] for span in spans(events, "allreduce")]
            assert sorted(span["number"] for span in sums) == [BARRIERS + 1, BARRIERS + 2, BARRIERS + 3]
            assert {(span["call"], span["bytes"]) for span in sums} == {
                ("allreduce of 1000 x float32 sum", 4000)
            }
            assert len(spans(events, "send to rank 1, tag 7")) == (rank != STRAGGLER)
            rows = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
            child = "rank 0 of 1" if rank == 1 else f"rank {rank // 2} of 2"
            assert rows == {
                f"communicator 1, rank {rank} of 3",
                f"communicator 2, {child}: split-{BARRIERS + 4}.{rank % 2}",
            }


def test_the_straggler_starts_last():
    starts = [min(span["ts"] for span in spans(events, "allreduce")) for events in trace("destroy")]
    late = starts.pop(STRAGGLER)
    assert late - max(starts) > LATE_MICROSECONDS / 2  # each rank reads the date for itself


def test_spans_on_a_row_never_overlap():
    events = spans(trace("destroy")[0])
    assert len({span["tid"] for span in spans(events, "allreduce")}) == 3
    for row in {span["tid"] for span in events}:
        for first, second in pairwise(span for span in events if span["tid"] == row):
            assert first["ts"] + first["dur"] <= second["ts"] + 1  # a float rounds today's date


def test_a_failure_is_on_disk_before_it_is_returned():
    survivors = trace("lose", "--keep-going")
    assert spans(survivors.pop(STRAGGLER))
    for events in survivors:
        assert "PEER_LOST" in spans(events)[-1]["args"]["status"]


def test_a_call_that_a_failed_communicator_turns_away_is_on_disk_with_the_reason():
    for events in trace("abort"):
        last = spans(events)[-3:]
        assert [span["name"] for span in last[:2]] == ["allreduce", "allgatherv"]
        assert "any rank" in last[2]["name"] and "6 x float32" in last[1]["args"]["call"]
        for span in last:
            assert span["args"]["status"] != "XYLEM_OK" and "abort" in span["args"]["error"]
            assert (span["args"]["number"], span["args"]["algorithm"]) == (0, "none")
        assert "error" not in spans(events)[0]["args"]


def test_calls_that_are_under_way_at_exit_are_recorded_once():
    for rank, events in enumerate(trace("abandon")):
        pending = [span["name"] for span in spans(events) if span["args"]["status"] == "pending"]
        assert [name[:4] for name in pending] == ["barr"] * (rank == 0) + ["recv", "recv"], pending


def test_a_groups_name_stays_text():
    rows = [event["args"]["name"] for event in trace("abandon")[0] if event["name"] == "thread_name"]
    assert rows[-1].endswith(': a"}\\%s\xff'), rows


def test_a_log_line_starts_with_the_time_in_utc():
    before = datetime.now(timezone.utc) - timedelta(milliseconds=1)
    job = launch("-n", "2", "--", TRACED, "destroy", env={"XYLEM_LOG": "info", "TZ": "EST5"})
    lines = [re.match(r"(\S+\.\d{3})Z xylem \S+:\d+ \w+: ", line) for line in job.stderr.splitlines()]
    assert lines and all(lines), job.stderr
    for line in lines:
        assert before <= datetime.fromisoformat(line[1] + "+00:00") <= datetime.now(timezone.utc)


def test_the_manuals_command_merges_the_ranks():
    ranks = trace("destroy", folder="trace")
    manual = (Path(__file__).parents[3] / "docs/trace.md").read_text()
    (command,) = (line for line in manual.splitlines() if "> job.json" in line)
    assert run("sh", "-c", command).returncode == 0
    # Viewers accept an array that is not closed, and Python does not.
    merged = json.loads(Path("job.json").read_text().rstrip(",\n") + "]")
    assert spans(merged) == [span for events in ranks for span in spans(events)]


def test_a_host_name_stays_text():
    name = 'a"b\\c\tdé'
    rename = f"import os, socket, sys; socket.sethostname({name!r}); os.execv(sys.argv[1], sys.argv[1:])"
    if run("unshare", "--uts", "--map-root-user", "true").returncode != 0:
        raise SkipError("no namespaces")
    job = (LAUNCHER, "-n", "2", "--", TRACED)
    done = run("unshare", "--uts", "--map-root-user", "python3", "-c", rename, *job, env={"XYLEM_TRACE": "."})
    assert done.returncode == 0, done.stderr
    assert json.loads(Path("rank-0.json").read_text())[0]["args"]["name"].startswith(f"rank 0 ({name}, pid")


def test_a_file_in_the_way_is_refused_and_kept():
    Path("notes").write_text("mine")
    job = launch("-n", "2", "--", TRACED, env={"XYLEM_TRACE": "notes"})
    assert job.returncode == 1
    assert "the setting trace names a folder, but notes/rank-" in job.stderr
    assert Path("notes").read_text() == "mine"


def test_a_running_jobs_file_is_left_to_it():
    with Path("rank-0.json").open("w") as theirs:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        print("theirs", file=theirs, flush=True)
        assert launch("-n", "2", "--", TRACED, env={"XYLEM_TRACE": "."}).returncode == 0
    assert Path("rank-0.json").read_text() == "theirs\n"
    events = json.loads(Path("rank-0.2.json").read_text())
    assert len(spans(events, "barrier")) == BARRIERS + 2
    assert not {event["pid"] for event in events} & {0, 1}


def test_a_full_disk_ends_the_trace_and_not_the_job():
    Path("rank-0.json").symlink_to("/dev/full")
    job = launch("-n", "2", "--", TRACED, env={"XYLEM_TRACE": "."})
    assert job.returncode == 0
    assert job.stderr.count("rank 0 stops its trace in .: No space left on device") == 1


run_tests(globals())
