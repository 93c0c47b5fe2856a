"""Times xylem and its peers in turn through one timing loop, and reports how far ahead xylem is."""

import argparse
import signal
import sys
from dataclasses import replace
from pathlib import Path

from algorithms import against_algorithms
from cases import CASES, Case
from contenders import BenchError, Field, run_in_turn
from report import link_use_report, report, variant_report


def against_peers(field: Field, case: Case, rounds: int) -> str:
    timings = run_in_turn([(each, case) for each in (field.xylem(case), *field.peers(case))], rounds)
    link_use = f"\n\n{link_use_report(case, timings)}" if case.medium == "cluster" else ""
    return report(case.sizes, timings.pop("xylem"), timings) + link_use


def against_variants(field: Field, case: Case, rounds: int) -> str:
    entries = [(field.xylem(case), case)]
    for variant in case.variants:
        entries.append(
            (field.xylem(case, variant.name, *variant.settings), replace(case, element=variant.element))
        )
    timings = run_in_turn(entries, rounds)
    return variant_report(case.sizes, timings.pop("xylem"), timings)


COMPARISONS = {"peers": against_peers, "algorithms": against_algorithms, "variants": against_variants}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:20}{case.summary}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--rounds", type=int, help="runs of each contender (default 5; fewer on the cluster)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    for name in options.cases:
        if name not in CASES:
            parser.error(f"there is no case '{name}'; the cases are {', '.join(CASES)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> int:
    options = parse_arguments()
    try:
        field = Field(options.build.resolve(), options.cache.resolve())
        for name in options.cases or CASES:
            case = CASES[name]
            rounds = options.rounds or case.rounds
            print(f"\n## {name}: {case.summary}\n")
            print(f"{case.collective}, {case.element}, out of place; rounds: {rounds}\n", flush=True)
            print(COMPARISONS[case.against](field, case, rounds), flush=True)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
