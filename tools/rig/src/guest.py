"""Starts QEMU guests and wires them together. Only descriptors join them, so nothing is left on disk."""

import contextlib
import ctypes
import itertools
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from typing import BinaryIO

import initramfs
from kernel import Kernel
from options import Options
from system import QEMU, require

PR_SET_PDEATHSIG = 1
CONSOLE_LINES_SHOWN = 30
# At fixed addresses the emulator reuses its translations, and programs start three times as fast. The agent
# makes them random again for the job.
KERNEL_ARGUMENTS = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests norandmaps"
FIRST_CARD_SLOT = 0x18
FUNCTIONS_PER_SLOT = 8
PORTS = ("control", "stdout", "stderr")

# A guest's ends of the cables, link by link.
Cables = list[list[socket.socket]]


def memory_file(data: bytes = b"") -> BinaryIO:
    file = os.fdopen(os.memfd_create("xylem-rig"), "r+b")
    file.write(data)
    file.flush()
    return file


def lay_cables(options: Options) -> list[Cables]:
    """On each link, a cable joins every pair of guests. QEMU's hub would need fewer, but reorders packets."""
    cables: list[Cables] = [[[] for _ in range(options.links)] for _ in range(options.hosts)]
    for link in range(options.links):
        for pair in itertools.combinations(range(options.hosts), 2):
            for host, end in zip(pair, socket.socketpair(), strict=True):
                cables[host][link].append(end)
    return cables


def machine_arguments(options: Options) -> Iterator[str]:
    yield from ("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio")
    yield from ("-machine", "q35", "-smp", str(options.cpus), "-m", str(options.memory))
    if options.kvm:
        yield from ("-accel", "kvm", "-cpu", "host")
    else:
        # Five-level paging only makes every emulated TLB miss dearer.
        yield from ("-accel", "tcg,thread=multi", "-cpu", "max,la57=off")


def file_arguments(options: Options) -> Iterator[str]:
    common = "local,security_model=none,multidevs=remap"
    yield from ("-virtfs", f"{common},mount_tag=host,readonly=on,path=/")
    for index, folder in enumerate(initramfs.writable_folders(options)):
        yield from ("-virtfs", f"{common},mount_tag=share{index},path={str(folder).replace(',', ',,')}")


def port_arguments(ports: dict[str, socket.socket]) -> Iterator[str]:
    yield from ("-device", "virtio-serial-pci,max_ports=4")
    for name, end in ports.items():
        yield from ("-chardev", f"socket,id={name},fd={end.fileno()}")
        yield from ("-device", f"virtserialport,chardev={name},name={name}")


def network_arguments(host: int, cables: Cables) -> Iterator[str]:
    """A card for each cable, in the order in which the guest numbers them. A lone guest's lead nowhere."""
    backends = [f"socket,fd={end.fileno()}" for ends in cables for end in ends]
    backends = backends or [f"hubport,hubid={link}" for link in range(len(cables))]
    for card, backend in enumerate(backends):
        slot, function = divmod(card, FUNCTIONS_PER_SLOT)
        place = f"addr={FIRST_CARD_SLOT + slot:x}.{function},multifunction=on"
        mac = f"52:54:00:77:{card:02x}:{host + 1:02x}"
        yield from ("-netdev", f"{backend},id=card{card}")
        yield from ("-device", f"virtio-net-pci,netdev=card{card},mac={mac},{place},romfile=")


def die_with(parent: int) -> None:
    """Runs in the child, and covers even a SIGKILL of the rig."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


class Guest:
    """One QEMU process. Create all of them from the main thread, before any other thread starts."""

    def __init__(self, options: Options, kernel: Kernel, host: int, token: str, cables: Cables) -> None:
        self.host = host
        self.console = memory_file()
        self.ports: dict[str, socket.socket] = {}
        far_ports: dict[str, socket.socket] = {}
        for name in PORTS:
            self.ports[name], far_ports[name] = socket.socketpair()
        boot_files = memory_file(initramfs.pack(options, kernel, host, token))
        handed_over: list[BinaryIO | socket.socket] = [boot_files, *far_ports.values()]
        handed_over += [end for ends in cables for end in ends]
        rig = os.getpid()
        self.process = subprocess.Popen(
            [
                require(QEMU),
                *machine_arguments(options),
                *("-kernel", kernel.image, "-append", KERNEL_ARGUMENTS),
                *("-initrd", f"/proc/self/fd/{boot_files.fileno()}"),
                *file_arguments(options),
                *port_arguments(far_ports),
                *network_arguments(host, cables),
            ],
            stdin=subprocess.DEVNULL,
            stdout=self.console,
            stderr=self.console,
            pass_fds=[item.fileno() for item in handed_over],
            # Ctrl-C is for the ranks, and must not reach QEMU.
            start_new_session=True,
            preexec_fn=lambda: die_with(rig),
        )
        for item in handed_over:
            item.close()

    def tell(self, order: str) -> None:
        # A guest that has gone is reported by whoever reads its control port.
        with contextlib.suppress(OSError):
            self.ports["control"].sendall(f"{order}\n".encode())

    def reports(self) -> Iterator[list[str]]:
        """Ends when the guest has gone."""
        with contextlib.suppress(OSError):
            for line in self.ports["control"].makefile():
                yield line.split()

    def console_tail(self) -> str:
        descriptor = self.console.fileno()
        text = os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")
        lines = text.splitlines()[-CONSOLE_LINES_SHOWN:] or ["(empty)"]
        return "\n".join([f"the console of host{self.host}:", *(f"  {line}" for line in lines)])

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
