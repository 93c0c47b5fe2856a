"""Draws how far ahead xylem is at each size, as SVG with both axes logarithmic."""

from dataclasses import dataclass
from html import escape
from math import ceil, floor, log2

from cases import SIZES
from report import size_label

# The ratio at each size, in order of size.
Curve = list[tuple[int, float]]

WIDTH, HEIGHT = 720, 340
LEFT, RIGHT, TOP, BOTTOM = 56, 580, 40, 304
LEGEND_STEP = 20
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # apart for the colour-blind too


@dataclass(frozen=True)
class Axis:
    least: float
    most: float
    start: int
    end: int

    def place(self, value: float) -> float:
        share = log2(value / self.least) / log2(self.most / self.least)
        return round(self.start + share * (self.end - self.start), 1)


def label(x: float, y: float, text: str, anchor: str = "start", colour: str = "black") -> str:
    return f'<text x="{x}" y="{y}" dy="4" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'


def line(points: list[tuple[float, float]], colour: str, width: int = 1) -> str:
    path = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def grid(across: Axis, up: Axis) -> list[str]:
    parts = []
    for size in SIZES:
        x = across.place(size)
        parts += [line([(x, TOP), (x, BOTTOM)], "#ddd"), label(x, BOTTOM + 16, size_label(size), "middle")]
    for power in range(round(log2(up.least)), round(log2(up.most)) + 1):
        y = up.place(2**power)
        parts.append(line([(LEFT, y), (RIGHT, y)], "#ddd" if power else "black"))
        parts.append(label(LEFT - 8, y, f"{2**power:g}x", "end"))
    return parts


def draw(curves: dict[str, Curve]) -> str:
    powers = [log2(ratio) for curve in curves.values() for _, ratio in curve]
    across = Axis(SIZES[0], SIZES[-1], LEFT, RIGHT)
    up = Axis(2 ** min(floor(min(powers)), -1), 2 ** max(ceil(max(powers)), 1), BOTTOM, TOP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        label(LEFT, TOP / 2, "All-reduce: the fastest peer's time over xylem's. Above 1x, xylem is ahead."),
        *grid(across, up),
    ]
    for index, (name, curve) in enumerate(curves.items()):
        colour = COLOURS[index % len(COLOURS)]
        points = [(across.place(size), up.place(ratio)) for size, ratio in curve]
        parts.append(line(points, colour, 2))
        parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points]
        y = TOP + index * LEGEND_STEP
        parts += [line([(RIGHT + 20, y), (RIGHT + 40, y)], colour, 2), label(RIGHT + 46, y, name)]
    return "\n".join([*parts, "</svg>\n"])
