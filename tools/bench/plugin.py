"""The NCCL plugin's rate over loopback TCP, beside a bare socket's."""

from statistics import median

from cases import Case
from contenders import SOURCES, Field, build_program, run
from report import Result, size_label, table

PROJECT = SOURCES.parents[1]
WAYS = ("the plugin", "a blocking socket", "a polled socket")


def ratio_to_better_socket(rates: dict[str, list[int]]) -> float:
    """The better one is chosen by its median, so that noise does not pick a new winner in each round."""
    plugin, *sockets = rates.values()
    return median(ours / theirs for ours, theirs in zip(plugin, max(sockets, key=median), strict=True))


def against_bare_socket(field: Field, case: Case, rounds: int) -> Result:
    harness = [str(PROJECT / "tests/nccl" / name) for name in ("driver.c", "pair.c")]
    stream = build_program(field.loops / "plugin-stream", ["plugin_stream.c", *harness], ["-ldl"])
    output = run(list(map(str, [stream, field.build / "libnccl-net-xylem.so", rounds, *case.sizes])))
    rates: dict[int, dict[str, list[int]]] = {size: {way: [] for way in WAYS} for size in case.sizes}
    for line in output.splitlines():
        size, *figures = map(int, line.split())
        for way, figure in zip(WAYS, figures, strict=True):
            rates[size][way].append(figure)
    rows = [["GB/s", *map(size_label, rates)]]
    rows += [[way, *(f"{median(each[way]) / 1e9:.2f}" for each in rates.values())] for way in WAYS]
    rows.append(["ratio to the better", *(f"{ratio_to_better_socket(each):.2f}" for each in rates.values())])
    return Result(table(rows), {"bytes_a_second": rates})
