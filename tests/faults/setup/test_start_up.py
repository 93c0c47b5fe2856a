"""Start-up with ranks that are missing, late, killed or set up differently."""

import signal
import socket
import time
from collections.abc import Sequence

from ranks import TRANSPORTS, Job, Process, cleanup, eventually, hello, run_tests

# Hello, members, offers, reach and ready. In each, a rank sends one message and rank 0 answers them all.
ROUNDS = 5
HELD = "sleep=0 await"


def together(*ranks: Process) -> Sequence[Process]:
    """Lets ranks that are HELD go on once all are running, so that no deadline covers a process's start."""
    for rank in ranks:
        rank.await_words("done sleep")
    for rank in ranks:
        rank.release()
    return ranks


def test_every_rank_lists_the_missing_ones() -> None:
    job = Job(8, timeout="3s")
    for rank in together(*(job.start(number, f"{HELD} join") for number in (0, 1, 3, 7))):
        rank.fails("TIMEOUT", "of 8 ranks, ranks 2, 4-6 have not joined")


def test_a_rank_with_an_earlier_deadline_still_learns_who_is_missing() -> None:
    job = Job(3)
    for rank in together(job.start(0, f"{HELD} join"), job.start(1, f"{HELD} join", timeout="2s")):
        rank.fails("TIMEOUT", "rank 2 has not joined")


def test_a_missing_rank_0_is_named_with_its_address() -> None:
    job = Job(2, timeout="300ms")
    job.start(1, "join").fails("TIMEOUT", "rank 0 is missing", f"127.0.0.1:{job.port}")


def test_a_rank_killed_between_connecting_and_its_hello_is_missing() -> None:
    job = Job(3, timeout="2s")
    *survivors, victim = together(
        *(job.start(number, f"{HELD} {steps}") for number, steps in enumerate(("join", "join", "die=1 join")))
    )
    victim.ends(-signal.SIGKILL)
    for rank in survivors:
        rank.fails("TIMEOUT", "rank 2 has not joined")


def assert_death_is_named(victim: int, steps: str, transport: str, size: int = 3) -> None:
    """A call that the victim began may succeed on another rank, so the others make one more."""
    job = Job(size, transport=transport)
    ranks = [job.start(number, steps if number == victim else "join sum=64 sum=64") for number in range(size)]
    killed = ranks.pop(victim)
    killed.ends(-signal.SIGKILL)
    assert "done sum" not in killed.output, killed.output
    for rank in ranks:
        rank.fails("PEER_LOST", f"rank {victim} ")


def test_a_rank_killed_at_any_later_stage_is_named() -> None:
    for message in range(2, ROUNDS + 3):
        assert_death_is_named(2, f"die={message} join sum=64", "shm")


def test_rank_0_killed_at_any_stage_is_named() -> None:
    for message in range(1, 2 * ROUNDS + 3):
        assert_death_is_named(0, f"die={message} join sum=64", "shm")


def test_a_rank_killed_anywhere_in_a_deeper_tree_is_named() -> None:
    for message in range(3, ROUNDS + 4):
        assert_death_is_named(message, f"die={message} join sum=64", "shm", size=14)


def test_a_stopped_rank_with_ranks_below_it_is_the_one_that_all_name() -> None:
    job = Job(8, timeout="4s")
    ranks = [job.start(number, f"{HELD} join") for number in range(8)]
    for rank in ranks:
        rank.await_words("done sleep")
    together(*ranks[:2])
    time.sleep(1)
    ranks[1].stop()
    for rank in [ranks[0], *together(*ranks[2:])]:
        rank.fails("TIMEOUT", "rank 1 ")


def test_a_rank_with_an_earlier_deadline_does_not_blame_its_live_parent() -> None:
    job = Job(3)
    ranks = [job.start(0, f"{HELD} join"), job.start(2, f"{HELD} join")]
    early = job.start(1, f"{HELD} join", timeout="2s")
    early.await_words("done sleep")
    together(*ranks)
    time.sleep(1)
    ranks[1].stop()
    for rank in [*together(early), ranks[0]]:
        rank.fails("TIMEOUT", "rank 2 has not answered")


def test_a_rank_killed_before_or_during_its_first_connection_is_named() -> None:
    for transport in TRANSPORTS:
        assert_death_is_named(1, "join die", transport)
        assert_death_is_named(1, "join die=2 sum=64", transport)


def test_a_setting_that_differs_is_named_with_its_rank() -> None:
    for name, value in {"algorithm": "ring", "reproducible": "1", "transport": "shm", "size": "4"}.items():
        job = Job(3)
        steps, odd = f"{HELD} join", {name: value}
        for rank in together(job.start(0, steps), job.start(1, steps), job.start(2, steps, (), **odd)):
            rank.fails("MISMATCH", f"the setting {name} is {value} on rank 2")


def test_a_setting_that_may_differ_does_no_harm() -> None:
    job = Job(2)
    for rank in [job.start(0, "join sum=64"), job.start(1, "join sum=64", timeout="0", log="info")]:
        rank.ends(0)


def test_another_protocol_version_is_named_with_its_rank() -> None:
    job = Job(3)
    ranks = together(*(job.start(number, f"{HELD} join") for number in range(2)))
    newer = cleanup.enter_context(socket.socket())
    eventually(lambda: newer.connect_ex(("127.0.0.1", job.port)) == 0)
    newer.sendall(hello(2, 3, job.token, version=99))
    for rank in ranks:
        rank.fails("MISMATCH", "rank 2 speaks protocol version 99")
    assert b"protocol version 99" in newer.recv(1024)


def test_sixteen_ranks_call_each_other_at_once_and_one_is_late() -> None:
    for transport in TRANSPORTS:
        job = Job(16, transport=transport)
        ranks = [job.start(number, "join greet") for number in range(1, 16)]
        time.sleep(0.5)
        ranks.append(job.start(0, "join sleep=1 greet"))
        for rank in ranks:
            rank.ends(0, f"done greet over {transport}")


run_tests(globals())
