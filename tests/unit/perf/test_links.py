"""Runs `xylem-perf links` on clusters of network namespaces. The argument is xylem-perf."""

import json
import os
from pathlib import Path

from harness import LAUNCHER as PERF
from harness import SkipError, run, run_tests

CLUSTER = str(Path(__file__).resolve().parents[3] / "tools/bench/cluster")
SLOW_LINK = 3

for name in [name for name in os.environ if name.startswith("XYLEM_")]:
    del os.environ[name]


def on_cluster(shape, *command):
    done = run(CLUSTER, *shape.split(), "--", *command, env={"XYLEM_TIMEOUT": "2m"})
    if "cannot make namespaces" in done.stderr:
        raise SkipError("namespaces are not allowed here")
    return done


def test_the_slow_host_is_named():
    done = on_cluster("-n 4 --rate 60mbit --slow 2:5mbit", PERF, "links", "-J", "links.json")
    assert done.returncode == SLOW_LINK, done.stdout + done.stderr
    report = json.loads(Path("links.json").read_text())
    slow = [host["rank"] for host in report["hosts"] if host["sends_slowly"] and host["receives_slowly"]]
    assert slow == [2] and "# SLOW host 2 (" in done.stdout, done.stdout
    links = {(link["from"], link["to"]): link for link in report["links"]}
    assert len(links) == 12 and {link["transport"] for link in links.values()} == {"libfabric"}
    # A rate limiter's burst at most doubles a figure.
    assert all(link["slow"] and 0 < link["gbit_per_s"] < 0.01 for ends, link in links.items() if 2 in ends)


def test_a_host_is_the_ranks_that_share_memory_wherever_they_stand_in_the_job():
    script = """
        set -- 0 1 4 , 2 6 , 3 5
        host=0 started=
        for rank; do
            if [ $rank = , ]; then host=$((host + 1)); elif [ $host = $XYLEM_RANK ]; then
                XYLEM_RANK=$rank XYLEM_SIZE=7 "$0" links -e 1K -n 1 -J links.json & started="$started $!"
            fi
        done
        for process in $started; do wait $process || [ $? = 3 ] || exit 1; done
    """
    done = on_cluster("-n 3", "sh", "-c", script, PERF)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(Path("links.json").read_text())
    assert [host["rank"] for host in report["hosts"]] == [0, 2, 3]
    assert len(report["links"]) == 6 and all(link["gbit_per_s"] > 0 for link in report["links"])


def test_one_host_is_refused():
    done = run(PERF, "links", "-e", "1K")
    assert done.returncode == 1 and "two hosts or more" in done.stderr


def test_a_flag_that_would_do_nothing_is_refused():
    for flags, cause in (("-d int8", "-d does not apply"), ("-e 0", "at least 1 byte")):
        done = run(PERF, "links", *flags.split())
        assert done.returncode == 2 and cause in done.stderr


run_tests(globals())
