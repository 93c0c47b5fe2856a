"""Builds and installs xylem as users do, with the programs and build files that the manual gives them.

SOURCE_URL is a git URL of the sources, and SUITE_BUILD a build folder with the tests."""

import os
import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 900
QUICK = ("-Doptimization=0", "-Ddebug=false", "-Dwerror=true")
# Nothing of the caller's may lead to another xylem.
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not re.match(r"XYLEM_|SPMD_|NCCL_|PKG_CONFIG_PATH$|LD_LIBRARY_PATH$|DESTDIR$", name)
}


def attempt(*command, folder=None, **variables):
    """Gives the exit status, and both streams as `stdout`."""
    return subprocess.run(
        command,
        cwd=folder,
        env={**CLEAN, **{name: str(value) for name, value in variables.items()}},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}"
    return result.stdout


def block(page, language, holding=""):
    """The page's first block of code in that language that holds those words."""
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", (CHECKOUT / page).read_text(), re.M | re.S)
    matches = [text for text in blocks if holding in text]
    assert matches, f"{page} has no {language} block with '{holding}'"
    return matches[0]


def write_example(folder):
    (folder / "sum.c").write_text(block("README.md", "c", "int main"))


def assert_sums(output, ranks):
    """What the README's example prints."""
    assert sorted(re.findall(r"^rank \d+ has .*", output, re.M)) == [
        f"rank {rank} has {ranks}" for rank in range(ranks)
    ], output


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


class Prefix:
    def __init__(self, folder):
        self.folder = folder
        self.lib = folder / "lib"
        # The three that the manual has a user without root set.
        self.variables = {
            "PATH": f"{folder / 'bin'}:{CLEAN['PATH']}",
            "PKG_CONFIG_PATH": self.lib / "pkgconfig",
            "LD_LIBRARY_PATH": self.lib,
        }

    def command(self, name):
        return self.folder / "bin" / name

    def run(self, *command, **options):
        return run(*command, **self.variables, **options)
