"""Draws the figures that bench-fleet leaves, as SVG."""

import math
from dataclasses import dataclass
from typing import Any

from plots import text
from results import show

Figures = dict[str, Any]
Points = list[tuple[float, float]]

WIDTH, HEIGHT, COLUMNS = 310, 220, 3
LEFT, RIGHT, TOP, BOTTOM = 48, WIDTH - 24, 48, HEIGHT - 42
COLOURS = ["#2266aa", "#d97706", "#15803d"]
SAMPLE_S = 2  # of a timeline, as in fleet/trial.c

# A title, the figure's name, and its target.
GROWTH = [
    ("submit to start, median, ms", "submit_to_start_ms_p50", 50),
    ("submit to start, p99, ms", "submit_to_start_ms_p99", 1000),
    ("a record on every disk, p99, ms", "on_every_disk_ms_p99", 2000),
    ("sent and received by a node, KB/s", "traffic_kb_s", 20),
    ("the busiest node, times the mean", "busiest_to_mean", 10),
    ("refused claims for each start", "refused_per_start", 0.5),
    ("starts on a best machine, %", "on_best_percent", 99),
    ("power cut to the last rerun, s", "cut_to_rerun_s_max", 90),
    ("anti-entropy at a node, KB/s", "anti_entropy_kb_s", 0),
]
SPREADS = [
    ("submit to start, ms", "submit_to_start_ms_curve"),
    ("a record on every disk, ms", "on_every_disk_ms_curve"),
    ("power cut to a task's rerun, s", "cut_to_rerun_s_curve"),
]


@dataclass
class Axis:
    ticks: list[float]
    is_log: bool = False

    def fraction(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return math.log(value / low, high / low) if self.is_log else (value - low) / (high - low)


def axis_up_to(most: float) -> Axis:
    most = most or 1
    unit = 10.0 ** math.floor(math.log10(most / 5))
    step = next(unit * size for size in (1, 2, 5, 10) if 5 * unit * size >= most)
    return Axis([step * i for i in range(math.ceil(most / step) + 1)])


def panel(title: str, x_title: str, lines: dict[str, Points], target: float = 0,
          marked: bool = False) -> str:
    """A marked panel has one line of a few labelled points, on a logarithmic x axis."""
    points = [point for line in lines.values() for point in line]
    if not points:
        return ""
    xs = sorted({x for x, _ in points})
    across = Axis(xs if xs[1:] else [xs[0], 10 * xs[0]], True) if marked else axis_up_to(xs[-1])
    up = axis_up_to(max(target, *(y for _, y in points)))

    def x_of(value: float) -> int:
        margin = 22 * marked
        return round(LEFT + margin + (RIGHT - LEFT - 2 * margin) * across.fraction(value))

    def y_of(value: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * up.fraction(value))

    parts = [text(WIDTH / 2, 18, title, 'font-weight="bold"'),
             text((LEFT + RIGHT) / 2, BOTTOM + 32, x_title, 'fill="#555"')]
    parts += [text(x_of(tick), BOTTOM + 16, show(tick), 'fill="#555"') for tick in across.ticks]
    for tick in up.ticks:
        parts += [f'<path d="M{LEFT} {y_of(tick)}H{RIGHT}" stroke="#ddd"/>',
                  text(LEFT - 5, y_of(tick) + 4, show(tick), 'fill="#555" text-anchor="end"')]
    if target:
        parts.append(f'<path d="M{LEFT} {y_of(target)}H{RIGHT}" stroke="#b33" '
                     'stroke-dasharray="4"/>')
    for index, (name, line) in enumerate(lines.items()):
        path = " ".join(f"{x_of(x)},{y_of(y)}" for x, y in line)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{COLOURS[index]}" '
                     'stroke-width="2"/>')
        if not marked:
            parts.append(text(WIDTH * (index + 1) / (len(lines) + 1) + 12, 36, name,
                              f'fill="{COLOURS[index]}" font-size="11"'))
    for x, y in points if marked else []:
        parts += [f'<circle cx="{x_of(x)}" cy="{y_of(y)}" r="3" fill="{COLOURS[0]}"/>',
                  text(x_of(x), y_of(y) - 8, show(y))]
    return "\n".join(parts)


def sheet(panels: list[str]) -> str:
    height = math.ceil(len(panels) / COLUMNS) * HEIGHT + 20
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMNS * WIDTH}" '
             f'height="{height}" font-family="sans-serif" font-size="12" text-anchor="middle">',
             '<rect width="100%" height="100%" fill="white"/>',
             text(COLUMNS * WIDTH / 2, height - 8, "Simulated. A dashed line is a target.",
                  'fill="#555" font-style="italic"')]
    for index, each in enumerate(panels):
        x, y = index % COLUMNS * WIDTH, index // COLUMNS * HEIGHT
        parts += [f'<g transform="translate({x} {y})">', each, "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def against(runs: list[Figures], x: str, y: str) -> dict[str, Points]:
    return {"": sorted((run[x], run[y]) for run in runs if y in run)}


def label(run: Figures) -> str:
    return f"{show(run['nodes'])} nodes"


def percentiles(curve: list[float]) -> Points:
    """Without the worst, which would flatten the rest."""
    return [(100 * index / (len(curve) - 1), value) for index, value in enumerate(curve[:-1])]


def timelines(runs: list[Figures], name: str) -> dict[str, Points]:
    return {label(run): [(SAMPLE_S * (index + 0.5), value) for index, value in enumerate(run[name])]
            for run in runs if name in run}


def draw(runs: dict[str, Figures]) -> dict[str, str]:
    """The text of each file, by its name."""
    farms = [run for name, run in runs.items() if name.startswith("farm-")]
    rates = [run for name, run in runs.items() if name == "farm-1000" or name.startswith("rate-")]
    return {
        "growth.svg": sheet([panel(title, "nodes", against(farms, "nodes", name), target, True)
                             for title, name, target in GROWTH]),
        "percentiles.svg": sheet([
            panel(title, "percentile",
                  {label(run): percentiles(run[name]) for run in farms if name in run})
            for title, name in SPREADS]),
        "traffic.svg": sheet([
            panel("KB/s at each of 1,000 nodes", "jobs a second",
                  against(rates, "rate", "traffic_kb_s"), marked=True),
            panel("KB/s at a node, as a tenth lose power", "seconds since",
                  timelines(farms, "cut_kb_s_timeline")),
            panel("KB/s at a node, as 1,000 join", "seconds",
                  timelines(list(runs.values()), "joins_kb_s_timeline"))]),
    }
