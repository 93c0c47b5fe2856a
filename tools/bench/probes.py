"""The cases that have no rival: start-up, memory, the engine's cost, many small calls, a shared core."""

import re
import shlex
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from cases import KIB, Case
from contenders import BenchError, Field, in_turn, one_cpu_per_core, run
from report import Result, size_label, table

TINY_BYTES = 8
CALLGRIND = (
    "valgrind --quiet --tool=callgrind --zero-before=counted_batch --dump-after=counted_batch "
    # Counting is on inside the call, and off again inside the costless transport.
    "--toggle-collect=xylem_allreduce --toggle-collect=costless_write --toggle-collect=costless_poll"
)


def probe(
    field: Field, case: Case, settings: list[str], *arguments: object, wrapper: str = ""
) -> list[float]:
    """Rank 0 alone runs under the wrapper."""
    launch = [str(field.build / "tools/run/xylem-run"), "-n", str(case.ranks), "--"]
    if wrapper:
        launch += ["sh", "-c", f'[ "$XYLEM_RANK" != 0 ] || exec {wrapper} "$@"; exec "$@"', "sh"]
    output = run(["env", *settings, *launch, str(field.probe), *map(str, arguments)])
    return [float(figure) for figure in output.split()]


def transports(field: Field) -> dict[str, str]:
    return {"shm": "XYLEM_TRANSPORT=shm", "costless": f"XYLEM_TRANSPORT={field.costless}"}


def startup(field: Field, case: Case, rounds: int) -> Result:
    times = [probe(field, case, [], "startup")[0] * 1e3 for _ in range(rounds)]
    text = (
        f"from the last call of xylem_comm_create to the last end of a barrier: {median(times):.1f} ms "
        f"(median; rounds gave {min(times):.1f} to {max(times):.1f})"
    )
    return Result(text, {"milliseconds": times})


def memory(field: Field, case: Case, rounds: int) -> Result:
    """Each size has a job of its own, since a communicator keeps what it has once needed."""
    rows = [["KiB of the library's own, at most", *map(size_label, case.sizes)]]
    held = {}
    for name, transport in transports(field).items():
        settings = [transport, "XYLEM_ALGORITHM=ring"]
        held[name] = [
            max(probe(field, case, settings, "memory", size)[0] for _ in range(rounds)) for size in case.sizes
        ]
        rows.append([name, *(f"{each / KIB:,.0f}" for each in held[name])])
    return Result(table(rows), {"sizes": case.sizes, "buffer_bytes": held})


def in_flight(field: Field, case: Case, rounds: int) -> Result:
    ratios = [
        probe(field, case, ["XYLEM_TRANSPORT=libfabric"], "parts", *case.sizes)[0] for _ in range(rounds)
    ]
    text = f"many calls / one: {median(ratios):.2f} (rounds gave {min(ratios):.2f} to {max(ratios):.2f})"
    return Result(text, {"ratios": ratios})


def one_core(field: Field, case: Case, rounds: int) -> Result:
    starts = {"moved there later": [], "there from the start": ["taskset", "-c", str(one_cpu_per_core()[0])]}
    times: dict[str, list[float]] = {name: [] for name in starts}
    for name in in_turn(list(starts), rounds):
        times[name].append(probe(field, case, starts[name], "one-core", *case.sizes)[0] * 1e6)
    rows = [["both ranks on one core", "microseconds a call"]]
    rows += [[name, f"{median(each):.1f}"] for name, each in times.items()]
    return Result(table(rows), {"microseconds": times})


def instructions_a_call(field: Field, case: Case, transport: str) -> float:
    """Callgrind slows rank 0 so much that its peer is ahead, and so its cheapest batch has no spinning."""
    with TemporaryDirectory() as folder:
        wrapper = f"{CALLGRIND} --callgrind-out-file={shlex.quote(folder)}/count"
        (calls,) = probe(field, case, [transport], "batches", TINY_BYTES, wrapper=wrapper)
        dumps = "".join(path.read_text() for path in Path(folder).glob("count.*"))
    counts = [int(count) for count in re.findall(r"^totals: (\d+)", dumps, re.MULTILINE)]
    if not counts or min(counts) == 0:
        raise BenchError("callgrind counted no instructions; were the symbols stripped?")
    return min(counts) / calls


def engine(field: Field, case: Case, rounds: int) -> Result:
    settings = transports(field)
    instructions = {name: instructions_a_call(field, case, each) for name, each in settings.items()}
    counts = [[f"{TINY_BYTES} B, without waiting", "instructions a call"]]
    counts += [[name, f"{count:,.0f}"] for name, count in instructions.items()]

    fed = [probe(field, case, [settings["costless"]], "feed", *case.sizes) for _ in range(rounds)]
    gigabits = [median(rates) * 8 / 1e9 for rates in zip(*fed, strict=True)]
    rates = [
        ["one core, reduction included", *map(size_label, case.sizes)],
        ["Gbit/s fed to the link", *(f"{rate:,.0f}" for rate in gigabits)],
    ]
    caveat = (
        "No payload arrives, so the reduction finds its slots in the cache; an adapter's writes may not be."
    )
    figures: dict[str, object] = {
        "instructions_a_call": instructions,
        "sizes": case.sizes,
        "gigabits_fed": gigabits,
    }
    return Result(f"{table(counts)}\n\n{table(rates)}\n\n{caveat}", figures)
