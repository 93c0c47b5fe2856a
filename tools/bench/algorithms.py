"""Holds the cost model to account: auto's choice against every forced algorithm."""

from cases import Case
from contenders import Field, run_in_turn
from report import Rounds, median_at, size_label, table, time_label

FORCED = (
    "naive",
    "ring",
    "tree",
    "double-tree",
    "recursive-doubling",
    "halving-doubling",
    "direct",
    "hierarchical",
)


def choices_at(rounds: Rounds, size: int) -> str:
    return ", ".join(sorted({timings[size].algorithm for timings in rounds}))


def choice_report(sizes: tuple[int, ...], timings: dict[str, Rounds]) -> str:
    """A forced algorithm that the library replaced with another is no rival, and shows as a dash."""
    rows = [["microseconds", "auto", *FORCED, "best", "auto chose", "auto / best"]]
    ratios = {}
    for size in sizes:
        ran = [name for name in FORCED if choices_at(timings[name], size) == name]
        times = {name: median_at(timings[name], size) for name in ("auto", *ran)}
        best = min(ran, key=times.__getitem__)
        ratios[size] = times["auto"] / times[best]
        cells = [time_label(times[name]) if name in times else "-" for name in ("auto", *FORCED)]
        rows.append(
            [size_label(size), *cells, best, choices_at(timings["auto"], size), f"{ratios[size]:.2f}"]
        )
    worst = max(sizes, key=ratios.__getitem__)
    return f"{table(rows)}\n\nauto / best is at most {ratios[worst]:.2f}, at {size_label(worst)}"


def against_algorithms(field: Field, case: Case, rounds: int) -> str:
    entries = [(field.xylem(case, name, f"XYLEM_ALGORITHM={name}"), case) for name in ("auto", *FORCED)]
    timings = run_in_turn(entries, rounds)
    return choice_report(case.sizes, timings)
