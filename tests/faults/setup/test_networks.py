"""Networks that reset, lose and block a running job's traffic, between hosts made of namespaces."""

import re
import signal
import sys
import time
from pathlib import Path

from cluster import Cluster
from ranks import PATIENCE_SECONDS, Process, eventually, run_tests

XYLEM_INFO = Path(sys.argv.pop(2)).resolve()
# The other host's resets must get through.
RESET = "tcp flags & rst == 0 reject with tcp reset"
SHORT_TIMEOUT = "2s"
RESETS_OF_EACH_END = 5
MOST_REFUSED_GOODBYES = 6
GOODBYE_PACKET_BYTES = 20 + 32 + 16  # IPv4, TCP with timestamps, and a frame with no body
PROMISED_SECONDS_TO_NAME_THE_DEAD = 1


def test_control_connections_that_are_reset_again_and_again_cost_nothing() -> None:
    cluster = Cluster(2, "churn")
    # Such a reset reaches only the end that sent the packet.
    for own, other in ((0, 1), (1, 0)):
        ends = (f"sport {cluster.control_port(other)}", f"dport {cluster.control_port(own)}")
        cluster.filter_at(
            own, other, *(f"tcp {end} numgen random mod 8 == 0 counter {RESET}" for end in ends)
        )
    eventually(
        lambda: (
            min(cluster.fewest_matches(0), cluster.fewest_matches(1)) >= RESETS_OF_EACH_END
            or any(rank.child.poll() is not None for rank in cluster.ranks)
        )
    )
    cluster.release()
    for rank in cluster.ranks:
        rank.ends(0, "done churn")
        assert "warning" not in rank.output, rank.output


def leave_past(dials: int, action: str) -> Cluster:
    """Rank 0's goodbye meets a reset, and its next dials the action."""
    cluster = Cluster(2, "await")
    control = f"tcp dport {cluster.control_port(1)}"
    cluster.filter_at(
        1,
        0,
        f"{control} ip length {GOODBYE_PACKET_BYTES} {RESET}",
        f"{control} tcp flags syn numgen inc mod 1000 < {dials} counter {action}",
    )
    cluster.ranks[0].release()
    cluster.ranks[0].ends(0)
    return cluster


def assert_goodbye_outlasts(dials: int, action: str) -> None:
    cluster = leave_past(dials, action)
    assert cluster.fewest_matches(1) == dials
    assert [rank["state"] for rank in cluster.report_of(1, XYLEM_INFO)["ranks"]] == ["left", "answered"]


def test_a_goodbye_outlasts_a_few_refusals() -> None:
    assert_goodbye_outlasts(MOST_REFUSED_GOODBYES - 1, RESET)


def test_a_goodbye_outlasts_lost_handshakes() -> None:
    assert_goodbye_outlasts(3, "drop")


def test_a_goodbye_that_is_always_refused_is_given_up() -> None:
    assert leave_past(999, RESET).fewest_matches(1) == MOST_REFUSED_GOODBYES


def test_a_firewall_that_resets_everything_lets_just_one_side_go_on() -> None:
    cluster = Cluster(2, "await survive=1", timeout=SHORT_TIMEOUT)
    cluster.filter_between((0, 1), RESET)
    # The firewall resets only an end that sends. This reaches the ends at which rank 1 would see a death.
    cluster.hosts[0].run("ss --kill --tcp state established")
    cluster.release()
    cluster.ranks[0].ends(0, "survivors: 1")
    cluster.ranks[1].fails("TIMEOUT", "no quorum", "is not answering")


def assert_just_one_is_left_out(cluster: Cluster, pair: tuple[int, int]) -> None:
    cluster.release()
    left_out = [number for number, rank in enumerate(cluster.ranks) if rank.child.wait(PATIENCE_SECONDS) != 0]
    assert left_out in ([pair[0]], [pair[1]]), [rank.output for rank in cluster.ranks]
    for number, rank in enumerate(cluster.ranks):
        if number in left_out:
            rank.fails("PEER_LOST", "the others have gone on without")
        else:
            rank.ends(0, f"survivors: {len(cluster.ranks) - 1}")


def test_one_of_a_pair_that_is_cut_off_is_left_out() -> None:
    cluster = Cluster(3, "await survive=1", timeout=SHORT_TIMEOUT)
    cluster.filter_between((1, 2), "drop")
    assert_just_one_is_left_out(cluster, (1, 2))


def test_one_of_a_pair_that_is_cut_off_is_left_out_when_the_other_leads() -> None:
    cluster = Cluster(3, "await survive=1", timeout=SHORT_TIMEOUT)
    cluster.filter_between((0, 1), RESET)
    assert_just_one_is_left_out(cluster, (0, 1))


def assert_blocked_data_link_costs_one_rank(action: str) -> None:
    """Refusals come at least 0.3 s apart, so eight of them span the timeout."""
    cluster = Cluster(3, "await survive=8", timeout=SHORT_TIMEOUT)
    ports = cluster.control_ports()
    cluster.filter_between((1, 2), f"tcp sport != {ports} tcp dport != {ports} {action}")
    assert_just_one_is_left_out(cluster, (1, 2))
    for rank in cluster.ranks:
        assert "deadlock" not in rank.output, rank.output


def test_one_of_a_pair_whose_data_link_alone_is_reset_is_left_out() -> None:
    assert_blocked_data_link_costs_one_rank(RESET)


def test_one_of_a_pair_whose_data_link_alone_is_silent_is_left_out() -> None:
    assert_blocked_data_link_costs_one_rank("drop")


def test_control_moves_to_the_second_network_when_the_first_dies() -> None:
    cluster = Cluster(2, "await join greet sum=1024", devices="back")
    cluster.switch.run("ip link set front down")
    cluster.release()
    for rank in cluster.ranks:
        rank.ends(0, "done sum=1024")


def assert_death_is_proved(victim: Process, survivor: Process) -> None:
    """The victim is rank 0, without which the other half goes on only with proof."""
    victim.child.kill()
    victim.ends(-signal.SIGKILL)
    killed_at = time.monotonic()
    survivor.await_words("shrinking after")
    assert time.monotonic() - killed_at < PROMISED_SECONDS_TO_NAME_THE_DEAD, survivor.output
    survivor.ends(0, f"rank 0 (node0, pid {victim.child.pid}) is lost: its process ended", "survivors: 1")


def test_the_lone_survivor_of_a_killed_rank_goes_on() -> None:
    victim, survivor = Cluster(2, "await survive=1").ranks
    survivor.release()
    survivor.await_words("done await")
    assert_death_is_proved(victim, survivor)


def test_the_lone_survivor_of_a_rank_killed_with_mail_unread_goes_on() -> None:
    """The kernel resets a connection that holds unread bytes, and a reset proves nothing."""
    cluster = Cluster(2, "await survive=1")
    victim, survivor = cluster.ranks
    port = cluster.control_port(0)
    victim.stop()
    survivor.release()
    eventually(lambda: re.search(r"ESTAB +[1-9]", cluster.hosts[0].run(f"ss -Htn sport = :{port}")))
    assert_death_is_proved(victim, survivor)


run_tests(globals())
