"""A job on hosts made of namespaces, which two networks join."""

import json
import re
from pathlib import Path
from typing import Any

from hosts import Host
from ranks import Job

# Every host is on both. The root is on the first.
NETWORKS = {"front": "10.9.0", "back": "10.8.0"}


class Network:
    def __init__(self, size: int) -> None:
        self.switch = Host("switch")
        self.switch.run(";".join(f"ip link add name {network} up type bridge" for network in NETWORKS))
        self.hosts = [self.add_host(number) for number in range(size)]

    def add_host(self, number: int) -> Host:
        host = Host(f"node{number}", beside=self.switch)
        for network in NETWORKS:
            self.plug(host, number, network)
        return host

    def plug(self, host: Host, number: int, network: str) -> None:
        cable = f"type veth peer name {network} netns {host.pid}"
        self.switch.run(f"ip link add name {network}{number} up master {network} {cable}")
        host.run(
            f"ip address add {NETWORKS[network]}.{number + 1}/24 dev {network}; ip link set {network} up"
        )


class Cluster(Network):
    """A rank on each host, which has greeted all the others before it takes the given steps."""

    def __init__(self, size: int, steps: str, **settings: str) -> None:
        super().__init__(size)
        job = Job(size, f"{NETWORKS['front']}.1", **settings)
        self.ranks = [
            job.start(number, f"join greet {steps}", host.entry) for number, host in enumerate(self.hosts)
        ]
        for rank in self.ranks:
            rank.await_words("done greet over libfabric")

    def control_port(self, number: int) -> str:
        """Only the control listener is on all of a host's networks."""
        (port,) = re.findall(r"0\.0\.0\.0:(\d+)", self.hosts[number].run("ss -Hltn"))
        return str(port)

    def control_ports(self) -> str:
        """As a set for nft."""
        return "{" + ",".join({self.control_port(number) for number in range(len(self.hosts))}) + "}"

    def filter_between(self, pair: tuple[int, int], *rules: str) -> None:
        """Each of the two hosts applies the rules to what arrives from the other, on any network."""
        for own, other in (pair, pair[::-1]):
            self.filter_at(own, other, *rules)

    def filter_at(self, own: int, other: int, *rules: str) -> None:
        sources = ",".join(f"{prefix}.{other + 1}" for prefix in NETWORKS.values())
        lines = "".join(f"ip saddr {{{sources}}} {rule}; " for rule in rules)
        chain = f"chain arriving {{ type filter hook input priority 0; {lines} }}"
        self.hosts[own].run(f"nft 'table ip firewall {{ {chain}; }}'")

    def fewest_matches(self, number: int) -> int:
        """Among the host's rules that have a counter."""
        return min(map(int, re.findall(r"packets (\d+)", self.hosts[number].run("nft list ruleset"))))

    def report_of(self, number: int, xylem_info: Path) -> dict[str, Any]:
        """The job, as that rank sees it."""
        # The status only tells whether a call is held up just then.
        asking = f"'{xylem_info}' --job {self.ranks[number].child.pid} --json || true"
        (job,) = json.loads(self.hosts[number].run(asking))["jobs"]
        return dict(job)

    def release(self) -> None:
        for rank in self.ranks:
            rank.release()
