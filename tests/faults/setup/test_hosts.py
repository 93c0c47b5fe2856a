"""Hosts and containers that mislead a library, each made of namespaces that last as long as the test."""

import signal
import tempfile

from hosts import Host, two_hosts
from ranks import Job, Process, run_tests

STEPS = "join sum=1 sum=1024"


def assert_two_ranks_on_each_work(hosts: list[Host], root: str) -> None:
    job = Job(4, root)
    for rank in [job.start(number, f"{STEPS} greet", hosts[number // 2].entry) for number in range(4)]:
        rank.ends(0, "done greet over shm,libfabric")


IPV4 = ("10.9.0.1/24", "10.9.0.2/24")


def test_a_dead_end_bridge_is_passed_over() -> None:
    assert_two_ranks_on_each_work(two_hosts(IPV4), "10.9.0.1")


def test_a_root_whose_name_means_loopback_to_itself_is_reached() -> None:
    hosts = two_hosts(IPV4)
    hosts[0].knows_names("127.0.1.1 node0", "10.9.0.2 node1")
    hosts[1].knows_names("127.0.1.1 node1", "10.9.0.1 node0")
    assert_two_ranks_on_each_work(hosts, "node0")


def test_hosts_with_only_ipv6_work() -> None:
    hosts = two_hosts(("fd09::1/64 nodad", "fd09::2/64 nodad"))
    for host in hosts:
        host.run("ip -4 address flush dev lo; ip -4 address flush dev docker0")
    assert_two_ranks_on_each_work(hosts, "[fd09::1]")


def meet_through_a_store(hosts: list[Host], *variables: str) -> None:
    job = Job(4, root="", token="")
    with tempfile.TemporaryDirectory() as store:
        entries = [[*host.entry, "env", f"--chdir={store}", *variables] for host in hosts]
        ranks = [
            job.start(number, "join-by-store sum=1024 greet", entries[number // 2]) for number in range(4)
        ]
        for rank in ranks:
            rank.ends(0, "done greet over shm,libfabric")
            assert "warning" not in rank.output, rank.output


def test_a_store_leads_past_a_dead_end_bridge() -> None:
    hosts = two_hosts(IPV4)
    hosts[0].knows_names("127.0.1.1 node0")
    meet_through_a_store(hosts, "STORE_HOST=node0")


def test_a_store_serves_hosts_with_only_ipv6() -> None:
    hosts = two_hosts(("fd09::1/64 nodad", "fd09::2/64 nodad"))
    for host in hosts:
        host.run("ip -4 address flush dev lo; ip -4 address flush dev docker0")
    meet_through_a_store(hosts)


def hosts_with_two_cables() -> list[Host]:
    hosts = two_hosts(IPV4)
    hosts[0].run(f"ip link add name fast type veth peer name fast netns {hosts[1].pid}")
    for number, host in enumerate(hosts, start=1):
        host.run(f"ip address add 10.8.0.{number}/24 dev fast; ip link set fast up")
    return hosts


def bytes_sent(host: Host) -> dict[str, int]:
    lines = host.run("tail -n +3 /proc/net/dev").splitlines()
    return {line.split(":")[0].strip(): int(line.split()[9]) for line in lines}


def test_ranks_take_the_network_that_leads_to_the_store() -> None:
    hosts = hosts_with_two_cables()
    meet_through_a_store(hosts, "STORE_HOST=10.8.0.2")
    sent = bytes_sent(hosts[0])
    assert sent["cable"] < 100_000 < sent["fast"], sent


def start_on_interfaces(hosts: list[Host], steps: str, *devices: str) -> list[Process]:
    job = Job(2, "10.9.0.1")
    return [job.start(rank, steps, hosts[rank].entry, devices=devices[rank]) for rank in range(2)]


def test_tcp_stripes_over_the_named_interfaces_in_any_order() -> None:
    hosts = hosts_with_two_cables()
    for rank in start_on_interfaces(hosts, "join links=2 sum=16384", "cable,fast", " FAST, cable"):
        rank.ends(0, "done sum=16384 over libfabric")
    sent = bytes_sent(hosts[0])
    assert min(sent["cable"], sent["fast"]) > 2_000_000, sent


def test_tcp_leaves_the_route_for_one_named_interface() -> None:
    hosts = hosts_with_two_cables()
    for rank in start_on_interfaces(hosts, "join sum=1024", "fast", "mlx5_0,fast"):
        rank.ends(0, "done sum=1024 over libfabric")
    sent = bytes_sent(hosts[0])
    assert sent["cable"] < 100_000 < sent["fast"], sent


def test_a_named_interface_that_is_down_is_left_out() -> None:
    hosts = hosts_with_two_cables()
    hosts[1].run("ip link set fast down")
    for rank in start_on_interfaces(hosts, "join sum=1024 join sum=1024", "fast,cable", "fast,cable"):
        rank.ends(0, "done sum=1024 over libfabric")


def test_a_named_interface_with_no_address_is_refused() -> None:
    for rank in start_on_interfaces(two_hosts(IPV4), "join", "cable", "plug"):
        rank.fails("ARGUMENT", "devices names plug, which has no IPv4 address")


def test_containers_that_share_a_name_but_no_memory_use_the_network() -> None:
    assert_two_ranks_on_each_work(two_hosts(IPV4, names=("twin", "twin")), "10.9.0.1")


def test_containers_that_share_only_a_network_use_memory() -> None:
    job = Job(2)
    container = [*Host("pod").entry, "unshare", "--mount", "--ipc", "--pid", "--kill-child", "--mount-proc"]
    for rank in [job.start(number, f"{STEPS} sum-allocated=1024", container) for number in range(2)]:
        rank.ends(0, "done sum-allocated=1024 over shm")


def test_memory_is_shared_without_dev_shm_or_the_right_to_read_other_processes() -> None:
    for options in ("size=4k", "ro"):
        host, job = Host("node0"), Job(3)
        host.run(f"mount -t tmpfs -o {options} none /dev/shm")
        steps = f"sandbox {STEPS} sum-allocated=1024"
        for rank in [job.start(number, steps, host.entry) for number in range(3)]:
            rank.ends(0, "done sum-allocated=1024 over shm")


def test_a_killed_job_leaves_nothing_behind() -> None:
    host, job = Host("node0"), Job(3)
    host.run("mount -t tmpfs none /dev/shm")
    inventory = "ls -A /dev/shm; cat /proc/sysvipc/shm /proc/sysvipc/sem /proc/net/unix"
    before = host.run(inventory)
    steps = f"{STEPS} sum-allocated=1024 await"
    ranks = [job.start(number, steps, [*host.entry, "env", "TMPDIR=/dev/shm"]) for number in range(3)]
    for rank in ranks:
        rank.await_words("done sum-allocated")
    assert host.run(inventory) != before
    for rank in ranks:
        rank.child.kill()
        rank.ends(-signal.SIGKILL)
    assert host.run(inventory) == before


run_tests(globals())
