"""The raw figures of one run, as they are saved, and the tables that follow from them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rows import CPU_PARTS, FLOOR, NAMES, ROWS, SHOAL, Line, Target


@dataclass
class Results:
    machine: str
    sizes: dict[str, int]
    rows: list[str]
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # figure, then whose
    versions: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # why, by peer
    failed: dict[str, str] = field(default_factory=dict)  # why, by row, or by peer for its script

    def add(self, figure: str, whose: str, value: float) -> None:
        self.samples.setdefault(figure, {}).setdefault(whose, []).append(round(value, 4))

    def median(self, figure: str, whose: str) -> float | None:
        values = self.samples.get(figure, {}).get(whose)
        return statistics.median(values) if values else None

    def value(self, line: Line, whose: str) -> float | None:
        is_peer = whose not in (SHOAL, FLOOR)
        return self.median(is_peer and line.peers_figure or line.figure, whose)

    def title(self, line: Line) -> str:
        return line.title.format(**self.sizes)

    def judged(self, line: Line) -> float | None:
        """What the target bounds: Shoal's figure, or its ratio to the reference's."""
        own = self.value(line, SHOAL)
        if own is None or not line.target or not line.target.reference:
            return own
        reference = self.value(line, line.target.reference)
        return own / reference if reference else None

    def bound(self, line: Line) -> float | None:
        """The target in the figure's own unit."""
        if not line.target:
            return None
        reference = self.value(line, line.target.reference) if line.target.reference else 1
        return line.target.bound * reference if reference else None

    def has_failed(self, row: str, whose: str) -> bool:
        return (whose if whose in ROWS[row].peers else row) in self.failed

    def verdict(self, row: str, line: Line) -> str:
        if self.has_failed(row, SHOAL):
            return "FAILED"
        if not line.target:
            return ""
        judged, bound = self.judged(line), line.target.bound
        if judged is None:
            return "not judged"
        return "met" if (judged >= bound if line.target.is_least else judged <= bound) else "MISSED"

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")


def load(path: Path) -> Results:
    return Results(**json.loads(path.read_text()))


def show(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def show_target(target: Target | None) -> str:
    if not target:
        return ""
    times = f" x {NAMES[target.reference]}" if target.reference else ""
    return f"{'>=' if target.is_least else '<='} {target.bound:g}{times}"


def markdown(table: list[list[str]]) -> str:
    """Aligned for a terminal, and without the columns that are empty."""
    columns = [column for column in zip(*table) if any(column[1:])]
    widths = [max(3, *map(len, column)) for column in columns]
    head, *body = zip(*columns)
    return "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |"
                     for cells in [head, ["-" * width for width in widths], *body])


def cell(results: Results, row: str, line: Line, whose: str) -> str:
    is_wanted = whose in ROWS[row].peers
    if whose not in (SHOAL, FLOOR) and not is_wanted:
        return ""
    absence = ("skipped" if whose in results.skipped else
               "failed" if results.has_failed(row, whose) else "")
    return show(results.value(line, whose)) or (absence if is_wanted else "")


def main_table(results: Results) -> str:
    table = [["row", "figure", "Shoal", "its range", *list(NAMES.values())[1:], "ratio", "target",
              "verdict"]]
    for row in results.rows:
        for line in ROWS[row].lines:
            shoal, *others = (cell(results, row, line, whose) for whose in NAMES)
            own = results.samples.get(line.figure, {}).get(SHOAL, [])
            spread = f"{show(min(own))} to {show(max(own))}" if len(own) > 1 else ""
            ratio = show(results.judged(line)) if line.target and line.target.reference else ""
            table.append([row, results.title(line), shoal, spread, *others, ratio,
                          show_target(line.target), results.verdict(row, line)])
    return markdown(table)


def rows_with_cpu(results: Results) -> list[str]:
    return [row for row in results.rows if results.median(f"{row}.cpu", "agents") is not None]


def cpu_table(results: Results) -> str:
    table = [["CPU for a task, µs", *CPU_PARTS, "in all", FLOOR, "agents' delayed syncs",
              "runners'"]]
    for row in rows_with_cpu(results):
        parts = [results.median(f"{row}.cpu", part) or 0 for part in CPU_PARTS]
        syncs = [results.median(f"{row}.syncs", part) for part in ("agents", "runners")]
        floor = results.median(f"{row}.cpu", FLOOR)
        table.append([row, *map(show, [*parts, sum(parts), floor, *syncs])])
    return markdown(table) if table[1:] else ""


def report(results: Results) -> str:
    notes = [f"{NAMES[peer]} was skipped: {why}" for peer, why in results.skipped.items()]
    notes += [f"{what} failed: {why}" for what, why in results.failed.items()]
    versions = ", ".join(f"{NAMES[whose]} {text}" for whose, text in results.versions.items())
    parts = [f"{results.machine}\n{versions}".strip(), main_table(results), cpu_table(results),
             "\n".join(notes)]
    return "\n\n".join(filter(None, parts))
