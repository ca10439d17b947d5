"""From saved runs to ratios, and to the tables between the markers in docs/benchmarks.md."""

import math
import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from comparison.speed_rows import PEERS, ROWS

MISSING = "not measured"
HEAD = ("| Row | Work | Tutelage | Beside it | Ratio |", "|---" * 5 + "|")
TABLES = {"rates": ["rates"], "races": ["races"], "overheads": ["shares", "starts", "scaling"]}
"""The kinds of row in each table of the page."""


class Figure(NamedTuple):
    median: float
    is_bound: bool
    """Whether the median rests on a run that was stopped, so that the true one is higher."""
    text: str


class Rule(NamedTuple):
    """How a kind of row takes its ratios, and judges and words them."""

    ratio: Callable = lambda ours, other: ours / other
    meets: Callable = lambda ratio, target: ratio >= target
    shown: str = "{:.2f}"
    target: str = "{:g}"
    unit: str = ""


RULES = {
    "rates": Rule(),
    "races": Rule(ratio=lambda ours, other: other / ours, unit=" s"),
    "shares": Rule(shown="{:.0%}", target="{:.0%}", unit=" GFLOP/s"),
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
    """For each other entry: its named figure, the ratio, and a note on its target if it has one."""
    rule, ours = RULES[row.table], [found[entry].median for entry in row.ours if found[entry]]
    for entry, target in row.others.items():
        other, ratio, note = found[entry], "none", ""
        if ours and other:
            value = rule.ratio(min(ours), other.median)
            is_bound = other.is_bound and value > 0  # It is 0 where we never arrive.
            ratio = "over " * is_bound + rule.shown.format(value)
            if target is not None:
                short = "unsettled" if is_bound else "missed"
                verdict = "met" if rule.meets(value, target) else short
                note = f" (target {rule.target.format(target)}: {verdict})"
        yield f"{entry.label}: {other.text if other else MISSING}", ratio, note


def line(name, runs, targets=False):
    """A row of a table. Targets are for the terminal, and never for the page."""
    row = ROWS[name]
    found = figures(row, runs)
    ours = "; ".join(
        f"{entry.label} " * (len(row.ours) > 1) + (found[entry].text if found[entry] else MISSING)
        for entry in row.ours
    )
    compared = list(comparisons(row, found))
    others = "; ".join(other for other, _, _ in compared)
    ratios = "; ".join(ratio + note * targets for _, ratio, note in compared)
    return f"| `{name}` | {row.title} | {ours} | {others} | {ratios} |"


def table(kinds, saved):
    yield from HEAD
    for name, row in ROWS.items():
        if row.table in kinds:
            yield line(name, saved[name])


def machine(results):
    counts = sorted({len(runs) for row in results["rows"].values() for runs in row.values()} - {0})
    repeats = "one run" if counts == [1] else f"{' or '.join(map(str, counts))} runs"
    yield f"Each figure is from {repeats} on {results['hardware']}."
    yield ""
    for library, name in ({"tutelage": "Tutelage"} | PEERS).items():
        yield f"- {name}: {', '.join(map(' '.join, results['versions'][library].items()))}"


def updated(page, results):
    """The page's text, with what stands between `<!-- speed:NAME -->` and `<!-- /speed -->` new."""
    blocks = {name: table(kinds, results["rows"]) for name, kinds in TABLES.items()}
    for name, block in (blocks | {"machine": machine(results)}).items():
        # It stops at any comment, so that a lost marker cannot cost the prose up to the next one.
        found = re.search(rf"<!-- speed:{name} -->((?:(?!<!--).)*)<!-- /speed -->", page, re.DOTALL)
        if not found:
            raise SystemExit(f"The page lacks <!-- speed:{name} -->, or <!-- /speed --> after it.")
        text = "\n".join(block)
        page = f"{page[: found.start(1)]}\n\n{text}\n\n{page[found.end(1) :]}"
    return page
