"""What the tests of launchers share: the program member.c, and the reading of its output."""

import os
import re
from pathlib import Path

import harness

MEMBER = harness.LAUNCHER
BUILD = Path(MEMBER).parents[2]
SOURCES = Path(__file__).resolve().parents[2]
XYLEM_RUN = str(BUILD / "tools/run/xylem-run")

for name in list(os.environ):
    if re.match(r"(XYLEM|OMPI|PMIX?|SLURM|MASTER)_|(LOCAL_)?RANK$|WORLD_SIZE$", name):
        del os.environ[name]


def cluster(hosts):
    return [str(SOURCES / "tools/bench/cluster"), "-n", str(hosts), "--rate", "1gbit", "--"]


def ports_of_job(result, size):
    """Checks that the ranks formed one job, and gives the ports on which they listened."""
    assert result.returncode == 0, result
    reports = re.findall(r"^rank (\d+) of (\d+) listens on(.*)$", result.stdout, re.MULTILINE)
    assert sorted((int(rank), int(of)) for rank, of, _ in reports) == [(r, size) for r in range(size)], result
    return [int(port) for _, _, ports in reports for port in ports.split()]


def assert_fails(result, *words):
    assert result.returncode != 0, result
    assert all(word in result.stderr for word in words), result


def require_namespaces():
    result = harness.run(*cluster(1), "true")
    if result.returncode != 0:
        lacking(result.stderr.strip())


def lacking(reason):
    assert not os.environ.get("CI"), reason
    raise harness.SkipError(reason)
