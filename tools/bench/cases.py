"""The table of what is measured."""

from dataclasses import dataclass
from typing import Literal

KIB = 1 << 10
MIB = 1 << 20
SIZES = (8, KIB, 16 * KIB, 256 * KIB, MIB, 16 * MIB, 128 * MIB)
# A library may be tuned to the powers of two.
BETWEEN_POWERS = (100, 1500, 5000, 12_000, 40_000, 100_000, 700_000, 3_000_000)
FROM_1_MIB = tuple(size for size in SIZES if size >= MIB)
UP_TO_16_MIB = tuple(size for size in SIZES if size <= 16 * MIB)

CLUSTER_HOSTS = 8
CLUSTER_SUBNET = "10.77.0"  # as in the script `cluster`
CLUSTER_MEGABITS = 200

Medium = Literal["shm", "tcp", "cluster", "rxe", "costless"]
Method = Literal[
    "peers",
    "algorithms",
    "variants",
    "uneven",
    "rxe",
    "links",
    "cables",
    "plugin",
    "startup",
    "memory",
    "engine",
    "torch",
    "finetune",
    "recovery",
    "long-link",
    "simulated",
    "in-flight",
    "one-core",
]


@dataclass(frozen=True)
class Variant:
    """Another way to run xylem, to be held against the case's own."""

    name: str
    element: str = "float32"
    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    summary: str
    medium: Medium
    memory: Literal["malloc", "library"] = "malloc"
    ranks: int = 2
    cores: int | None = None  # that the ranks must share, however many the machine has
    collective: str = "allreduce"
    element: str = "float32"
    sizes: tuple[int, ...] = SIZES
    seconds: float = 0.05  # for the timed batches of one size
    rounds: int = 5
    method: Method = "peers"
    variants: tuple[Variant, ...] = ()
    network: str = ""  # more flags for the script `cluster`


CASES = {
    "shm": Case("2 ranks on one host, malloc memory", "shm"),
    "shm-alloc": Case("2 ranks on one host, xylem_mem_alloc against MPI_Alloc_mem", "shm", memory="library"),
    "shm-between": Case("the first case, between the powers of two", "shm", sizes=BETWEEN_POWERS),
    "tcp": Case("2 ranks, libfabric on TCP against Open MPI on TCP, malloc memory", "tcp", rounds=15),
    **{
        f"shm-{ranks}": Case(
            f"{ranks} ranks on two cores, peers set to yield", "shm", ranks=ranks, sizes=UP_TO_16_MIB, cores=2
        )
        for ranks in (4, 8)
    },
    **{
        name: Case("2 ranks on one host, malloc memory", "shm", collective=name)
        for name in ("broadcast", "allgather", "reduce_scatter", "alltoall")
    },
    "half": Case(
        "bfloat16 and float16 against float32 at equal bytes, 2 ranks on one host",
        "shm",
        sizes=FROM_1_MIB,
        method="variants",
        variants=(Variant("bfloat16", "bfloat16"), Variant("float16", "float16")),
    ),
    "reproducible": Case(
        "reproducible mode against the default, 2 ranks on one host",
        "shm",
        sizes=FROM_1_MIB,
        method="variants",
        variants=(Variant("reproducible", settings=("XYLEM_REPRODUCIBLE=1",)),),
    ),
    "cluster": Case(
        f"libfabric against Open MPI, both on TCP, {CLUSTER_HOSTS} namespaces at {CLUSTER_MEGABITS} Mbit/s",
        "cluster",
        ranks=CLUSTER_HOSTS,
        sizes=(4 * MIB,),
        rounds=3,
    ),
    "cluster-algorithms": Case(
        f"auto against each forced algorithm, on {CLUSTER_HOSTS} namespaces at {CLUSTER_MEGABITS} Mbit/s",
        "cluster",
        ranks=CLUSTER_HOSTS,
        sizes=(8, *(64 * 4**step for step in range(10))),
        seconds=0.15,
        rounds=1,
        method="algorithms",
    ),
    "cluster-small": Case(
        "the same for small messages, whose times are noisy enough to need several rounds",
        "cluster",
        ranks=CLUSTER_HOSTS,
        sizes=(8, 64, 256, KIB, 4 * KIB),
        method="algorithms",
    ),
    "cluster-racks": Case(
        "two racks whose ranks alternate, with uplinks at half a host's rate",
        "cluster",
        ranks=CLUSTER_HOSTS,
        sizes=(4 * MIB,),
        rounds=1,
        method="uneven",
        variants=(Variant("ring by location", settings=("XYLEM_ALGORITHM=ring",)),),
        network=f"--racks 2 --uplink {CLUSTER_MEGABITS // 2}mbit",
    ),
    "cluster-slow-host": Case(
        "one host at a quarter of the others' rate, which an even network would put inside a tree",
        "cluster",
        ranks=CLUSTER_HOSTS,
        sizes=(4 * MIB,),
        rounds=1,
        method="uneven",
        network=f"--slow 4:{CLUSTER_MEGABITS // 4}mbit",
    ),
    "long-link": Case(
        "2 hosts a round trip of 20 ms apart at 1 Gbit/s, against Gloo and a bare TCP stream",
        "cluster",
        sizes=(8, 16 * KIB, 512 * KIB, MIB, 4 * MIB, 32 * MIB),
        seconds=0.3,
        rounds=3,
        method="long-link",
    ),
    "simulated": Case(
        "the real engine and channel on simulated adapters, with a virtual clock",
        "costless",
        collective="allgather",
        sizes=(256 * MIB,),
        rounds=1,
        method="simulated",
    ),
    "in-flight": Case(
        "200 all-reduces of 4 KiB in flight on TCP, against one call on the same bytes",
        "tcp",
        sizes=(200 * 4 * KIB,),
        method="in-flight",
    ),
    "one-core": Case("2 ranks that come to share a core, at 8 B", "shm", sizes=(8,), method="one-core"),
    "rxe": Case(
        "2 guests on soft-RoCE, verbs against Open MPI with UCX and against ib_write_bw",
        "rxe",
        memory="library",
        sizes=(*(size for size in SIZES if size <= MIB), 4 * MIB),
        seconds=0.25,
        rounds=9,
        method="rxe",
    ),
    "rxe-links": Case(
        "2 guests on soft-RoCE, two rate-limited links against one",
        "rxe",
        memory="library",
        sizes=(4 * MIB, 16 * MIB),
        seconds=0.25,
        rounds=3,
        method="links",
    ),
    "cables": Case(
        "the longest pause while each of two cables in turn loses every packet, on TCP and on soft-RoCE",
        "cluster",
        rounds=3,
        method="cables",
    ),
    "plugin": Case(
        "a stream of messages through the NCCL plugin and through a bare socket, on loopback TCP",
        "tcp",
        sizes=(16 * KIB, 512 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB),
        rounds=9,
        method="plugin",
    ),
    "startup": Case("8 ranks on one host, default settings", "shm", ranks=8, rounds=15, method="startup"),
    "memory": Case(
        "what the library holds for a ring of 2 ranks, on xylem_mem_alloc memory",
        "costless",
        sizes=(100 * MIB, 1024 * MIB),
        rounds=1,
        method="memory",
    ),
    "engine": Case(
        "the engine and channel on 2 ranks, over shm and a transport that costs nothing",
        "costless",
        sizes=FROM_1_MIB,
        method="engine",
    ),
    "torch": Case(
        "dist.all_reduce against Gloo, 2 ranks on one host, ordinary tensors",
        "shm",
        seconds=0.1,
        rounds=3,
        method="torch",
    ),
    "torch-tcp": Case(
        "dist.all_reduce against Gloo, 2 ranks, libfabric on TCP, ordinary tensors",
        "tcp",
        seconds=0.1,
        rounds=3,
        method="torch",
    ),
    "torch-finetune": Case(
        "docs/examples/finetune.py on distilgpt2 against Gloo, 2 ranks on one host",
        "shm",
        rounds=2,
        method="finetune",
    ),
    "torch-recovery": Case(
        "DDP after a rank is killed: docs/examples/elastic_ddp.py against torchrun --max-restarts on Gloo",
        "shm",
        ranks=3,
        rounds=3,
        method="recovery",
    ),
}
PLOTTED = ("shm", "shm-alloc", "shm-4", "shm-8", "tcp", "rxe")
