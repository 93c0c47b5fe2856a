"""Links that hold much data: two hosts far apart, and fast adapters on a virtual clock."""

from statistics import median

from cases import CLUSTER_SUBNET, Case
from contenders import INCLUDE, SOURCES, Contender, Field, build_loop, build_program, run, run_in_turn
from pytorch import torch_python
from report import Result, median_at, peer_result, ratios_at, size_label, table

ONE_WAY_MICROSECONDS = 10_000
MEGABITS = 1000

SIMULATED_GIGABITS = 400
SIMULATED_RANKS = 2, 8
SIMULATED_NETWORKS = (1, 10), (8, 10), (1, 75)  # adapters, and microseconds one way


def on_a_long_link(field: Field, case: Case, rounds: int) -> Result:
    line = build_program(field.loops / "delay-line", ["delay_line.c"], [])
    hosts = [str(SOURCES / "cluster"), "-n", "2", "--rate", f"{MEGABITS}mbit"]
    hosts += ["--delay-line", str(line), "--delay", str(ONE_WAY_MICROSECONDS), "--"]
    meeting = f"WORLD_SIZE=2 MASTER_ADDR={CLUSTER_SUBNET}.1 MASTER_PORT=29600 GLOO_SOCKET_IFNAME=eth0"
    gloo = ["sh", "-c", f'RANK=$XYLEM_RANK {meeting} exec "$@"', "sh", torch_python()]
    contenders = [
        Contender("xylem", [*hosts, str(field.loop)]),
        Contender("Gloo", [*hosts, *gloo, str(SOURCES / "torch_loop.py"), "gloo"]),
        Contender("stream", [*hosts, str(build_loop(field.loops / "socket", "with_socket.c", []))]),
    ]
    timings = run_in_turn([(each, case) for each in contenders], rounds)
    xylem, stream = timings["xylem"], timings["stream"]
    shares = [median(ratios_at(xylem, [stream], size)) for size in case.sizes]
    # 1 Mbit/s is a bit a microsecond.
    waits = [median_at(xylem, size) - size * 8 / MEGABITS for size in case.sizes]
    rows = [
        ["xylem", *map(size_label, case.sizes)],
        ["share of a bare stream's rate", *(f"{share:.0%}" for share in shares)],
        [
            "round trips, beside the time on the wire",
            *(f"{each / 2 / ONE_WAY_MICROSECONDS:.2f}" for each in waits),
        ],
    ]
    result = peer_result(case.sizes, xylem, {"Gloo": timings["Gloo"]})
    return result.extended(table(rows), share_of_bare_stream=shares)


def on_simulated_adapters(field: Field, case: Case, _: int) -> Result:
    """The clock is virtual, so one round tells all."""
    module = field.loops / "libxylem-simulated.so"
    build_program(module, ["simulated_adapter.c"], [f"-I{INCLUDE}", "-shared", "-fPIC"])
    program = build_program(field.loops / "simulation", ["simulation.c"], [str(module), *field.flags])
    shares = {}
    for adapters, microseconds in SIMULATED_NETWORKS:
        network = [adapters, microseconds, SIMULATED_GIGABITS, case.sizes[0]]
        shares[f"{adapters} x {SIMULATED_GIGABITS} Gbit/s at {microseconds} us"] = [
            float(run(["env", f"XYLEM_TRANSPORT={module}", str(program), *map(str, [ranks, *network])]))
            for ranks in SIMULATED_RANKS
        ]
    rows = [["simulated share of the line", *(f"{ranks} ranks" for ranks in SIMULATED_RANKS)]]
    rows += [[name, *(f"{share:.1%}" for share in each)] for name, each in shares.items()]
    return Result(table(rows), {"ranks": SIMULATED_RANKS, "share_of_line": shares})
