"""Holds the man pages to the header, to each command's --help, and to what is installed."""

import json
import os
import re
import shutil
from pathlib import Path

from harness import SkipError, run, run_tests
from pages import BUILD, COMMANDS, HEADER, MAN, SOURCE, plain, prototypes, section

FLAG = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")


def installed_pages():
    """Each installed page's file name, and the page that `man` shows for it."""
    installed = json.loads((BUILD / "meson-info/intro-installed.json").read_text())
    pages = {}
    for source, target in installed.items():
        if re.search(r"/man\d/", target):
            link = re.fullmatch(r"\.so man\d/(.*)\n", Path(source).read_text())
            pages[Path(target).name] = SOURCE / "docs/man" / link[1] if link else Path(source).resolve()
    return pages


def test_every_function_has_an_installed_page_with_the_headers_prototype():
    declared, pages = prototypes(HEADER), installed_pages()
    assert set(declared) == set(re.findall(r"\b(xylem_\w+)\(", HEADER)) and declared
    for name, prototype in declared.items():
        page = pages.get(f"{name}.3")
        assert page, f"docs/man/meson.build installs no page for {name}"
        assert prototypes(section(page, "SYNOPSIS")).get(name) == prototype, f"{page}: {name} differs"
        assert name in re.findall(r"\w+", section(page, "NAME")), f"{page}: NAME lacks {name}"


def test_every_page_is_installed_and_names_only_what_exists():
    pages = installed_pages()
    assert set(MAN) == set(pages.values())
    known = set(re.findall(r"\w+", HEADER))
    for page in MAN:
        text = plain(page.read_text())
        assert set(prototypes(section(page, "SYNOPSIS"))) <= known, page
        for name, number in re.findall(r"(xylem[\w-]*)\((\d)\)", text):
            assert f"{name}.{number}" in pages, f"{page} refers to {name}({number})"
    assert {name.removesuffix(".3") for name in pages if name.endswith(".3")} <= known


def test_every_constant_and_member_is_described():
    words = set(re.findall(r"\w+", " ".join(plain(page.read_text()) for page in MAN)))
    constants = set(re.findall(r"\bXYLEM_\w+", HEADER)) - {"XYLEM_H"}
    assert constants and constants <= words, constants - words
    for structure, page in (
        ("xylem_stats", "xylem_comm_stats.3"),
        ("xylem_store", "xylem_config_set_store.3"),
    ):
        (body,) = re.findall(rf"struct \{{([^}}]*)\}} {structure};", HEADER)
        members = {"".join(found) for found in re.findall(r"(\w+);|\(\*(\w+)\)", body)}
        described = set(re.findall(r"\\fI(\w+)", (SOURCE / "docs/man" / page).read_text()))
        assert members <= described, f"{page} lacks {members - described}"


def test_the_overview_leads_to_every_page():
    overview = plain((SOURCE / "docs/man/xylem.7").read_text())
    for page in MAN:
        assert page.suffix == ".7" or f"{page.stem}({page.suffix[1:]})" in overview, page


def test_each_commands_page_has_an_entry_for_just_the_options_of_its_help():
    for name, program in COMMANDS.items():
        heads = re.findall(r"^ {2,6}(-.*?)(?:  |$)", run(program, "--help").stdout, re.MULTILINE)
        entries = re.findall(r"^\.TP\n(.*)", section(SOURCE / f"docs/man/{name}.1", "OPTIONS"), re.MULTILINE)
        in_help, on_page = (set(FLAG.findall(" ".join(lines))) for lines in (heads, entries))
        assert in_help and in_help == on_page, f"{name}: {in_help ^ on_page}"


def test_mandoc_finds_no_fault():
    if not shutil.which("mandoc"):
        assert "CI" not in os.environ, "mandoc is missing"
        raise SkipError("mandoc is missing")
    result = run("mandoc", "-T", "lint", *map(str, MAN))
    # That one says more about this machine's clock than about the page.
    faults = [line for line in result.stdout.splitlines() if "date in the future" not in line]
    assert not faults and not result.stderr, result


run_tests(globals())
