#!/usr/bin/env python3
"""Draws time and bandwidth against size as SVG, one file for each case, memory and rank count."""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

from rows import read_times, size_text

# These stay apart for colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
WIDTH, HEIGHT = 900, 380
PANEL_WIDTH, PANEL_TOP, PANEL_BOTTOM = 350, 60, 300
SIZE_TICKS = [4 << shift for shift in range(0, 40, 4)]

Curves = dict[str, dict[int, float]]  # for each library, a value at each size


class Axis(NamedTuple):
    """A logarithmic scale from values to pixels."""

    low: float
    high: float
    start: float
    end: float

    def place(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.start + share * (self.end - self.start), 1)


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str, width: float) -> str:
    path = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def panel(left: int, title: str, curves: Curves, colours: dict[str, str]) -> Iterator[str]:
    sizes = [size for curve in curves.values() for size in curve]
    values = [value for curve in curves.values() for value in curve.values()]
    decades = range(math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 2)
    across = Axis(min(sizes), max(sizes), left, left + PANEL_WIDTH)
    up = Axis(10.0 ** decades[0], 10.0 ** decades[-1], PANEL_BOTTOM, PANEL_TOP)
    yield text(left + PANEL_WIDTH / 2, PANEL_TOP - 10, title)
    for decade in decades:
        y = up.place(10.0**decade)
        yield line([(across.start, y), (across.end, y)], "#ddd", 1)
        yield text(left - 6, y + 4, f"{10.0**decade:,.{max(-decade, 0)}f}", "end")
    for size in (tick for tick in SIZE_TICKS if across.low <= tick <= across.high):
        x = across.place(size)
        yield line([(x, up.start), (x, up.end)], "#ddd", 1)
        yield text(x, PANEL_BOTTOM + 18, size_text(size))
    for name, curve in reversed(curves.items()):
        points = [(across.place(size), up.place(value)) for size, value in sorted(curve.items())]
        yield line(points, colours[name], 2)


def draw(title: str, times: Curves, colours: dict[str, str]) -> Iterator[str]:
    rates = {
        name: {size: size / time / 1000 for size, time in curve.items()}
        for name, curve in times.items()
    }
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="12">'
    )
    yield f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>'
    yield f'<g font-size="15" font-weight="bold">{text(WIDTH / 2, 24, title)}</g>'
    yield from panel(75, "Time, µs (lower is better)", times, colours)
    yield from panel(515, "Size over time, GB/s (higher is better)", rates, colours)
    for index, name in enumerate(times):
        x = 75 + 135 * index
        yield line([(x, HEIGHT - 30), (x + 24, HEIGHT - 30)], colours[name], 3)
        yield text(x + 30, HEIGHT - 26, name, "start")
    yield "</svg>"


def plot_all(files: list[Path], folder: Path) -> None:
    """A case that was timed at only one size has no plot."""
    colours = {path.stem: COLOURS[index % len(COLOURS)] for index, path in enumerate(files)}
    plots: dict[tuple[str, str, int], Curves] = defaultdict(lambda: defaultdict(dict))
    for path in files:
        for row, time in read_times(path).items():
            if 0 < time < math.inf:
                plots[row.memory, row.case, row.ranks][path.stem][row.size] = time
    folder.mkdir(parents=True, exist_ok=True)
    for (memory, case, ranks), times in plots.items():
        if any(len(curve) > 1 for curve in times.values()):
            elements = draw(f"{case}, {memory} memory, {ranks} ranks", times, colours)
            picture = folder / f"{memory}-{case}-{ranks}.svg"
            picture.write_text("\n".join(elements) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="rows of one library, named after it")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the plots")
    options = parser.parse_args()
    plot_all(options.files, options.output)


if __name__ == "__main__":
    main()
