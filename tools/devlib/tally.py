"""Counts the test cases in the logs of Meson and pytest, and prints `N passed, N failed[, N skipped]`."""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

TAP_RESULT = re.compile(r"^(ok|not ok)\b(.*)$", re.MULTILINE)
TAP_SKIP = re.compile(r"#\s*skip", re.IGNORECASE)
OUTCOMES = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}
QUOTED_LINES = 25


def report_failure(log: Path, name: str, output: str) -> None:
    """A long run's output is read from its end, so the cause stands there beside the name."""
    print(f"FAILED in {log.stem}: {name}")
    telling = [line for line in output.splitlines() if not line.startswith("ok ")]
    for line in telling[-QUOTED_LINES:]:
        print("   ", line)


def count_program(result: str, output: str) -> Counter[str]:
    """Each TAP line is a case. So is a program with none, and a failure that no line accounts for."""
    counts: Counter[str] = Counter()
    for verdict, description in TAP_RESULT.findall(output):
        if verdict == "not ok":
            counts["failed"] += 1
        else:
            counts["skipped" if TAP_SKIP.search(description) else "passed"] += 1
    outcome = OUTCOMES.get(result, "failed")
    if not counts or (outcome == "failed" and not counts["failed"]):
        counts[outcome] += 1
    return counts


def count_meson(log: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for program in map(json.loads, log.read_bytes().splitlines()):
        cases = count_program(program["result"], program.get("stdout") or "")
        if cases["failed"]:
            output = "\n".join(program.get(stream) or "" for stream in ("stdout", "stderr"))
            report_failure(log, f"{program['name']} ({program['result']})", output)
        counts += cases
    return counts


def count_pytest(log: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(log).iter("testcase"):
        marks = {child.tag for child in case}
        if marks & {"failure", "error"}:
            report_failure(log, f"{case.get('classname')} {case.get('name')}", "".join(case.itertext()))
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in marks else "passed"] += 1
    return counts


def count_stage(log: Path) -> Counter[str]:
    count = count_pytest if log.suffix == ".xml" else count_meson
    counts = count(log) if log.exists() else None
    if not counts:
        report_failure(log, "no test ran", "")
        return Counter(failed=1)
    return counts


def main(logs: list[str]) -> int:
    total: Counter[str] = Counter()
    for log in logs:
        total += count_stage(Path(log))
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
