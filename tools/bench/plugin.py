"""The NCCL plugin's rate over loopback TCP, beside a bare socket's."""

from statistics import median

from cases import Case
from contenders import SOURCES, Field, build_program, run
from report import Result, size_label, table

PROJECT = SOURCES.parents[1]


def against_bare_socket(field: Field, case: Case, rounds: int) -> Result:
    harness = [str(PROJECT / "tests/nccl" / name) for name in ("driver.c", "pair.c")]
    stream = build_program(field.loops / "plugin-stream", ["plugin_stream.c", *harness], ["-ldl"])
    output = run(list(map(str, [stream, field.build / "libnccl-net-xylem.so", rounds, *case.sizes])))
    rates: dict[int, list[tuple[int, int]]] = {size: [] for size in case.sizes}
    for line in output.splitlines():
        size, plugin, socket = map(int, line.split())
        rates[size].append((plugin, socket))
    rows = [
        ["GB/s", *map(size_label, rates)],
        ["the plugin", *(f"{median(plugin for plugin, _ in each) / 1e9:.2f}" for each in rates.values())],
        ["a bare socket", *(f"{median(socket for _, socket in each) / 1e9:.2f}" for each in rates.values())],
        ["ratio", *(f"{median(plugin / socket for plugin, socket in each):.2f}" for each in rates.values())],
    ]
    return Result(table(rows), {"bytes_a_second": rates})
