"""Checks that calls go one way within the channel and the engine, from the symbols of the library's objects.

The argument is the library's archive. The order is the one that docs/architecture.md lists."""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("channel", "engine")
SYMBOL = re.compile(r"lib_(\w+)\.c\.o: *[0-9a-f]* (\w) (\S+)$", re.MULTILINE)


def read_calls(archive):
    """For each object, named as in `channel_inbox`, the other objects whose symbols it uses."""
    listing = subprocess.run(
        ["nm", "--print-file-name", "--extern-only", archive], check=True, capture_output=True, text=True
    ).stdout
    symbols = SYMBOL.findall(listing)
    home = {name: file for file, kind, name in symbols if kind != "U"}
    calls = defaultdict(set)
    for file, kind, name in symbols:
        calls[file].update([home[name]] if kind == "U" and name in home else [])
    return calls


def documented_order(folder):
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.split(f"| `lib/{folder}` file |")[1].split("\n\n")[0]
    return [f"{folder}_{name}" for name in re.findall(r"^\| `(\w+)\.c` \|", table, re.MULTILINE)]


def upward_calls(calls, order):
    """With none, there is no circle either."""
    return [
        (file, above) for index, file in enumerate(order) for above in order[:index] if above in calls[file]
    ]


def main():
    calls = read_calls(sys.argv[1])
    results = {}
    for folder in FOLDERS:
        order = documented_order(folder)
        sources = {f"{folder}_{path.stem}" for path in (ROOT / "lib" / folder).glob("*.c")}
        faults = upward_calls(calls, order)
        for caller, called in faults:
            print(f"# {caller} calls {called}, which stands above it")
        results[f"the manual lists every file of the {folder}"] = sorted(order) == sorted(sources)
        results[f"calls in the {folder} only go down that list"] = sources <= calls.keys() and not faults
        results[f"an upward call in the {folder} would be noticed"] = bool(upward_calls(calls, order[::-1]))
    print(f"1..{len(results)}")
    for number, (name, holds) in enumerate(results.items(), start=1):
        print(f"{'ok' if holds else 'not ok'} {number} - {name}")


main()
