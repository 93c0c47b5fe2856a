"""Installs the libraries, builds the timing loop against each, and says how to launch it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from cases import CLUSTER_MEGABITS, CLUSTER_SUBNET, Case, Medium

SOURCES = Path(__file__).resolve().parent
INCLUDE = SOURCES.parents[1] / "include"
RUN_LIMIT_SECONDS = 600
TIME_LINE = re.compile(r"^time (\d+) ([\d.]+) (\S+)$", re.MULTILINE)

XYLEM_SETTINGS: dict[Medium, list[str]] = {
    "shm": ["XYLEM_TRANSPORT=shm"],
    "tcp": ["XYLEM_TRANSPORT=libfabric"],
    "cluster": ["XYLEM_TRANSPORT=libfabric"],
}
# Open MPI 5 still takes vader, its old name for sm.
OPEN_MPI_FLAGS: dict[Medium, str] = {
    "shm": "--mca pml ob1 --mca btl self,vader",
    "tcp": "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo",
    "cluster": "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include eth0",
}
UCC_FLAGS = (
    "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=sm,self "
    "--mca coll_ucc_enable 1 --mca coll_ucc_priority 100"
)
RING_FLAGS = "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 4"
CROWDED_FLAGS = "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
CONDA_PACKAGES = {"openmpi": ["openmpi>=5", "ucx", "ucc"], "mpich": ["mpich"]}

Entry = TypeVar("Entry")


class BenchError(Exception):
    """Something that keeps a figure from being taken."""


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]  # lacks only the loop's own arguments


@dataclass(frozen=True)
class Mpi:
    name: str
    launcher: str
    loop: Path


class Timing(NamedTuple):
    microseconds: float
    algorithm: str


def run(command: list[str]) -> str:
    """Gives the standard output. Launchers get SIGTERM and not SIGKILL, so that they end their ranks."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            output, errors = process.communicate(timeout=RUN_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()
            raise BenchError(f"`{shlex.join(command)}` took over {RUN_LIMIT_SECONDS} s") from None
    if process.returncode != 0:
        raise BenchError(f"`{shlex.join(command)}` failed:\n{output}{errors}")
    return output


def loop_arguments(case: Case) -> list[str]:
    return [case.collective, case.element, case.memory, str(case.seconds), *map(str, case.sizes)]


def parse_timings(name: str, output: str, case: Case) -> dict[int, Timing]:
    timings = {int(size): Timing(float(time), used) for size, time, used in TIME_LINE.findall(output)}
    if tuple(timings) != case.sizes:
        raise BenchError(f"{name} did not time every size:\n{output}")
    return timings


def run_once(contender: Contender, case: Case) -> dict[int, Timing]:
    output = run([*confinement(case), *contender.command, *loop_arguments(case)])
    return parse_timings(contender.name, output, case)


def in_turn(entries: list[Entry], rounds: int) -> list[Entry]:
    """Each round starts with another contender, so that a drift in the machine's speed favours none."""
    return [entries[(first + turn) % len(entries)] for first in range(rounds) for turn in range(len(entries))]


def run_in_turn(entries: list[tuple[Contender, Case]], rounds: int) -> dict[str, list[dict[int, Timing]]]:
    timings: dict[str, list[dict[int, Timing]]] = {contender.name: [] for contender, _ in entries}
    for contender, case in in_turn(entries, rounds):
        timings[contender.name].append(run_once(contender, case))
    return timings


def build_program(program: Path, files: list[str], flags: list[str]) -> Path:
    """One compiler and one set of options for all."""
    program.parent.mkdir(exist_ok=True)
    sources = [str(SOURCES / file) for file in files]
    run(["cc", "-std=c11", "-D_GNU_SOURCE", "-O2", "-o", str(program), *sources, *flags, "-lm"])
    return program


def build_loop(program: Path, adapter: str, flags: list[str]) -> Path:
    return build_program(program, ["loop.c", adapter], flags)


def link_flags(include: Path, folder: Path, library: str) -> list[str]:
    return [f"-I{include}", f"-L{folder}", f"-Wl,-rpath,{folder}", f"-l{library}"]


def version_of(launcher: str) -> str:
    match = re.search(r"\d+\.\d+(\.\d+)?", run([launcher, "--version"]))
    return match[0] if match else "?"


def system_open_mpi(loops: Path) -> Mpi:
    launcher = shutil.which("mpirun.openmpi") or "mpirun"
    flags = shlex.split(run(["pkg-config", "--cflags", "--libs", "ompi-c"]))
    loop = build_loop(loops / "system", "with_mpi.c", flags)
    return Mpi(f"Open MPI {version_of(launcher)}", launcher, loop)


def conda_mpi(title: str, prefix: Path, loops: Path) -> Mpi | None:
    launcher = prefix / "bin/mpiexec"
    if not launcher.exists():
        if not shutil.which("micromamba"):
            print(f"leaving out conda-forge's {title}: micromamba is not installed", file=sys.stderr)
            return None
        print(f"installing {title} in {prefix}", file=sys.stderr)
        packages = CONDA_PACKAGES[prefix.name]
        run(["micromamba", "create", "-y", "-p", str(prefix), "-c", "conda-forge", *packages])
    flags = link_flags(prefix / "include", prefix / "lib", "mpi")
    loop = build_loop(loops / prefix.name, "with_mpi.c", flags)
    return Mpi(f"{title} {version_of(str(launcher))}", str(launcher), loop)


def one_cpu_per_core() -> list[int]:
    """Two threads of one core count once, as they do for the launchers."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings"
    cores = {Path(siblings.format(cpu)).read_text(): cpu for cpu in os.sched_getaffinity(0)}
    return sorted(cores.values())


def is_crowded(case: Case) -> bool:
    return case.ranks > len(one_cpu_per_core()[: case.cores])


def confinement(case: Case) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, one_cpu_per_core()[: case.cores]))] if case.cores else []


def open_mpi(mpi: Mpi, case: Case, flags: str, suffix: str = "") -> Contender:
    placement = CROWDED_FLAGS if is_crowded(case) else "--bind-to core"
    options = f"--allow-run-as-root -n {case.ranks} {placement} {flags}".split()
    return Contender(mpi.name + suffix, [mpi.launcher, *options, str(mpi.loop)])


def mpich(mpi: Mpi, case: Case) -> Contender:
    placement = "none" if is_crowded(case) else "core"
    return Contender(mpi.name, [mpi.launcher, "-n", str(case.ranks), "-bind-to", placement, str(mpi.loop)])


def cluster(case: Case) -> list[str]:
    flags = f"-n {case.ranks} --rate {CLUSTER_MEGABITS}mbit {case.network}"
    return [str(SOURCES / "cluster"), *flags.split(), "--"]


def open_mpi_on_cluster(mpi: Mpi, case: Case, flags: str = "", suffix: str = "") -> Contender:
    """The first host runs mpirun, which starts the ranks on all."""
    hosts = ",".join(f"{CLUSTER_SUBNET}.{rank + 1}" for rank in range(case.ranks))
    options = (
        f"--allow-run-as-root --host {hosts} {CROWDED_FLAGS} {OPEN_MPI_FLAGS['cluster']} {flags}".split()
    )
    # Open MPI splits its agent's name at spaces, so that is found through PATH.
    first_host = ["sh", "-c", '[ "$XYLEM_RANK" != 0 ] || PATH="$0:$PATH" exec "$@"', str(SOURCES)]
    mpirun = [mpi.launcher, "--mca", "plm_rsh_agent", "cluster-shell", *options, str(mpi.loop)]
    return Contender(mpi.name + suffix, [*cluster(case), *first_host, *mpirun])


class Field:
    """Every library that this machine has or can get. A peer is installed when a case first needs it."""

    def __init__(self, build: Path, cache: Path) -> None:
        self.build = build
        self.cache = cache
        self.loops = build / "bench"
        self.flags = link_flags(INCLUDE, build, "xylem")

    @cached_property
    def loop(self) -> Path:
        return build_loop(self.loops / "xylem", "with_xylem.c", self.flags)

    @cached_property
    def probe(self) -> Path:
        return build_program(self.loops / "probe", ["probe.c"], self.flags)

    @cached_property
    def costless(self) -> Path:
        flags = [f"-I{INCLUDE}", "-shared", "-fPIC"]
        return build_program(self.loops / "libxylem-costless.so", ["costless.c"], flags)

    @cached_property
    def system_open_mpi(self) -> Mpi:
        return system_open_mpi(self.loops)

    @cached_property
    def conda_open_mpi(self) -> Mpi | None:
        return conda_mpi("Open MPI", self.cache / "openmpi", self.loops)

    @cached_property
    def mpich(self) -> Mpi | None:
        return conda_mpi("MPICH", self.cache / "mpich", self.loops)

    def xylem(self, case: Case, name: str = "xylem", *settings: str) -> Contender:
        local = [str(self.build / "tools/run/xylem-run"), "-n", str(case.ranks), "--"]
        launch = cluster(case) if case.medium == "cluster" else local
        return Contender(name, ["env", *XYLEM_SETTINGS[case.medium], *settings, *launch, str(self.loop)])

    def peers(self, case: Case) -> list[Contender]:
        if case.medium == "cluster":
            mpi = self.system_open_mpi
            return [
                open_mpi_on_cluster(mpi, case),
                open_mpi_on_cluster(mpi, case, RING_FLAGS, ", ring forced"),
            ]
        peers = [open_mpi(self.system_open_mpi, case, OPEN_MPI_FLAGS[case.medium])]
        if self.conda_open_mpi:
            peers.append(open_mpi(self.conda_open_mpi, case, OPEN_MPI_FLAGS[case.medium]))
        if self.conda_open_mpi and case.medium == "shm":
            peers.append(open_mpi(self.conda_open_mpi, case, UCC_FLAGS, " + UCC"))
        # MPICH cannot be told to yield, so where ranks share cores each of its calls takes many time slices.
        if self.mpich and case.medium == "shm" and not is_crowded(case):
            peers.append(mpich(self.mpich, case))
        return peers
