"""Times xylem and its peers in turn through one timing loop, and reports how far ahead xylem is."""

import argparse
import re
import signal
import sys
from pathlib import Path

from cases import CASES, Case
from contenders import BenchError, Contender, Field, run
from report import Rounds, report

SECONDS_A_SIZE = 0.05
TIME_LINE = re.compile(r"^time (\d+) ([\d.]+)$", re.MULTILINE)


def run_once(contender: Contender, case: Case) -> dict[int, float]:
    arguments = [case.collective, case.element, case.memory, str(SECONDS_A_SIZE), *map(str, case.sizes)]
    output = run([*contender.command, *arguments])
    times = {int(size): float(time) for size, time in TIME_LINE.findall(output)}
    if tuple(times) != case.sizes:
        raise BenchError(f"{contender.name} did not time every size:\n{output}")
    return times


def run_case(field: Field, case: Case, rounds: int) -> str:
    """Each round starts with another library, so that a drift in the machine's speed favours none."""
    contenders = [field.xylem(case), *field.peers(case)]
    times: list[Rounds] = [[] for _ in contenders]
    for first in range(rounds):
        for turn in range(len(contenders)):
            index = (first + turn) % len(contenders)
            times[index].append(run_once(contenders[index], case))
    peers = {peer.name: taken for peer, taken in zip(contenders[1:], times[1:], strict=True)}
    return report(case.sizes, times[0], peers)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:12}{case.summary}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each library (default 5)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    for name in options.cases:
        if name not in CASES:
            parser.error(f"there is no case '{name}'; the cases are {', '.join(CASES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> int:
    options = parse_arguments()
    try:
        field = Field(options.build.resolve(), options.cache.resolve())
        for name in options.cases or CASES:
            case = CASES[name]
            print(f"\n## {name}: {case.summary}\n")
            print(f"{case.collective}, {case.element}, out of place; rounds: {options.rounds}\n", flush=True)
            print(run_case(field, case, options.rounds), flush=True)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
