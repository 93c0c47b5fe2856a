"""The table of what is measured."""

from dataclasses import dataclass
from typing import Literal

KIB = 1 << 10
MIB = 1 << 20
SIZES = (8, KIB, 16 * KIB, 256 * KIB, MIB, 16 * MIB, 128 * MIB)

CLUSTER_HOSTS = 8
CLUSTER_MEGABITS = 200

Medium = Literal["shm", "tcp", "cluster"]


@dataclass(frozen=True)
class Case:
    summary: str
    medium: Medium
    memory: Literal["malloc", "library"] = "malloc"
    ranks: int = 2
    collective: str = "allreduce"
    element: str = "float32"
    sizes: tuple[int, ...] = SIZES
    seconds: float = 0.05  # for the timed batches of one size
    rounds: int = 5
    against: Literal["peers", "algorithms"] = "peers"


CASES = {
    "shm": Case("2 ranks on one host, malloc memory", "shm"),
    "shm-alloc": Case("2 ranks on one host, xylem_mem_alloc against MPI_Alloc_mem", "shm", memory="library"),
    "tcp": Case("2 ranks, libfabric on TCP against Open MPI on TCP, malloc memory", "tcp"),
    "cluster-algorithms": Case(
        f"auto against each forced algorithm, on {CLUSTER_HOSTS} namespaces at {CLUSTER_MEGABITS} Mbit/s",
        "cluster",
        ranks=CLUSTER_HOSTS,
        sizes=(8, *(64 * 4**step for step in range(10))),
        seconds=0.15,
        rounds=1,
        against="algorithms",
    ),
}
