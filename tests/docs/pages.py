"""Finds and reads the manual's pages, the public header and the built commands."""

import re
from pathlib import Path

from harness import LAUNCHER

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(LAUNCHER).parents[2]
COMMANDS = {
    f"xylem-{name}": str(BUILD / f"tools/{name}/xylem-{name}")
    for name in ("info", "perf", "plan", "rig", "run")
}
MARKDOWN = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")])
MAN = sorted(SOURCE.glob("docs/man/*.[1-8]"))
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
HEADER = re.sub(r"/\*.*?\*/", "", (SOURCE / "include/xylem.h").read_text(), flags=re.DOTALL)


def prototypes(code):
    """Each function's name, and its declaration as a list of tokens."""
    found = re.finditer(r"^\w[\w ]*[ *](xylem_\w+)\([^;]*\);", code, re.MULTILINE)
    return {match[1]: re.findall(r"\w+|\S", match[0]) for match in found}


def plain(roff):
    """The words of a piece of roff, without its fonts and escapes."""
    roff = re.sub(r"^\.BI? (.*)", lambda line: re.sub(r'" ?| "', " ", line[1]).strip(), roff, flags=re.M)
    escapes = {"-": "-", "e": "\\", "(aq": "'"}
    return re.sub(r"\\(f[BIRP]|-|e|\(aq)", lambda escape: escapes.get(escape[1], ""), roff)


def section(page, name):
    found = re.search(rf"^\.SH {name}\n(.*?)(?=^\.SH |\Z)", page.read_text(), re.MULTILINE | re.DOTALL)
    return plain(found[1]) if found else ""
