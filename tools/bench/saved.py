"""Keeps results in a folder, as JSON and as a plot."""

import json
from pathlib import Path
from typing import Any

from cases import PLOTTED
from contenders import BenchError
from plot import draw


class SavedResults:
    """A case replaces its own earlier result and keeps the others, so cases can be taken one at a time."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.file = folder / "results.json"
        self.plot = folder / "ahead.svg"
        try:
            self.cases: dict[str, Any] = dict(json.loads(self.file.read_text())) if self.file.exists() else {}
        except (ValueError, TypeError) as error:
            raise BenchError(f"{self.file} holds no results ({error}); remove it or save elsewhere") from None

    def add(self, name: str, figures: dict[str, object]) -> None:
        self.cases[name] = figures
        self.file.write_text(json.dumps(self.cases, indent=1) + "\n")
        shown = {name: self.cases[name] for name in PLOTTED if name in self.cases}
        curves = {name: list(zip(case["sizes"], case["ratios"], strict=True)) for name, case in shown.items()}
        if curves:
            self.plot.write_text(draw(curves))
