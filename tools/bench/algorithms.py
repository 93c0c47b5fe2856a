"""Holds the cost model to account: auto's choice and xylem-plan's predictions against measured times."""

import json

from cases import CLUSTER_MEGABITS, MIB, Case
from contenders import Field, run, run_in_turn
from report import Result, Rounds, median_at, size_label, table, time_label, timing_figures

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
PREDICTED = ("ring", "tree", "double-tree", "naive")
PREDICTED_SIZE = 4 * MIB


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


def predicted_microseconds(field: Field, case: Case, latency: str) -> dict[str, float]:
    """Over TCP a message's latency is all processor time, hence the overhead."""
    job = f"--ranks {case.ranks} --hosts {case.ranks} --bytes {PREDICTED_SIZE}"
    links = f"--rate {CLUSTER_MEGABITS}Mbit --latency {latency} --overhead {latency}"
    plan = json.loads(run([str(field.build / "tools/plan/xylem-plan"), *f"{job} {links} --json".split()]))
    rows = plan["algorithms"]
    return {name: min(row["seconds"] for row in rows if row["algorithm"] == name) * 1e6 for name in PREDICTED}


def prediction_report(field: Field, case: Case, timings: dict[str, Rounds]) -> str:
    """The one measured input is the latency: the smallest message's time round the ring, over its steps."""
    latency = f"{median_at(timings['ring'], case.sizes[0]) / (2 * (case.ranks - 1)):.1f}us"
    rows = [[f"microseconds at {size_label(PREDICTED_SIZE)}", "predicted", "measured", "error"]]
    for name, predicted in predicted_microseconds(field, case, latency).items():
        measured = median_at(timings[name], PREDICTED_SIZE)
        rows.append([name, time_label(predicted), time_label(measured), f"{predicted / measured - 1:+.0%}"])
    return f"xylem-plan, given the links' nominal rate and a latency of {latency}:\n\n{table(rows)}"


def against_algorithms(field: Field, case: Case, rounds: int) -> Result:
    entries = [(field.xylem(case, name, f"XYLEM_ALGORITHM={name}"), case) for name in ("auto", *FORCED)]
    timings = run_in_turn(entries, rounds)
    choices = Result(choice_report(case.sizes, timings), timing_figures(case.sizes, timings))
    if PREDICTED_SIZE not in case.sizes:
        return choices
    return choices.extended(prediction_report(field, case, timings))
