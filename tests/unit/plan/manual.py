#!/usr/bin/env python3
"""Checks that docs/algorithms.md shows what xylem-plan prints, in TAP. With --update, rewrites it so."""

import difflib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parents[3] / "docs" / "algorithms.md"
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


def main() -> int:
    written = PAGE.read_text(encoding="utf-8")
    current, transcripts = TRANSCRIPT.subn(transcript, written)
    current, tables = TABLE.subn(table, current)
    if not transcripts or not tables:
        sys.exit(f"{PAGE} has lost its transcripts or its table")
    if "--update" in sys.argv:
        PAGE.write_text(current, encoding="utf-8")
        return 0
    print(f"1..1\n{'ok' if current == written else 'not ok'} 1 - the manual shows what xylem-plan prints")
    if current == written:
        return 0
    for line in difflib.unified_diff(written.splitlines(), current.splitlines(), lineterm="", n=0):
        print("#", line)
    print("# to bring it up to date: ninja -C build update-algorithms-page")
    return 1


if __name__ == "__main__":
    sys.exit(main())
