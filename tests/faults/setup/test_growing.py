"""Jobs that take newcomers in, and newcomers that fail them."""

import signal
import tempfile
from collections.abc import Sequence

from hosts import two_hosts
from ranks import TRANSPORTS, Job, Process, cleanup, eventually, run_tests

WORK = "sum=1 sum=512 greet"
IPV4 = ("10.9.0.1/24", "10.9.0.2/24")


def newcomer(job: Job, steps: str = f"enter {WORK}", within: Sequence[str] = (), **settings: str) -> Process:
    """It is given nothing but the root and the token."""
    unset = dict.fromkeys(set(job.settings) - {"root", "token"}, "")
    return job.start("", steps, within, **{**unset, **settings})


def test_survivors_keep_their_order_and_the_replacement_follows_on_the_jobs_terms() -> None:
    for transport in TRANSPORTS:
        for victim in 0, 2:
            job = Job(4, transport=transport, reproducible="1", algorithm="ring")
            spare = newcomer(job)
            steps = f"join survive=2 grow=1 {WORK}"
            ranks = [job.start(rank, "join die" if rank == victim else steps) for rank in range(4)]
            ranks.pop(victim).ends(-signal.SIGKILL)
            for number, rank in enumerate([*ranks, spare]):
                rank.ends(0, f"rank {number} of 4, with 1 new", f"done greet over {transport}")
            for rank in ranks:
                assert f"known dead: 1, from rank {victim}" in rank.output, rank.output


def test_a_lone_rank_grows_again_and_again_and_takes_no_more_than_it_asks_for() -> None:
    job = Job(1)
    first = job.start(0, f"join grow=2 await grow=5 {WORK}")
    early = [newcomer(job, f"enter await grow=5 {WORK}") for _ in range(2)]
    first.await_words("rank 0 of 3, with 2 new")
    late = [newcomer(job) for _ in range(6)]
    for rank in [first, *early]:
        rank.release()
    for rank in [first, *early]:
        rank.ends(0, "of 8, with 5 new", "done greet")
    admitted = [rank for rank in late if "of 8, with 5 new" in rank.output]
    assert len(admitted) == 5 and sum(not rank.output for rank in late) == 1, [rank.output for rank in late]


def test_a_wait_longer_than_the_timeout_ends_with_nobody_and_the_job_goes_on() -> None:
    job = Job(3, timeout="1s")
    for rank in [job.start(rank, f"join look=2 {WORK}") for rank in range(3)]:
        rank.ends(0, "not grown", "done greet")


def test_those_that_came_in_time_are_taken() -> None:
    job = Job(2)
    spare = newcomer(job)
    ranks = [job.start(rank, f"join look=3 {WORK}") for rank in range(2)]
    for rank in [*ranks, spare]:
        rank.ends(0, "of 3, with 1 new", "done greet")


def test_a_newcomer_that_dies_at_any_message_costs_the_job_nothing() -> None:
    messages = range(2, 16)  # its first is the knock
    jobs = [Job(4, timeout="4s") for _ in messages]
    ranks = [job.start(rank, f"join grow=1 survive=2 {WORK}") for job in jobs for rank in range(4)]
    for job, message in zip(jobs, messages, strict=True):
        newcomer(job, f"die={message} enter die")
    for rank in ranks:
        rank.ends(0, "survivors: 4", "done greet")
    assert "not grown" in ranks[0].output and "goes on without its newcomers" in ranks[0].output


def test_a_newcomer_outlives_another_that_dies_while_they_join() -> None:
    job = Job(2)
    ranks = [job.start(rank, f"join grow=2 grow=1 {WORK}") for rank in range(2)]
    newcomer(job, "die=3 enter")
    for rank in [*ranks, newcomer(job)]:
        rank.ends(0, "of 3, with 1 new", "done greet")


def test_an_old_rank_that_dies_during_the_wait_is_named() -> None:
    job = Job(3)
    ranks = [job.start(rank, "join sum=1 grow=1") for rank in range(3)]
    for rank in ranks:
        rank.await_words("done sum")
    ranks.pop(1).child.kill()
    for rank in ranks:
        rank.fails("PEER_LOST", "grow: ", "rank 1 (")


def test_a_call_with_no_time_to_wait_finds_a_newcomer_that_is_waiting() -> None:
    job = Job(1)
    spare, first = newcomer(job, "sleep enter await"), job.start(0, "join await" + " look" * 20)
    spare.await_words("done sleep")
    first.release()
    first.await_words("of 2, with 1 new")


def test_a_newcomer_with_other_terms_or_another_token_is_told_so_and_the_job_goes_on() -> None:
    job = Job(2, algorithm="ring")
    ranks = [job.start(rank, f"join grow=1 {WORK}") for rank in range(2)]
    newcomer(job, token="another").fails("ARGUMENT", "another token")
    newcomer(job, algorithm="tree").fails("MISMATCH", "algorithm is tree on rank 2")
    for rank in ranks:
        rank.ends(0, "not grown", "done greet")


def test_a_newcomer_that_nobody_takes_in_says_what_to_check() -> None:
    newcomer(Job(2), timeout="300ms").fails("TIMEOUT", "cannot connect", "xylem_comm_grow")
    newcomer(Job(2), root="").fails("ARGUMENT", "XYLEM_ROOT")


def test_a_job_with_no_root_is_refused() -> None:
    Job(1, root="").start(0, "join grow=1").fails("ARGUMENT", "a root or a store")


def test_the_replacement_for_rank_0_is_found_on_a_host_with_no_survivor() -> None:
    hosts, job = two_hosts(IPV4), Job(3, "10.9.0.1")
    victim = job.start(0, "join die", hosts[0].entry)
    ranks = [job.start(rank, f"join survive=2 grow=1 {WORK}", hosts[1].entry) for rank in (1, 2)]
    victim.ends(-signal.SIGKILL)
    for rank in [*ranks, job.start(0, f"enter {WORK}", hosts[0].entry)]:
        rank.ends(0, "of 3, with 1 new", "libfabric")


def test_the_lobby_is_kept_by_a_rank_on_the_roots_host() -> None:
    hosts, job = two_hosts(IPV4), Job(3, "10.9.0.1")
    job.start(0, "join die", hosts[0].entry)
    ranks = [job.start(rank, f"join survive=2 grow=1 {WORK}", hosts[2 - rank].entry) for rank in (1, 2)]
    for rank in [*ranks, newcomer(job, within=hosts[1].entry)]:
        rank.ends(0, "of 3, with 1 new", "libfabric")


def test_a_store_leads_a_newcomer_on_another_host_past_earlier_lobbies() -> None:
    hosts, job = two_hosts(IPV4), Job(2, root="", token="")
    store = ["env", f"--chdir={cleanup.enter_context(tempfile.TemporaryDirectory())}"]
    steps = f"join-by-store {'look ' * 5} await grow=1 {WORK}"
    ranks = [job.start(rank, steps, [*hosts[0].entry, *store]) for rank in range(2)]
    eventually(lambda: ranks[0].output.count("not grown") == 5)
    spare = newcomer(job, f"enter=1 {WORK}", [*hosts[1].entry, *store])
    for rank in ranks:
        rank.release()
    for rank in [*ranks, spare]:
        rank.ends(0, "of 3, with 1 new", "done greet")


if __name__ == "__main__":
    run_tests(globals())
