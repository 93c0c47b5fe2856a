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
