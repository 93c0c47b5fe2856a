"""A new Python environment outside the checkout, with the wheel under test and this one's PyTorch."""

import json
import os
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

TIME_LIMIT = 300


def wheel_under_test() -> Path:
    """The file that pip installed xylem from. `tools/dev test torch` builds it from a git URL."""
    origin = json.loads(metadata.distribution("xylem").read_text("direct_url.json") or "{}")
    path = Path(url2pathname(urlparse(origin.get("url", "")).path))
    if path.suffix != ".whl":
        pytest.skip("xylem was not installed from a wheel here; run tools/dev test torch")
    return path


class Installation:
    def __init__(self, folder: Path) -> None:
        wheel = wheel_under_test()
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.python = folder / "bin/python"
        (self.packages,) = folder.glob("lib/python*/site-packages")
        self.package = self.packages / "xylem_torch"
        self.libraries = self.packages / ".xylem.mesonpy.libs"
        (self.packages / "pytorch.pth").write_text(str(metadata.distribution("torch").locate_file("")))
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "--quiet"]
        subprocess.run([*pip, "--no-index", "--ignore-installed", "--no-deps", wheel], check=True)

    def run(self, *arguments: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        """Runs its Python, with nothing inherited that could lead to another xylem or configure this one."""
        inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        return subprocess.run(
            [self.python, *arguments],
            cwd=self.folder,
            env=inherited | variables,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT,
        )
