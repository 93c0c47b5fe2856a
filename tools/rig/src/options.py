"""The command line of xylem-rig."""

import argparse
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

VERSION = "1.1.0"  # a test holds it to the project's
EXIT_USAGE = 2
MAX_HOSTS = 8
MAX_LINKS = 4
MAX_RANKS = 1024
MAX_CPUS = 64
MAX_DEFAULT_CPUS = 4
MIN_MEMORY_MIB = 256
SECONDS_IN = {"ms|msec": 0.001, "|s|secs?|seconds?": 1, "m|mins?|minutes?": 60, "h|hours?": 3600}

DESCRIPTION = """\
Usage: xylem-rig [--hosts H] [-n N] [OPTION]... -- COMMAND [ARGUMENT]...
Runs N ranks of COMMAND in QEMU guests joined by soft-RoCE, with no RDMA hardware and no root.
Guests see this machine's files at the same paths. What they write to the current folder
stays; what they write elsewhere is thrown away."""

EPILOG = """\
Ranks get XYLEM_RANK, XYLEM_SIZE, XYLEM_ROOT and XYLEM_TOKEN. Ranks and --setup get RIG_HOST (the
guest's index), RIG_HOSTS and RIG_LINKS. On link L, guest H has ethL, rxeL and 10.77.L.(H+1).

Examples:
  xylem-rig -- ibv_devinfo
  XYLEM_TRANSPORT=verbs xylem-rig --hosts 2 -n 4 --counters -- xylem-perf allreduce -e 4M
  xylem-rig --hosts 2 --setup 'tc qdisc add dev eth0 root netem loss 1%' -- ./train

Exit status: that of the first rank to fail (128 + the signal that killed it), 2 for bad usage,
124 after --time-limit, 125 if the rig or --setup failed."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, as the other commands give."""
        self.exit(EXIT_USAGE, f"{self.prog}: {message.removeprefix('argument ')}\n")


@dataclass
class Options:
    command: list[str]
    hosts: int
    ranks: int
    links: int
    setup: list[str]
    rxe: bool
    counters: bool
    keep_going: bool
    share: list[Path]
    env: list[str]
    cpus: int
    memory: int
    kvm: bool
    time_limit: float
    boot_timeout: float
    prepare: bool

    def ranks_of(self, host: int) -> range:
        """Consecutive ranks share a guest, and the first guests take the remainder."""
        each, extra = divmod(self.ranks, self.hosts)
        first = host * each + min(host, extra)
        return range(first, first + each + (host < extra))


def count_up_to(limit: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= limit:
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to {limit}")
        return int(text)

    return count


def seconds(text: str) -> float:
    word = text.strip().lower()
    if word == "none":
        return 0
    for unit, factor in SECONDS_IN.items():
        if match := re.fullmatch(rf"(\d*\.?\d+) *(?:{unit})", word):
            return float(match[1]) * factor
    raise argparse.ArgumentTypeError(f"'{text}' is not a time such as 90, 30s or 10m")


def mebibytes(text: str) -> int:
    match = re.fullmatch(r"(\d*\.?\d+) *(?:([mg])(?:i?b)?)?", text.strip().lower())
    size = int(float(match[1]) * (1024 if match[2] == "g" else 1)) if match else 0
    if size < MIN_MEMORY_MIB:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a size of at least {MIN_MEMORY_MIB}M, such as 512M or 4G"
        )
    return size


def folder(text: str) -> Path:
    path = Path(text).resolve()
    if not path.is_dir() or path == Path("/"):
        raise argparse.ArgumentTypeError(f"'{text}' is not a folder below /")
    return path


def variable(text: str) -> str:
    if not re.match(r"[A-Za-z_]\w*(=|$)", text):
        raise argparse.ArgumentTypeError(f"'{text}' is neither NAME nor NAME=VALUE")
    return text


def add_job_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("The job").add_argument
    add("--hosts", type=count_up_to(MAX_HOSTS), default=1, metavar="H", help="guests (default 1)")
    add("-n", "-np", "--ranks", type=count_up_to(MAX_RANKS), metavar="N", help="ranks (default H)")
    add("--keep-going", action="store_true", help="when a rank fails, let the others run to their end")
    add("--time-limit", type=seconds, default=0, metavar="TIME", help="end the ranks after 90, 30s or 10m")
    add(
        "--env",
        type=variable,
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="pass this variable on too",
    )
    add(
        "--share",
        type=folder,
        action="append",
        default=[],
        metavar="DIR",
        help="keep what guests write here too",
    )


def add_network_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("The network").add_argument
    add("--links", type=count_up_to(MAX_LINKS), default=1, metavar="L", help="separate wires (default 1)")
    add("--setup", action="append", default=[], metavar="SHELL", help="run as root in each guest first")
    add("--no-rxe", dest="rxe", action="store_false", help="make no soft-RoCE device")
    add("--counters", action="store_true", help="print each rxe device's packet counters at the end")


def add_guest_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Each guest").add_argument
    add("--cpus", type=count_up_to(MAX_CPUS), metavar="C", help="default: its share of the host's, up to 4")
    add("--memory", type=mebibytes, default=2048, metavar="SIZE", help="default 2G")
    add("--kvm", action="store_true", help="use KVM in place of emulation")
    add("--boot-timeout", type=seconds, default=180, metavar="TIME", help="includes --setup (default 3m)")


def add_other_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("In place of a job").add_argument
    add("--prepare", action="store_true", help="only check the host and fetch the guests' kernel")
    add("-h", "--help", action="help", help="show this text")
    add("-V", "--version", action="version", version=f"%(prog)s {VERSION}", help="show the version")


def parse(arguments: list[str]) -> Options:
    parser = Parser(
        prog="xylem-rig",
        usage=argparse.SUPPRESS,
        add_help=False,
        allow_abbrev=False,
        description=DESCRIPTION,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_job_options(parser)
    add_network_options(parser)
    add_guest_options(parser)
    add_other_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    known, unknown = parser.parse_known_args(arguments)
    if unknown:
        parser.error(f"unknown option '{unknown[0]}'; see --help")
    options = Options(**vars(known))

    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command and not options.prepare:
        parser.error("no command given; try `xylem-rig -- ibv_devinfo`")
    options.ranks = options.ranks or options.hosts
    if options.ranks < options.hosts:
        parser.error(f"-n {options.ranks} leaves some of the {options.hosts} hosts without a rank")
    fair_share = len(os.sched_getaffinity(0)) // options.hosts
    options.cpus = options.cpus or max(1, min(fair_share, MAX_DEFAULT_CPUS))
    return options
