"""Checks that a call costs about as many instructions among 8N other things as among N.

The arguments are xylem-run, the costless transport and the folder of the programs, and then parts of the
names of the tests to run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tap import SkipError, report

RUN, COSTLESS, FOLDER, *CHOSEN = sys.argv[1:]
FACTOR = 8
# A tree's depth adds up to a third, and a scan multiplies.
MOST_GROWTH = 1.75
MORE_JOBS = 2
CALLGRIND = [
    *("env", "COUNTED=1", "valgrind", "--quiet", "--tool=callgrind"),
    *("--zero-before=begin_count", "--dump-before=end_count"),
    # The costless transport looks at each of its links, and is no part of the library.
    *("--toggle-collect=costless_poll", "--collect-atstart=yes"),
]
# Its arguments are the number of words in a wrapper, those words, and the command.
ONLY_ON_RANK_0 = 'skip=$1; shift; [ "$XYLEM_RANK" = 0 ] || shift "$skip"; exec "$@"'


def output_of(command: list[str], transport: str) -> list[int]:
    settings = {"XYLEM_TRANSPORT": transport, "XYLEM_TIMEOUT": "60s"}
    done = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True, timeout=240)
    return [int(word) for word in done.stdout.split()]


def costs(program: str, subject: str, sizes: list[int], ranks: int, transport: str) -> list[float]:
    """The instructions for an item, at each size."""
    if not shutil.which("valgrind"):
        assert "CI" not in os.environ, "valgrind is missing"
        raise SkipError("valgrind is missing")
    with TemporaryDirectory() as folder:
        wrapper = [*CALLGRIND, f"--callgrind-out-file={folder}/count"]
        launcher = [RUN, "-n", str(ranks), "--", "sh", "-c", ONLY_ON_RANK_0, "sh", str(len(wrapper))]
        command = [*(launcher if ranks else []), *wrapper, f"{FOLDER}/{program}", subject, *map(str, sizes)]
        items = output_of(command, transport)
        dumps = [Path(folder, f"count.{number + 1}").read_text() for number in range(len(sizes))]
    totals = [int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) for dump in dumps]
    return [total / count for total, count in zip(totals, items, strict=True)]


def check(program: str, subject: str, few: int, ranks: int = 0, transport: str = "shm") -> None:
    """A job's counts include some spinning, so it repeats them. The first of all only warms up."""
    many = FACTOR * few
    sizes = [few] + [few, many] * (3 if ranks else 1)
    found = costs(program, subject, sizes, ranks, transport)
    among_few, among_many = max(found[1::2]), min(found[2::2])
    # Spinning only adds to a count, and may do so three times running. A scan adds to every count.
    for _ in range(MORE_JOBS if ranks else 0):
        if among_many > MOST_GROWTH * among_few:
            among_many = min(among_many, *costs(program, subject, sizes, ranks, transport)[2::2])
    print(f"# {subject}: {among_few:,.0f} instructions among {few}, and {among_many:,.0f} among {many}")
    assert 0 < among_many <= MOST_GROWTH * among_few


def test_posted_receives() -> None:
    check("calls", "posted-receives", 150, ranks=2)


def test_receives_that_were_tested() -> None:
    check("calls", "tested-receives", 150, ranks=2)


def test_receives_from_any_rank() -> None:
    check("calls", "receives-from-any", 150, ranks=2)


def test_receives_from_oneself() -> None:
    check("calls", "receives-from-self", 150, ranks=2)


def test_unexpected_messages() -> None:
    check("calls", "unexpected-messages", 150, ranks=2)


def test_unexpected_messages_for_receives_from_any_rank() -> None:
    check("calls", "unexpected-for-any", 150, ranks=2)


def test_sends_to_oneself() -> None:
    check("calls", "sends-to-self", 300, ranks=2)


def test_posted_sends() -> None:
    check("calls", "posted-sends", 150, ranks=2)


def test_idle_groups() -> None:
    check("calls", "idle-groups", 8, ranks=2)


def test_peers_on_this_host_that_were_used_once() -> None:
    check("calls", "peers-used-once", 6, ranks=6 * FACTOR + 1)


def test_peers_on_a_network_that_were_used_once() -> None:
    check("calls", "peers-used-once", 4, ranks=4 * FACTOR + 1, transport=COSTLESS)


def test_allocations() -> None:
    check("tables", "allocations", 500)


def test_frees() -> None:
    check("tables", "frees", 1000)


def test_registrations() -> None:
    check("tables", "registrations", 500)


def test_registrations_of_the_nccl_plugin() -> None:
    check("tables", "nccl-registrations", 500)


def test_groups_that_get_mail() -> None:
    check("tables", "mail-for-groups", 500)


def test_waits_for_receives_that_are_watched() -> None:
    check("waits", "watched-receives", 100)


def test_waits_for_collectives_that_are_polled() -> None:
    check("waits", "polled-collectives", 100)


def test_members_outside_a_group() -> None:
    check("tables", "group-in-a-large-job", 10000)


def test_transfers_in_flight_in_a_lane() -> None:
    for subject in ("alltoall", "allgather", "allreduce"):
        check("lanes", subject, 250)


def test_destroying_groups_waits_once_each_time_that_a_peer_stops() -> None:
    slept = output_of([RUN, "-n", "2", "--", f"{FOLDER}/stopped_peer"], COSTLESS)
    assert slept == [1, 1], slept


report(globals(), CHOSEN)
