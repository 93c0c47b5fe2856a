#!/usr/bin/env python3
"""Checks that the manual shows what xylem-plan prints, in TAP. With --update, rewrites it so."""

import difflib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[3] / "docs"
TABLES_ON_PAGE = {"algorithms.md": 1, "topology.md": 0}
TRANSCRIPT = re.compile(r"^\$ xylem-plan (.*)\n(?:(?!```).*\n)*", re.MULTILINE)
TABLE = re.compile(r"`xylem-plan (--ranks N [^`]*)`:\n\n(?:\|.*\n)+")


def plan(arguments: str) -> str:
    return subprocess.check_output([sys.argv[1], *shlex.split(arguments)], encoding="utf-8", timeout=60)


def transcript(match: re.Match[str]) -> str:
    return f"$ xylem-plan {match[1]}\n{plan(match[1])}"


def table(match: re.Match[str]) -> str:
    lines = [
        "| ranks | algorithm | steps | busiest rank sends | predicted time | ring overtakes tree at |",
        "| ---: | --- | ---: | ---: | ---: | ---: |",
    ]
    for ranks in (8, 64, 128):
        answer = json.loads(plan(match[1].replace("N", str(ranks), 1) + " --json"))
        rows = {row["name"]: row for row in answer["algorithms"]}
        for name in ("naive", "ring", "tree"):
            row = rows[name]
            crossover = f"{answer['ring_overtakes_tree_bytes'] / 2**10:,.0f} KiB" if name == "ring" else ""
            sent, time = row["busiest_rank_bytes"] / 2**20, row["seconds"] * 1e3
            lines.append(
                f"| {ranks} | {name} | {row['steps']} | {sent:.4g} MiB | {time:.3g} ms | {crossover} |"
            )
    return f"`xylem-plan {match[1]}`:\n\n" + "\n".join(lines) + "\n"


def check(number: int, name: str) -> bool:
    page = DOCS / name
    written = page.read_text(encoding="utf-8")
    current, transcripts = TRANSCRIPT.subn(transcript, written)
    current, tables = TABLE.subn(table, current)
    if not transcripts or tables != TABLES_ON_PAGE[name]:
        sys.exit(f"{page} has lost its transcripts or its table")
    if "--update" in sys.argv:
        page.write_text(current, encoding="utf-8")
        return True
    print(f"{'ok' if current == written else 'not ok'} {number} - {name} shows what xylem-plan prints")
    if current == written:
        return True
    for line in difflib.unified_diff(written.splitlines(), current.splitlines(), lineterm="", n=0):
        print("#", line)
    print("# to bring it up to date: ninja -C build update-algorithms-page")
    return False


def main() -> int:
    if "--update" not in sys.argv:
        print(f"1..{len(TABLES_ON_PAGE)}")
    results = [check(number, name) for number, name in enumerate(TABLES_ON_PAGE, 1)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
