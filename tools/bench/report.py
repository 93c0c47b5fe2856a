"""Turns the times of interleaved rounds into a Markdown table of medians and ratios."""

from dataclasses import dataclass
from statistics import geometric_mean, median

from cases import CLUSTER_MEGABITS, KIB, MIB, Case
from contenders import Timing

# The timing at each size, for each round.
Rounds = list[dict[int, Timing]]


@dataclass(frozen=True)
class Result:
    """What a case found: to read, and to save."""

    text: str
    figures: dict[str, object]

    def extended(self, text: str, **figures: object) -> "Result":
        return Result(f"{self.text}\n\n{text}", self.figures | figures)


def timing_figures(sizes: tuple[int, ...], timings: dict[str, Rounds]) -> dict[str, object]:
    """For each contender, a row of times for each round."""
    rows = {
        name: [[times[size].microseconds for size in sizes] for times in rounds]
        for name, rounds in timings.items()
    }
    return {"sizes": sizes, "microseconds": rows}


def size_label(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def time_label(microseconds: float) -> str:
    return f"{microseconds:,.0f}" if microseconds >= 100 else f"{microseconds:.3g}"


def median_at(rounds: Rounds, size: int) -> float:
    return median(times[size].microseconds for times in rounds)


def ratios_at(xylem: Rounds, peers: list[Rounds], size: int) -> list[float]:
    """The peer is chosen by its median, so that noise does not pick a new winner in each round."""
    fastest = min(peers, key=lambda rounds: median_at(rounds, size))
    pairs = zip(fastest, xylem, strict=True)
    return [theirs[size].microseconds / ours[size].microseconds for theirs, ours in pairs]


def table(rows: list[list[str]]) -> str:
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for label, *cells in [rows[0], rule, *rows[1:]]:
        padded = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        lines.append(f"| {' | '.join([label.ljust(widths[0]), *padded])} |")
    return "\n".join(lines)


def peer_result(sizes: tuple[int, ...], xylem: Rounds, peers: dict[str, Rounds]) -> Result:
    ratios = [ratios_at(xylem, list(peers.values()), size) for size in sizes]
    rows = [["microseconds", *map(size_label, sizes)]]
    for name, rounds in {"xylem": xylem, **peers}.items():
        rows.append([name, *(time_label(median_at(rounds, size)) for size in sizes)])
    rows.append(["fastest peer / xylem", *(f"{median(each):.2f}" for each in ratios)])
    rows.append(["its range over rounds", *(f"{min(each):.2f}-{max(each):.2f}" for each in ratios)])

    ahead = geometric_mean(median(each) for each in ratios)
    by_round = [geometric_mean(one_round) for one_round in zip(*ratios, strict=True)]
    spread = f"rounds gave {min(by_round):.2f} to {max(by_round):.2f}"
    return Result(
        f"{table(rows)}\n\nahead: {ahead:.2f}x (geometric mean over the sizes; {spread})",
        timing_figures(sizes, {"xylem": xylem, **peers})
        | {"ratios": list(map(median, ratios)), "ahead": ahead},
    )


def variant_report(sizes: tuple[int, ...], plain: Rounds, variants: dict[str, Rounds]) -> str:
    rows = [["microseconds", *map(size_label, sizes)]]
    for name, rounds in {"default": plain, **variants}.items():
        rows.append([name, *(time_label(median_at(rounds, size)) for size in sizes)])
    for name, rounds in variants.items():
        ratios = [ratios_at(plain, [rounds], size) for size in sizes]
        rows.append([f"{name} / default", *(f"{median(each):.2f}" for each in ratios)])
        rows.append(["its range over rounds", *(f"{min(each):.2f}-{max(each):.2f}" for each in ratios)])
    return table(rows)


def link_use_report(case: Case, timings: dict[str, Rounds]) -> str:
    """An all-reduce puts at least 2(n-1)/n of its message on each link. 1 Mbit/s is a bit a microsecond."""
    least = {size: 2 * (case.ranks - 1) / case.ranks * size * 8 / CLUSTER_MEGABITS for size in case.sizes}
    rows = [["bus bandwidth / link rate", *map(size_label, case.sizes)]]
    for name, rounds in timings.items():
        rows.append([name, *(f"{least[size] / median_at(rounds, size):.0%}" for size in case.sizes)])
    return table(rows)
