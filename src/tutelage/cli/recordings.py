"""What `inspect`, `convert` and `model` print."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tutelage.cli.text import Answer, table, warning
from tutelage.core.terminal import one_line, one_message

BAR = 30
"""The characters in a histogram's longest bar."""

COLUMNS = 90
"""Roughly the most columns whose ranges are printed, shared out among the arrays."""


def recordings(facts: Mapping[str, Any]) -> Answer:
    def spread(name: str) -> str:
        mean, low, high = (facts[f"{name}_{measure}"] for measure in ("mean", "min", "max"))
        return "not logged" if mean is None else f"{mean:.5g} on average, {low:.5g} to {high:.5g}"

    labels, plant = facts["action_labels"], facts["plant"]
    rows = {
        "Format": facts["format"],
        "Environment": facts["env"],
        "Episodes": "{episodes:,} ({terminated:,} terminated, {truncated:,} truncated)".format(
            **facts
        ),
        "Steps": f"{facts['steps']:,}",
        "Length": spread("length"),
        "Return": spread("return"),
        "Observations": facts["observation_space"],
        "Actions": facts["action_space"],
        "Action labels": labels and ", ".join(f"{n} {label!r}" for n, label in enumerate(labels)),
    }
    histograms = [_histogram(name, facts[f"{name}_histogram"]) for name in ("length", "return")]
    ranges, advice = facts["ranges"], []
    if plant is not None:
        rows |= {
            "Episodes": f"None: a continuous process, in {facts['episodes']:,} stretch(es)",
            "Steps": rows["Steps"]
            + (f", each of {plant['period']:g} s" if plant["period"] else ""),
            "Return": "not logged" if (r := plant["step_reward"]) is None else f"{r:.5g} per step",
        }
        ranges = {plant["columns"].get(name, name): each for name, each in ranges.items()}
        histograms, advice = [], ["\n".join(map(one_message, plant["advice"]))]
    parts = [table(rows), _ranges(ranges), *histograms, *map(warning, facts["warnings"]), *advice]
    return Answer(facts, "\n\n".join(filter(None, parts)))


def converted(result: Mapping[str, Any]) -> Answer:
    wrote = "Wrote {episodes:,} episodes, {steps:,} steps, to {out} ({format}).".format(**result)
    lost = [f"Not kept: {text}" for text in result["lost"]]
    lines = map(one_line, [*result["changes"], wrote, *lost])
    return Answer(result, "\n".join([*lines, *map(warning, result["warnings"])]))


def modelled(found: Mapping[str, Any]) -> Answer:
    from tutelage.plant import summary

    lines = ["\n  ".join(map(one_line, summary.lines(found)))]
    lines.append(one_line(f"Saved in {found['out']}, which --env takes."))
    if found["report"]:
        lines.append(one_line(f"Check its step responses against what you know: {found['report']}"))
    return Answer(found, "\n".join(lines))


def _ranges(ranges: Mapping[str, Sequence[float]]) -> str:
    def array_of(name: str) -> str:
        array, _, column = name.rpartition("[")
        return array if array and column[:1].isdigit() else name

    arrays = [(array, list(names)) for array, names in itertools.groupby(ranges, array_of)]
    rows: dict[str, Sequence[float]] = {}
    for array, names in arrays:
        shown = names if len(names) <= max(4, COLUMNS // len(arrays)) else names[:4]
        rows |= {name: ranges[name] for name in shown}
        if rest := [ranges[name] for name in names[len(shown) :]]:
            lows, highs = zip(*rest, strict=True)
            rows[f"{len(rest):,} more of {array}"] = min(lows), max(highs)
    texts = {name: f"{low:>10.4g} to {high:.4g}" for name, (low, high) in rows.items()}
    return f"Ranges\n{table(texts, indent='  ')}" if texts else ""


def _histogram(name: str, bins: Sequence[Mapping[str, float]] | None) -> str:
    if bins is None or len(bins) < 2:
        return ""
    mark = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    most = max(each["episodes"] for each in bins)
    lows, highs = ([f"{each[end]:.5g}" for each in bins] for end in ("low", "high"))
    lines = [f"Episodes by {name}"]
    for low, high, each in zip(lows, highs, bins, strict=True):
        count = int(each["episodes"])
        span = f"{low:>{max(map(len, lows))}}"
        span += f" to {high:>{max(map(len, highs))}}" if lows != highs else ""
        lines.append(f"  {span}  {mark * int(-(-BAR * count // most))}{' ' * bool(count)}{count:,}")
    return "\n".join(lines)
