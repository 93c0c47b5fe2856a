"""A host made of namespaces, which last as long as the test."""

import os
import subprocess

from ranks import PATIENCE_SECONDS, Process, SkipError

SEARCH_PATH = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
NAMESPACES = ("--net", "--mount", "--uts", "--ipc")


class Host:
    def __init__(self, name: str, beside: "Host | None" = None) -> None:
        script = f"hostname {name}; ip link set lo up; echo ready; exec cat"
        maker = [*beside.entry, "unshare"] if beside else ["unshare", "--map-root-user"]
        holder = Process([*maker, *NAMESPACES, "sh", "-ec", script], SEARCH_PATH)
        try:
            holder.await_words("ready")
        except AssertionError:
            if os.environ.get("CI"):
                raise
            raise SkipError("namespaces are not allowed here: " + " ".join(holder.output.split())) from None
        self.pid = holder.child.pid
        self.entry: list[str] = [
            "nsenter",
            f"--target={self.pid}",
            "--preserve-credentials",
            "--user",
            *NAMESPACES,
        ]

    def run(self, script: str) -> str:
        return subprocess.check_output(
            [*self.entry, "sh", "-ec", script], env=SEARCH_PATH, text=True, timeout=PATIENCE_SECONDS
        )

    def knows_names(self, *lines: str) -> None:
        text = "\\n".join(lines)
        self.run(f"mount -t tmpfs none /dev/shm; printf '{text}\\n' >/dev/shm/hosts")
        self.run("mount --bind /dev/shm/hosts /etc/hosts")


def two_hosts(addresses: tuple[str, str], names: tuple[str, str] = ("node0", "node1")) -> list[Host]:
    """Joined by a cable. Before it, each lists a bridge that leads nowhere, with the same address."""
    first = Host(names[0])
    hosts = [first, Host(names[1], beside=first)]
    for host in hosts:
        host.run("ip link add docker0 type bridge; ip link add name stub type veth peer name plug")
        host.run("ip link set stub master docker0 up; ip link set plug up; ip link set docker0 up")
        host.run("ip address add 172.17.0.1/16 dev docker0; ip address add fd17::1/64 dev docker0 nodad")
    first.run(f"ip link add name cable index 77 type veth peer name cable netns {hosts[1].pid}")
    for host, address in zip(hosts, addresses, strict=True):
        host.run(f"ip address add {address} dev cable; ip link set cable up")
    return hosts
