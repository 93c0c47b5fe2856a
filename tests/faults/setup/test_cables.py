"""Cables that fail under a running job on TCP, and are mended."""

import re
import sys
from pathlib import Path

from cluster import NETWORKS, Cluster
from ranks import eventually, run_tests

XYLEM_INFO = Path(sys.argv.pop(2)).resolve()
TRAIN = "links={links} train=4096"
MEBIBYTE = 1 << 20


def start(links: int, before: str = "", size: int = 2, **settings: str) -> Cluster:
    devices = ",".join(list(NETWORKS)[-links:])
    cluster = Cluster(size, f"{before} {TRAIN.format(links=links)}", devices=devices, **settings)
    for rank in cluster.ranks:
        rank.await_words("training")
    return cluster


def cut(cluster: Cluster, network: str, ends: tuple[int, ...] = (0, 1)) -> None:
    """The switch drops what goes to those hosts, and their ports stay up."""
    for end in ends:
        cluster.switch.run(f"tc qdisc add dev {network}{end} root tbf rate 8bit burst 10 limit 1")


def mend(cluster: Cluster, network: str, ends: tuple[int, ...] = (0, 1)) -> None:
    counters = "".join(cluster.switch.run(f"tc -s qdisc show dev {network}{end}") for end in ends)
    assert re.search(r"dropped [1-9]", counters), counters
    for end in ends:
        cluster.switch.run(f"tc qdisc delete dev {network}{end} root")


def await_data(cluster: Cluster, network: str) -> None:
    def carried() -> int:
        return int(re.findall(rf"{network}: *(\d+)", cluster.hosts[1].run("cat /proc/net/dev"))[0])

    before = carried()
    eventually(lambda: carried() > before + 8 * MEBIBYTE or cluster.ranks[0].child.poll() is not None)


def await_counts(cluster: Cluster, up: int, down: int, failures: int) -> None:
    for rank in cluster.ranks[:2]:
        rank.await_words(f"links: {up} up, {down} down, {failures} failures, {failures - down} returns")


def state_of_link(cluster: Cluster, network: str) -> str:
    links = cluster.report_of(1, XYLEM_INFO)["links"]
    (link,) = [link for link in links if link["device"].endswith(network)]
    return link["state"]


def finish(cluster: Cluster) -> list[str]:
    """Returns the warnings of all ranks."""
    cluster.release()
    for rank in cluster.ranks:
        rank.ends(0, "done train")
    output = "".join(rank.output for rank in cluster.ranks)
    print("#", ", ".join(re.findall(r"longest step: .*? s", output)))
    return re.findall(r"warning: (.*)", output)


def assert_one_warning_and_one_return(warnings: list[str], networks: list[str]) -> None:
    assert len(warnings) == 2 * len(networks), warnings
    for network, down, back in zip(networks, warnings[::2], warnings[1::2], strict=True):
        link = rf"the link from \w+:{network} of rank 0 \(node0, .* to \w+:{network} of rank 1 \(node1, .*"
        assert re.match(f"{link} is down: ", down) and re.match(f"{link} is back after ", back), warnings


def test_each_cable_in_turn_loses_every_packet_and_is_mended_under_three_communicators() -> None:
    cluster = start(2, "join greet join greet")
    turns = [("back", (0, 1)), ("front", (0, 1)), ("back", (0,)), ("front", (1,))]
    for failures, (network, ends) in enumerate(turns, 1):
        cut(cluster, network, ends)
        await_counts(cluster, 1, 1, failures)
        await_data(cluster, next(other for other in NETWORKS if other != network))
        assert state_of_link(cluster, network) == "down"
        mend(cluster, network, ends)
        await_counts(cluster, 2, 0, failures)
        assert state_of_link(cluster, network) == "up"
        await_data(cluster, network)
    assert_one_warning_and_one_return(finish(cluster), [network for network, _ in turns])


def test_the_interface_of_the_root_is_removed_and_made_anew() -> None:
    cluster = start(2)
    host = cluster.hosts[1]
    host.run("ip link delete front")
    await_counts(cluster, 1, 1, 1)
    await_data(cluster, "back")
    cluster.plug(host, 1, "front")
    await_counts(cluster, 2, 0, 1)
    await_data(cluster, "front")
    assert_one_warning_and_one_return(finish(cluster), ["front"])


def test_a_communicator_that_is_made_while_the_roots_interface_is_down_takes_it_up_later() -> None:
    cluster = Cluster(2, "links=2 await join sum=2048 links=2 sum=2048", devices="front,back")
    for rank, host in zip(cluster.ranks, cluster.hosts, strict=True):
        rank.await_words("done links=2")
        host.run("ip link set front down")
    cluster.release()
    for rank in cluster.ranks:
        rank.await_words("done sum=2048")
    for host in cluster.hosts:
        host.run("ip link set front up")
    for rank in cluster.ranks:
        rank.ends(0)


def test_an_outage_of_the_only_link_only_delays_the_call() -> None:
    cluster = start(1)
    cut(cluster, "back")
    cluster.ranks[0].await_words("waiting for it to come back")
    mend(cluster, "back")
    await_counts(cluster, 1, 0, 1)
    await_data(cluster, "back")
    assert_one_warning_and_one_return(finish(cluster), ["back"])


def test_an_outage_of_every_network_only_delays_the_call() -> None:
    cluster = start(2)
    for network in NETWORKS:
        cut(cluster, network)
    for rank in cluster.ranks:
        rank.await_words("is not reached on any network; waiting for it to come back")
    for network in NETWORKS:
        mend(cluster, network)
    for network in NETWORKS:
        await_data(cluster, network)
    for rank in cluster.ranks:
        eventually(lambda rank=rank: rank.output.count(" is back after ") >= 2)
    finish(cluster)


def test_six_hosts_find_a_dead_network_together_and_not_pair_by_pair() -> None:
    """Small calls pass from one pair to the next, and a pause for each would outlast the timeout."""
    cluster = Cluster(6, "links=10 train=1", devices="front,back", algorithm="ring", timeout="6s")
    for rank in cluster.ranks:
        rank.await_words("training")
    cut(cluster, "front", tuple(range(6)))
    for rank in cluster.ranks:
        rank.await_words("links: 5 up, 5 down")
    assert len(finish(cluster)) >= 15


def test_connections_that_are_reset_again_and_again_cost_no_call() -> None:
    cluster = start(1, size=3)
    for turn in range(12):
        cluster.hosts[turn % 3].run("ss --kill --tcp state established")
        await_data(cluster, "back")
    assert finish(cluster)
    assert any(re.search(r"writes resent: [1-9]", rank.output) for rank in cluster.ranks)


def test_an_outage_of_the_only_link_that_lasts_too_long_names_the_link() -> None:
    cluster = start(1, link_timeout="1s")
    cut(cluster, "back")
    for rank in cluster.ranks:
        rank.fails("TRANSPORT", "(node0, ", "(node1, ", ":back to its ", "XYLEM_LINK_TIMEOUT")


def test_an_outage_of_every_network_that_lasts_too_long_names_the_host() -> None:
    cluster = start(1, link_timeout="2s")
    for network in NETWORKS:
        cut(cluster, network)
    for rank in cluster.ranks:
        rank.fails("TRANSPORT", "(node0, ", "(node1, ", "not been reached on any network")


run_tests(globals())
