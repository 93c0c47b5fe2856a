"""Times xylem and its peers in turn through one timing loop, and reports how far ahead xylem is."""

import argparse
import signal
import sys
from dataclasses import replace
from pathlib import Path

from algorithms import against_algorithms
from cables import pauses
from cases import CASES, Case
from contenders import BenchError, Field, run_in_turn
from distance import on_a_long_link, on_simulated_adapters
from plugin import against_bare_socket
from probes import engine, in_flight, memory, one_core, startup
from pytorch import against_gloo, finetune
from recovery import against_restart
from report import Result, link_use_report, peer_result, timing_figures, variant_report
from rxe import on_soft_roce, on_two_links
from saved import SavedResults
from uneven import against_blind_ring


def against_peers(field: Field, case: Case, rounds: int) -> Result:
    timings = run_in_turn([(each, case) for each in (field.xylem(case), *field.peers(case))], rounds)
    peers = {name: times for name, times in timings.items() if name != "xylem"}
    result = peer_result(case.sizes, timings["xylem"], peers)
    return result.extended(link_use_report(case, timings)) if case.medium == "cluster" else result


def against_baseline(field: Field, case: Case, rounds: int, baseline: Path) -> Result:
    if case.method != "peers" or not (baseline / "libxylem.so.1").exists():
        raise BenchError(
            "--baseline needs a folder with libxylem.so.1, and a case that has rivals on this host"
        )
    before = field.xylem(case, "baseline", f"LD_LIBRARY_PATH={baseline}")
    timings = run_in_turn([(field.xylem(case), case), (before, case)], rounds)
    return peer_result(case.sizes, timings.pop("xylem"), timings)


def against_variants(field: Field, case: Case, rounds: int) -> Result:
    entries = [(field.xylem(case), case)]
    for variant in case.variants:
        entries.append(
            (field.xylem(case, variant.name, *variant.settings), replace(case, element=variant.element))
        )
    timings = run_in_turn(entries, rounds)
    figures = timing_figures(case.sizes, timings)
    return Result(variant_report(case.sizes, timings.pop("xylem"), timings), figures)


METHODS = {
    "peers": against_peers,
    "algorithms": against_algorithms,
    "variants": against_variants,
    "uneven": against_blind_ring,
    "rxe": on_soft_roce,
    "links": on_two_links,
    "cables": pauses,
    "plugin": against_bare_socket,
    "startup": startup,
    "memory": memory,
    "engine": engine,
    "torch": against_gloo,
    "finetune": finetune,
    "recovery": against_restart,
    "long-link": on_a_long_link,
    "simulated": on_simulated_adapters,
    "in-flight": in_flight,
    "one-core": one_core,
}


def call_timed(case: Case) -> str:
    if case.method in ("startup", "finetune", "recovery", "cables", "plugin"):
        return ""
    placing = "in place" if case.method in ("torch", "simulated") else "out of place"
    return f"{case.collective}, {case.element}, {placing}; "


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:20}{case.summary}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--rounds", type=int, help="runs of each contender (default: 5 for most cases)")
    parser.add_argument(
        "--save",
        type=Path,
        metavar="FOLDER",
        help="add the results to results.json there, and plot ahead.svg",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="FOLDER",
        help="time the xylem that was built there, in the rivals' place",
    )
    parser.add_argument("--started-in", type=Path, default=Path(), help=argparse.SUPPRESS)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    for name in options.cases:
        if name not in CASES:
            parser.error(f"there is no case '{name}'; the cases are {', '.join(CASES)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.baseline and options.save:
        parser.error("--baseline gives no results to save")
    return options


def main() -> int:
    options = parse_arguments()
    try:
        saved = SavedResults(options.started_in / options.save) if options.save else None
        field = Field(options.build.resolve(), options.cache.resolve())
        for name in options.cases or CASES:
            case = CASES[name]
            rounds = options.rounds or case.rounds
            print(f"\n## {name}: {case.summary}\n")
            print(f"{call_timed(case)}rounds: {rounds}\n", flush=True)
            if options.baseline:
                result = against_baseline(
                    field, case, rounds, (options.started_in / options.baseline).resolve()
                )
            else:
                result = METHODS[case.method](field, case, rounds)
            print(result.text, flush=True)
            if saved:
                saved.add(name, {"summary": case.summary, **result.figures})
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
