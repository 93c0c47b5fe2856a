"""The Markdown pages' relative links and anchors resolve, and the README leads to every page."""

import json
import re
from pathlib import Path

from harness import run_tests
from pages import BUILD, FENCE, MARKDOWN, SOURCE


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    """The file and the anchor of each link that stays in the source tree."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "code", prose(page))):
        if not re.match(r"\w+:", target):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_anchors_resolve():
    found = [(page, *link) for page in MARKDOWN for link in links(page)]
    broken = [
        f"{page.relative_to(SOURCE)}: {target}#{anchor}"
        for page, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert found and not broken, broken


def test_the_readme_lists_every_page():
    missing = set(SOURCE.glob("docs/*.md")) - {target for target, _ in links(SOURCE / "README.md")}
    assert not missing, missing


def test_the_pages_name_only_files_that_exist_or_are_built():
    targets = json.loads((BUILD / "meson-info/intro-targets.json").read_text())
    built = {Path(file).resolve() for target in targets for file in target["filename"]}
    pattern = r"`((?:docs|include|lib|tests|tools|transports)/[\w./-]*)[` ]"
    named = [(page.name, path) for page in MARKDOWN for path in re.findall(pattern, prose(page))]
    missing = [
        (page, path) for page, path in named if not (SOURCE / path).exists() and BUILD / path not in built
    ]
    assert named and not missing, missing


run_tests(globals())
