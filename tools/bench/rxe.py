"""Cases on soft-RoCE, each in one boot of two guests: xylem against its peers, and two links against one."""

import re
from statistics import median

from cases import MIB, Case
from contenders import SOURCES, BenchError, Field, loop_arguments, parse_timings, run
from report import Result, Rounds, median_at, peer_result, ratios_at, size_label, table, timing_figures

# Low enough that the emulator is not the limit. Much lower, and soft-RoCE's writes keep timing out.
LINK_MEGABITS = 20


def gigabits_each_way(output: str, size: int) -> float:
    """ib_write_bw gives bytes, iterations, and peak and mean MiB/s. With -b it adds up both directions."""
    row = re.search(rf"^\s*{size}\s+\d+\s+[\d.]+\s+([\d.]+)", output, re.MULTILINE)
    if not row:
        raise BenchError(f"ib_write_bw gave no rate:\n{output}")
    return float(row[1]) * MIB * 8 / 1e9 / 2


def on_soft_roce(field: Field, case: Case, rounds: int) -> Result:
    mpi, largest = field.system_open_mpi, case.sizes[-1]
    rig = [field.build / "tools/rig/xylem-rig", "--hosts", case.ranks, "--"]
    guest = [SOURCES / "rxe-guest", rounds, largest, field.loop, mpi.launcher, mpi.loop]
    output = run([*map(str, rig + guest), *loop_arguments(case)])

    timings: dict[str, Rounds] = {"xylem": [], "mpi": []}
    bare = []
    for section in re.split(r"^contender ", output, flags=re.MULTILINE)[1:]:
        name = section.split()[0]
        if name == "writes":
            bare.append(gigabits_each_way(section, largest))
        else:
            timings[name].append(parse_timings(name, section, case))

    result = peer_result(case.sizes, timings["xylem"], {f"{mpi.name} + UCX": timings["mpi"]})
    # On two ranks an all-reduce sends the whole message each way. 1 Gbit/s is 1000 bits a microsecond.
    ours = [largest * 8 / 1000 / times[largest].microseconds for times in timings["xylem"]]
    share = median(rate / limit for rate, limit in zip(ours, bare, strict=True))
    text = (
        f"at {size_label(largest)} xylem moves {median(ours):.3f} Gbit/s each way and `ib_write_bw -b` "
        f"{median(bare):.3f}; the median of the rounds' ratios is {share:.0%}"
    )
    return result.extended(text, ib_write_bw_gigabits_each_way=bare, share_of_ib_write_bw=share)


def on_two_links(field: Field, case: Case, rounds: int) -> Result:
    rig = [field.build / "tools/rig/xylem-rig", "--hosts", case.ranks, "--links", 3, "--"]
    guest = [SOURCES / "rxe-links-guest", rounds, LINK_MEGABITS, field.loop]
    output = run([*map(str, rig + guest), *loop_arguments(case)])

    one: Rounds = []
    two: Rounds = []
    for section in re.split(r"^contender ", output, flags=re.MULTILINE)[1:]:
        devices = section.split()[0]
        (two if "," in devices else one).append(parse_timings(devices, section, case))

    timings = {"one link": one, "two links": two}
    ratios = [ratios_at(two, [one], size) for size in case.sizes]
    rows = [[f"Mbit/s each way, of {LINK_MEGABITS} a link", *map(size_label, case.sizes)]]
    for name, times in timings.items():
        rows.append([name, *(f"{size * 8 / median_at(times, size):.1f}" for size in case.sizes)])
    rows.append(["two / one", *(f"{median(each):.2f}" for each in ratios)])
    rows.append(["its range over rounds", *(f"{min(each):.2f}-{max(each):.2f}" for each in ratios)])
    return Result(table(rows), timing_figures(case.sizes, timings) | {"ratios": list(map(median, ratios))})
