"""Runs `xylem-info --job` on jobs of stuck.c, whose rows are ranks 0-1 and 2-3."""

import json
import os
import shutil
import socket
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import SkipError, read_lines, run, run_tests, started

INFO, STUCK = os.environ["INFO"], os.environ["STUCK"]
RANKS, PATIENCE_SECONDS, CANNOT_ASK = 4, 30, 3
AS_NOBODY = ("setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups")
NOBODY_READS = """
import os, socket, sys
os.setuid(65534)
caller = socket.socket(socket.AF_UNIX)
caller.connect("\\0" + sys.argv[1])
print(len(caller.recv(100)))
"""


@contextmanager
def job(plight):
    """Gives the ranks' pids."""
    with started("-n", str(RANKS), "--", STUCK, plight) as launcher:
        yield [int(line.split()[1]) for line in sorted(read_lines(launcher, RANKS))]


def ask_until(pid, waiting):
    """A call shows only once it has stood still for a while."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        done = run(INFO, "--json", "--job", str(pid))
        (found,) = json.loads(done.stdout)["jobs"]
        stalled = {rank["rank"] for rank in found["ranks"] if rank["calls"]}
        if stalled == waiting and found["culprits"]:
            assert done.returncode == 1
            return found
        assert time.monotonic() < deadline, done.stdout
        time.sleep(0.1)


def identity(rank, pids):
    return {"rank": rank, "host": socket.gethostname(), "pid": pids[rank]}


def sockets_of(pid, table):
    """The process's rows of a table in /proc/net, split into columns."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            held.add(os.readlink(descriptor))
    path = Path(f"/proc/{pid}/net/{table}")
    rows = [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []
    return [row for row in rows if f"socket:[{row[6 if table == 'unix' else 9]}]" in held]


def test_a_stopped_rank_is_named_through_a_rank_that_shares_no_row_or_column_with_it():
    with job("stop") as pids:
        time.sleep(1)  # by then its neighbours stand still, which saves asking twice
        found = ask_until(pids[0], {0, 1, 2})
        (culprit,) = found["culprits"]
        assert (culprit["fault"], culprit["members"]) == ("silent", [identity(3, pids)]), culprit
        assert culprit["holds_up"] == [0, 1, 2]
        assert [[call["awaits"] for call in rank["calls"]] for rank in found["ranks"]] == [[2], [3], [3], []]
        itself = run(INFO, "--job", str(pids[3]))
        assert itself.returncode == CANNOT_ASK and "is stopped" in itself.stderr


def test_a_late_rank_is_named_through_every_rank():
    with job("late") as pids:
        ask_until(pids[0], {0, 1, 2})
        for pid in pids:
            text = run(INFO, "--job", str(pid)).stdout
            assert f"Culprit\n  rank 3 ({socket.gethostname()}, pid {pids[3]}) is late" in text, text
            assert text.count("barrier #2") >= 3 and "in no stalled call: rank 3" in text, text


def test_a_deadlock_across_groups_is_shown_with_its_members():
    with job("deadlock") as pids:
        (culprit,) = ask_until(pids[2], {0, 1, 2, 3})["culprits"]
        assert culprit["fault"] == "deadlock"
        assert culprit["members"] == [identity(rank, pids) for rank in (0, 1, 3, 2)]


def test_a_healthy_job_is_well_and_listens_on_no_further_port():
    def ports():
        listening = [row for pid in pids for table in ("tcp", "tcp6") for row in sockets_of(pid, table)]
        bound = [row for pid in pids for table in ("udp", "udp6") for row in sockets_of(pid, table)]
        return sorted(row[1] for row in listening if row[3] == "0A") + sorted(row[1] for row in bound)

    with job("well") as pids:
        before, deadline = ports(), time.monotonic() + PATIENCE_SECONDS
        while (done := run(INFO, "--job", str(pids[1]))).returncode == 1:  # a rank may be slow to finish
            assert time.monotonic() < deadline, done.stdout
        assert done.returncode == 0 and "is well" in done.stdout, done
        assert ports() == before


def test_another_user_is_refused_by_the_command_and_by_the_library():
    if os.geteuid() != 0:
        raise SkipError("only root can become another user")
    os.chmod(".", 0o755)
    with job("well") as pids:
        done = run(*AS_NOBODY, shutil.copy(INFO, "."), "--job", str(pids[0]))
        assert done.returncode == CANNOT_ASK and "another user" in done.stderr and not done.stdout, done
        (name,) = {row[-1] for row in sockets_of(pids[0], "unix") if row[-1].startswith("@xylem-job-")}
        assert run(sys.executable, "-c", NOBODY_READS, name[1:]).stdout == "0\n"


run_tests(globals())
