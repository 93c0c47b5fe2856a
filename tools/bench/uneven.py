"""What knowing an uneven network gains over a ring that does not."""

from algorithms import choices_at
from cases import Case
from contenders import Field, run_in_turn
from report import Result, median_at, size_label, table, time_label, timing_figures

BASELINE = "ring in rank order"


def against_blind_ring(field: Field, case: Case, rounds: int) -> Result:
    """One location for all ranks hides the racks."""
    contenders = [field.xylem(case, BASELINE, "XYLEM_ALGORITHM=ring", "XYLEM_LOCATION=anywhere")]
    contenders += [field.xylem(case, variant.name, *variant.settings) for variant in case.variants]
    timings = run_in_turn([(each, case) for each in (*contenders, field.xylem(case, "auto"))], rounds)
    rows = [["", "size", "microseconds", "ran", "times faster"]]
    for size in case.sizes:
        for name, times in timings.items():
            time = median_at(times, size)
            gain = median_at(timings[BASELINE], size) / time
            rows.append([name, size_label(size), time_label(time), choices_at(times, size), f"{gain:.2f}"])
    return Result(table(rows), timing_figures(case.sizes, timings))
