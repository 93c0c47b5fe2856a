"""Checks that includes point one way, as docs/architecture.md draws them."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
TRANSPORT_INTERFACE = "include/xylem"

# What each folder may include, beside itself and xylem.h.
BASE = {"lib/util", "lib/reduce"}
ALLOWED = {
    "include": set(),
    TRANSPORT_INTERFACE: set(),
    "transports/common": {TRANSPORT_INTERFACE},
    "transports/shm": {TRANSPORT_INTERFACE, "transports/common"},
    "transports/verbs": {TRANSPORT_INTERFACE, "transports/common"},
    "transports/libfabric": {TRANSPORT_INTERFACE, "transports/common"},
    "lib/util": set(),
    "lib/reduce": {"lib/util"},
    "lib/algorithms": {"lib/util"},
    "lib/tuning": BASE | {"lib/algorithms"},
    "lib/memory": {"lib/util", TRANSPORT_INTERFACE},
    "lib/channel": BASE | {"lib/memory"},
    "lib/control": BASE | {"lib/memory", "lib/channel"},
    "lib/engine": BASE | {"lib/memory", "lib/channel", "lib/control", "lib/algorithms", "lib/tuning"},
    "lib/gpu": {"lib/util", "lib/memory", "lib/tuning", "lib/engine"},
    "lib/api": BASE | {"lib/gpu", "lib/memory", "lib/control", "lib/algorithms", "lib/tuning", "lib/engine"},
    "lib/adapters/nccl": {"lib/util", "lib/memory", "lib/channel", "lib/control"},
    "lib/adapters/torch/src": set(),
}


def folder_of(source, header):
    """None for a system header."""
    for base in (source.parent, ROOT / "lib", ROOT / "include"):
        path = Path(os.path.normpath(base / header))
        if path.is_file():
            return path.parent.relative_to(ROOT).as_posix()
    return None


def wrong_includes(source, text):
    own = source.parent.relative_to(ROOT).as_posix()
    allowed = ALLOWED[own] | {own, "include", None}
    return [header for header in INCLUDE.findall(text) if folder_of(source, header) not in allowed]


def is_acyclic():
    left = dict(ALLOWED)
    while lowest := [folder for folder, used in left.items() if not used & left.keys()]:
        for folder in lowest:
            del left[folder]
    return not left


def main():
    sources = [path for top in ("include", "lib", "transports") for path in (ROOT / top).rglob("*.[ch]*")]
    sources = [path for path in sources if path.suffix in (".c", ".h", ".cpp", ".hpp")]
    faults = [(path, header) for path in sources for header in wrong_includes(path, path.read_text())]
    for path, header in faults:
        print(f"# {path.relative_to(ROOT)} may not include {header}")
    upward = '#include "engine/engine.h"\n#include "../api/comm.h"\n#include <stdio.h>'
    results = {
        "each folder includes only those below it": sources and not faults,
        "the layers have no cycle": is_acyclic(),
        "an upward include would be noticed": len(wrong_includes(ROOT / "lib/channel/new.c", upward)) == 2,
    }
    print(f"1..{len(results)}")
    for number, (name, holds) in enumerate(results.items(), start=1):
        print(f"{'ok' if holds else 'not ok'} {number} - {name}")


main()
