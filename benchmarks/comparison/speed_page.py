"""From saved runs to the manual's page: ratios, verdicts and tables, set into speed_template.md."""

import math
import statistics
import string
from collections.abc import Callable
from typing import NamedTuple

from comparison.speed_rows import LEAD, MAIN, PEERS, QUICK_CAP, ROWS
from contestants.stopwatch import WINDOW
from peers import HERE

MISSING = "not measured"
HEAD = (
    "| Row | Work | Runs | Tutelage | Beside | Its figure | Ratio | Target | Met |",
    "|---" * 9 + "|",
)


class Figure(NamedTuple):
    median: float
    is_bound: bool
    """Whether the median rests on a run that was stopped, so that the true one is higher."""
    text: str


class Rule(NamedTuple):
    """How a table takes its ratios, and judges and words them."""

    ratio: Callable = lambda ours, other: ours / other
    meets: Callable = lambda ratio, target: ratio >= target
    shown: str = "{:.2f}"
    target: str = "{:g}"
    unit: str = ""


RULES = {
    "rates": Rule(),
    "races": Rule(ratio=lambda ours, other: other / ours, unit=" s"),
    "shares": Rule(shown="{:.0%}", target="{:.0%}"),
    "starts": Rule(meets=lambda ratio, target: ratio < target, target="under {:g}", unit=" s"),
    "scaling": Rule(
        meets=lambda ratio, target: abs(ratio - 1) <= target, target="within {:.0%}", unit=" µs"
    ),
}


def number(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def summary(runs, unit, convert=float):
    """The median, and the range of several. None if there are no runs."""
    if not runs:
        return None

    def said(value, is_bound, unit=""):
        return "never" if math.isinf(value) else f"{'over ' * is_bound}{number(value)}{unit}"

    values, stopped = zip(
        *sorted((convert(run["value"]), run.get("stopped", False)) for run in runs), strict=True
    )
    median, is_bound = statistics.median(values), any(stopped[: len(runs) // 2 + 1])
    text = said(median, is_bound, unit)
    if len(runs) > 1 and not all(stopped):
        text += f" ({said(values[0], stopped[0])} to {said(values[-1], any(stopped))})"
    return Figure(median, is_bound, text)


def figures(row, runs):
    """Each entry's, in the units of the row's table."""

    def of(entry):
        unit, its_runs = RULES[row.table].unit, runs.get(entry.label)
        if row.table == "scaling":
            return summary(its_runs, unit, lambda rate: 1e6 / rate)
        if row.table == "shares" and entry in row.ours:
            return summary(its_runs, unit, lambda rate: rate * row.gigaflop)
        return summary(its_runs, unit)

    return {entry: of(entry) for entry in (*row.ours, *row.others)}


def comparisons(row, found):
    """For each other entry: its name, figure, ratio, target and verdict."""
    rule, ours = RULES[row.table], [found[entry].median for entry in row.ours if found[entry]]
    for entry, target in row.others.items():
        other, ratio, verdict = found[entry], "", MISSING
        if ours and other:
            value = rule.ratio(min(ours), other.median)
            is_bound = other.is_bound and value > 0  # It is 0 where we never arrive.
            ratio = "over " * is_bound + rule.shown.format(value)
            met = target is not None and rule.meets(value, target)
            verdict = "yes" if met else "unsettled" if is_bound else "**no**"
        judged = ("", "") if target is None else (rule.target.format(target), verdict)
        yield entry.label, other.text if other else MISSING, ratio, *judged


def lines(name, runs):
    """A row's lines of its table, one for each comparison."""
    row = ROWS[name]
    found = figures(row, runs)
    ours = "; ".join(
        f"{entry.label} " * (len(row.ours) > 1) + (found[entry].text if found[entry] else MISSING)
        for entry in row.ours
    )
    counts = sorted({len(each) for each in runs.values() if each}) or [0]
    first = f"`{name}`", row.title, " or ".join(map(str, counts)), ours
    for place, cells in enumerate(comparisons(row, found)):
        yield f"| {' | '.join((*(('',) * len(first) if place else first), *cells))} |"


def tally(saved):
    verdicts = {
        name: {cells[-1] for cells in comparisons(row, figures(row, saved.get(name, {})))} - {""}
        for name, row in MAIN.items()
    }
    judged = {name: found for name, found in verdicts.items() if found}
    met = [name for name, found in judged.items() if found == {"yes"}]
    missed = [name for name, found in judged.items() if "**no**" in found]
    unsettled = [name for name in judged if name not in met + missed]
    text = f"Of the {len(judged)} rows that have targets, {len(met)} meet them."
    for word, names in ("Missed", missed), ("Unsettled or not measured", unsettled):
        text += f"\n{word}: {', '.join(f'`{name}`' for name in names)}." if names else ""
    return text


def page(results):
    saved, tables = results["rows"], {table: list(HEAD) for table in RULES}
    for name, row in ROWS.items():
        if name in MAIN or name in saved:
            tables[row.table] += lines(name, saved.get(name, {}))
    versions = [
        f"| {name} | {', '.join(map(' '.join, results['versions'][library].items()))} |"
        for library, name in ({"tutelage": "Tutelage"} | PEERS).items()
        if library in results["versions"]
    ]
    return string.Template(
        (HERE / "comparison" / "speed_template.md").read_text(encoding="utf-8")
    ).substitute(
        {table: "\n".join(each) for table, each in tables.items()},
        tally=tally(saved),
        versions="\n".join(versions),
        hardware=results["hardware"],
        window=f"{WINDOW:g}",
        lead=LEAD,
        quick_cap=QUICK_CAP,
    )
