"""Draws a run's medians as SVG: Shoal beside its peers, and where a task's CPU time goes."""

from html import escape
from typing import NamedTuple

from results import Results, rows_with_cpu, show
from rows import CPU_PARTS, FLOOR, NAMES, ROWS, SHOAL, Line

PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, PITCH, HEADING = 480, 220, 190, 22, 34
OWN, OTHER, TARGET = "#26a", "#aaa", "#b33"
PART_COLOURS = dict(zip(CPU_PARTS, (OTHER, "#7bd", OWN, "#d93")))
BATCHES = {"array-1": "one agent", "jobs-1": "one agent, separate jobs", "array-4": "four agents",
           "jobs-4": "four agents, separate jobs", "slow-sync": "four agents, slow syncs",
           "slow-prefer": "the same, not ahead", "slow-jobs": "slow syncs, separate jobs"}
CHANGES = {"join": "a join", "kill": "a kill", "freeze": "a silent crash"}


class Bar(NamedTuple):
    label: str
    value: float
    colour: str
    target: float | None = None


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="14" fill="{colour}"/>'


def tick(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 3:.0f}v20" stroke="{TARGET}" stroke-width="2"/>'


def svg(width: int, height: int, parts: list[str]) -> str:
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
                      'font-family="sans-serif" font-size="12">',
                      '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def bars_of(results: Results, line: Line, whose: list[str], suffix: str = "") -> list[Bar]:
    bars = []
    for one in whose:
        value = results.value(line, one)
        if value is not None:
            bars.append(Bar(NAMES[one] + suffix, value, OWN if one == SHOAL else OTHER,
                            results.bound(line) if one == SHOAL else None))
    return bars


def panels(results: Results) -> dict[str, list[Bar]]:
    lines = {line.figure: line for row in ROWS.values() for line in reversed(row.lines)}
    everyone = list(NAMES)
    rates = [bar for row, label in BATCHES.items()
             for bar in bars_of(results, lines[row], [SHOAL], f", {label}")]
    changes = [bar for figure, label in CHANGES.items()
               for bar in bars_of(results, lines[figure], everyone, f", {label}")]
    found = {
        "tasks a second": rates + bars_of(results, lines["array-1"], everyone[1:]),
        f"seconds until all of {results.sizes['members']} agents see a change": changes,
        "submit to start, ms": bars_of(results, lines["latency"], everyone),
        "submit commands a second":
            bars_of(results, lines["submit"], [one for one in everyone if one != FLOOR]),
        "idle memory, MiB": bars_of(results, lines["idle-memory"], everyone),
        "idle CPU, % of a core": bars_of(results, lines["idle-cpu"], everyone),
    }
    return {title: bars for title, bars in found.items() if bars}


def panel(left: int, top: int, title: str, bars: list[Bar]) -> list[str]:
    scale = BAR_WIDTH / (max(max(bar.value, bar.target or 0) for bar in bars) or 1)
    parts = [text(left + 10, top + 20, title, 'font-weight="bold"')]
    for index, bar in enumerate(bars):
        x, y = left + LABEL_WIDTH + 15, top + HEADING + index * PITCH
        parts += [text(x - 8, y + 11, bar.label, 'text-anchor="end"'),
                  box(x, y, max(1, bar.value * scale), bar.colour),
                  text(x + max(bar.value, bar.target or 0) * scale + 6, y + 11, show(bar.value))]
        if bar.target:
            parts.append(tick(x + bar.target * scale, y))
    return parts


def beside_peers(results: Results) -> str:
    """Two panels abreast, each on a linear axis from zero."""
    found, parts, top = list(panels(results).items()), [], 0
    for first in range(0, len(found), 2):
        pair = found[first:first + 2]
        for column, (title, bars) in enumerate(pair):
            parts += panel(column * PANEL_WIDTH, top, title, bars)
        top += HEADING + PITCH * max(len(bars) for _, bars in pair) + 6
    parts += [tick(12, top + 8), text(20, top + 19, "Shoal's target", f'fill="{TARGET}"')]
    return svg(2 * PANEL_WIDTH + 20, top + 36, parts)


def cpu_for_a_task(results: Results) -> str:
    rows = rows_with_cpu(results)
    stacks = {NAMES[FLOOR]: {"tasks": results.median(f"{row}.cpu", FLOOR) or 0} for row in rows[:1]}
    for row in rows:
        stacks[BATCHES[row]] = {part: results.median(f"{row}.cpu", part) or 0 for part in CPU_PARTS}
    scale = 3 * BAR_WIDTH / max([1, *(sum(stack.values()) for stack in stacks.values())])
    parts, y = [text(10, 20, "CPU time for a task, µs", 'font-weight="bold"')], HEADING
    for label, stack in stacks.items():
        x: float = LABEL_WIDTH
        parts.append(text(x - 8, y + 11, label, 'text-anchor="end"'))
        for part, cpu_us in stack.items():
            parts.append(box(x, y, cpu_us * scale, PART_COLOURS[part]))
            x += cpu_us * scale
        parts.append(text(x + 6, y + 11, show(sum(stack.values()))))
        y += PITCH
    for index, (part, colour) in enumerate(PART_COLOURS.items()):
        x = LABEL_WIDTH + 100 * index
        parts += [box(x, y + 8, 14, colour), text(x + 20, y + 19, part)]
    return svg(2 * PANEL_WIDTH + 20, y + 36, parts)
