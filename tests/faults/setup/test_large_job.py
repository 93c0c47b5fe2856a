"""A job with more ranks than a process may have descriptors for."""

import sys

from ranks import PROGRAM, Process, run_tests

XYLEM_RUN = sys.argv.pop(2)
RANKS = DESCRIPTORS = 1024


def test_1024_ranks_start_and_all_reduce_with_1024_descriptors():
    launch = ["prlimit", f"--nofile={DESCRIPTORS}", XYLEM_RUN, "-n", str(RANKS), "--"]
    job = Process([*launch, PROGRAM, "join", "sum=1", "sum=256"], {})
    job.ends(0)
    assert job.output.count("done sum=256 ") == RANKS, job.output[-2000:]


run_tests(globals())
