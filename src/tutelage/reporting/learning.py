"""The charts of a log: the success rate, the return, and every other metric.

Runs that differ only in their seed are one group. It is drawn as their mean, as far as all of them
have come. Around the success rate and the return, the band is Student's 95% interval over the
seeds, or for a lone run the logged interval over its episodes. Around other metrics, it is the
seeds' range. Against time, each step stands at the mean time that the seeds took to reach it. A
long curve is thinned to the lowest and highest point of each stretch, so no spike is lost.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tutelage.reporting import charts, markup
from tutelage.reporting.charts import Easel, Pen
from tutelage.reporting.curves import Band, Curve, curve_of, over_seeds, times_of
from tutelage.reporting.log import Axis
from tutelage.reporting.markup import Content, tag
from tutelage.reporting.runs import Group, Run

EVALUATED, TRAINED, STAGE = "eval/return_mean", "train/return_mean", "stage"
SUCCEEDED, SUCCEEDED_IN_TRAINING = "eval/success_rate", "train/success_rate"
SUCCESS_RATES = SUCCEEDED, SUCCEEDED_IN_TRAINING

INTERVALS = {
    EVALUATED: ("eval/return_low", "eval/return_high"),
    SUCCEEDED: ("eval/success_low", "eval/success_high"),
}
"""The ends of a metric's 95% interval over the episodes."""

AXIS_NAMES: dict[Axis, str] = {
    "env_steps": "environment steps",
    "updates": "updates",
    "seconds": "seconds",
}

LEVELS = [Pen(charts.INK, dashes) for dashes in ((3, 2), (1, 1.5), (6, 1.5, 1, 1.5))]

MAX_CHARTS = 48
BINS = 300
"""Of a chart's width, shared out among its curves."""

HINTS = {
    "accuracy": "Should peak early, then fall",
    "expert_estimate": "Mean D of the demonstrations; should approach ½",
    "policy_estimate": "Mean D of the policy; should approach ½",
    "reward_mean": "Should rise",
    "penalty": "Should stay well under 1",
    "kl": "Should settle at its target, or under it",
    "beta": "Should stop rising",
}
"""For the metrics of a discriminator."""


class Panel(NamedTuple):
    metric: str
    axis: Axis
    early: bool = False
    """Whether it is of the updates that came before the first step in the environment."""

    def of(self, run: Run) -> Curve | None:
        if self.axis != "seconds" and run.axis != ("env_steps" if self.early else self.axis):
            return None
        curve = curve_of(run.log, self.metric, self.axis, self.early)
        if curve is None or self.axis != "env_steps" or self.metric.startswith("eval/"):
            return curve
        online = curve.x > 0
        return Curve(curve.x[online], curve.y[online]) if online.any() else None


def return_metric(groups: Sequence[Group]) -> str:
    logs = [run.log for group in groups for run in group.runs]
    return EVALUATED if any(EVALUATED in log.columns for log in logs) else TRAINED


def success_metric(groups: Sequence[Group]) -> str | None:
    """None unless some run's environment has a success flag."""
    logs = [run.log for group in groups for run in group.runs]
    return next((name for name in SUCCESS_RATES if any(name in log.columns for log in logs)), None)


def draw(
    axes: Axes, groups: Sequence[Group], panel: Panel, levels: Mapping[str, float] | None = None
) -> None:
    """A line for each group, in the range of its seeds. A result, which is given `levels`, shows
    each seed and an interval instead: over the seeds, or over a lone run's episodes."""
    bins, bands = max(BINS // len(groups), 50), []
    for group in groups:
        pen = Pen.numbered(group.number)
        curves = [curve for run in group.runs if (curve := panel.of(run)) is not None]
        mean = band = None
        if curves[1:]:
            mean, band = _over_seeds(group, panel, levels is not None) or (None, None)
        elif curves:
            mean, band = curves[0], _over_episodes(group, panel)
        cut_short = mean is None or any(curve.x[-1] > 1.05 * mean.x[-1] for curve in curves)
        if curves[1:] and (levels is not None or cut_short):
            for curve in curves:
                charts.plot(axes, curve, pen, bins // len(curves) + 1, alpha=0.4, linewidth=0.8)
        if mean is not None:
            charts.plot(axes, mean, pen, bins, label=_label(group))
        bands += [] if band is None else [(band, pen)]
    for (name, level), pen in zip((levels or {}).items(), LEVELS, strict=False):
        axes.axhline(level, linewidth=1.2, label=_level(name, level), zorder=1.9, **pen.line)
    for x in _stage_ends(groups, panel):
        axes.axvline(x, color=charts.SOFT, linewidth=1, linestyle=":")
    if panel.metric.endswith(("loss", "error")) and 0 < 100 * axes.dataLim.y0 < axes.dataLim.y1:
        charts.logarithmic(axes)
    if panel.metric in SUCCESS_RATES:
        bands = [(Band(x, low.clip(0), high.clip(None, 1)), pen) for (x, low, high), pen in bands]
    charts.shade(axes, bands, bins, whole=levels is None)
    if panel.metric in SUCCESS_RATES:
        charts.whole_percent_range(axes)
    end = axes.dataLim.x1 if axes.dataLim.x1 > 0 else 1
    axes.set_xlim(-0.02 * end, 1.03 * end)
    axes.set_xlabel(AXIS_NAMES[panel.axis])


def save_returns(groups: Sequence[Group], levels: Mapping[str, float], out: Path) -> None:
    """The chart of the return as a picture with its own legend, in the format of out's suffix."""
    with charts.styled():
        axes = charts.new_axes((620, 320))
        draw(axes, groups, Panel(return_metric(groups), groups[0].axis), levels)
        axes.set_ylabel("return")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
        assert isinstance(axes.figure, Figure)
        axes.figure.savefig(out, dpi=144, bbox_inches="tight", pad_inches=0.2)


def successes(easel: Easel, groups: Sequence[Group]) -> Content:
    metric = success_metric(groups)
    return metric and _result(easel, groups, metric, "Success rate", {}, [])


def returns(
    easel: Easel, groups: Sequence[Group], levels: Mapping[str, float], remarks: Sequence[str] = ()
) -> Content:
    return _result(easel, groups, return_metric(groups), "Return", levels, remarks)


def _result(
    easel: Easel,
    groups: Sequence[Group],
    metric: str,
    heading: str,
    levels: Mapping[str, float],
    remarks: Sequence[str],
) -> Content:
    figures = []
    for axis, name in AXIS_NAMES.items():
        if _shows(groups, panel := Panel(metric, axis)):
            title = f"{heading} against {'time' if axis == 'seconds' else name}"
            chart = easel.large(partial(draw, groups=groups, panel=panel, levels=levels), title)
            figures.append(markup.figure(title, chart))
    if not figures:
        return None
    evaluated = "These are evaluations of the greedy policy."
    lead = [evaluated if metric in INTERVALS else "These are training episodes, noise included."]
    if any(group.runs[1:] for group in groups):
        lead.append("Faint lines are seeds, and a band is the 95% interval of their mean.")
    if any(_over_episodes(group, Panel(metric, "seconds")) for group in groups):
        lead.append("The band of a lone run is the 95% interval over its episodes.")
    if len(_stage_ends(groups, Panel(STAGE, "seconds"))):
        lead.append("A dotted line is the end of a stage.")
    shown = [g for g in groups if metric not in SUCCESS_RATES or success_metric([g]) == metric]
    key = _key(shown) + [
        (pen, _level(*level)) for pen, level in zip(LEVELS, levels.items(), strict=False)
    ]
    return markup.section(
        heading, " ".join([*lead, *remarks]), charts.legend(key), tag("div.grid.large", figures)
    )


def metrics(easel: Easel, groups: Sequence[Group], notes: list[str]) -> Content:
    names = {name for group in groups for run in group.runs for name in run.log.columns}
    names -= {STAGE, "eval/return_smoothed", return_metric(groups), success_metric(groups)}
    names -= {end for ends in INTERVALS.values() for end in ends}
    judges = {name.partition("/")[0] for name in names if name.endswith("/expert_estimate")}

    def heading(panel: Panel) -> str:
        if panel.early:
            return "Before online training"
        if panel.metric.partition("/")[0] in judges:
            return "Discriminator"
        return "Losses" if panel.metric.endswith("loss") else "Other metrics"

    headings = ["Discriminator", "Losses", "Other metrics", "Before online training"]
    kinds: list[tuple[Axis, bool]] = [("env_steps", False), ("updates", False), ("updates", True)]
    panels = [Panel(name, *kind) for name in sorted(names) for kind in kinds]
    panels = [p for p in panels if not (p.early and "eval/" in p.metric) and _shows(groups, p)]
    panels.sort(key=lambda panel: headings.index(heading(panel)))
    if panels[MAX_CHARTS:]:
        notes.append(f"Of {len(panels)} charts of metrics, the first {MAX_CHARTS} are drawn.")

    def figure(panel: Panel) -> Content:
        chart = easel.small(partial(draw, groups=groups, panel=panel), panel.metric)
        owner, _, measure = panel.metric.partition("/")
        return markup.figure(panel.metric, chart, HINTS.get(measure) if owner in judges else None)

    def section(title: str, panels: Sequence[Panel]) -> Content:
        shown = [group for group in groups if any(_shows([group], panel) for panel in panels)]
        lead = ["D is the probability that a step is demonstrated."] * (title == "Discriminator")
        lead += ["A band is the range of the seeds."] * any(group.runs[1:] for group in shown)
        key = charts.legend(_key(shown)) if groups[1:] else None
        return markup.section(title, " ".join(lead), key, markup.grid(map(figure, panels)))

    return [section(title, list(some)) for title, some in groupby(panels[:MAX_CHARTS], heading)]


def _shows(groups: Sequence[Group], panel: Panel) -> bool:
    return any(panel.of(run) is not None for group in groups for run in group.runs)


def _stage_ends(groups: Sequence[Group], panel: Panel) -> np.ndarray:
    """Marked only for a lone run, since those of others lie elsewhere."""
    run, *others = (run for group in groups for run in group.runs)
    stages = None if others else panel._replace(metric=STAGE).of(run)
    return np.zeros(0) if stages is None else stages.x[:-1][np.diff(stages.y) > 0][:20]


def _over_seeds(group: Group, panel: Panel, interval: bool) -> tuple[Curve, Band] | None:
    """Seeds are compared at equal steps, which stand at the mean time that they took."""
    by_steps = panel._replace(axis=group.axis) if panel.axis == "seconds" else panel
    curves = {run: curve for run in group.runs if (curve := by_steps.of(run)) is not None}
    found = over_seeds(list(curves.values()), interval) if len(curves) > 1 else None
    if found is None or panel == by_steps:
        return found
    mean, band = found
    times = [np.interp(mean.x, *times_of(run.log, panel.metric, group.axis)) for run in curves]
    x = np.maximum.accumulate(np.mean(times, axis=0))
    return mean._replace(x=x), band._replace(x=x)


def _over_episodes(group: Group, panel: Panel) -> Band | None:
    if panel.metric not in INTERVALS or group.runs[1:]:
        return None
    low, high = (Panel(name, panel.axis).of(group.runs[0]) for name in INTERVALS[panel.metric])
    return Band(low.x, low.y, np.interp(low.x, *high)) if low and high else None


def _label(group: Group) -> str:
    return group.name + f" ({len(group.runs)} seeds)" * (len(group.runs) > 1)


def _level(name: str, level: float) -> str:
    return f"{name} ({markup.number(level)})"


def _key(groups: Sequence[Group]) -> list[tuple[Pen, str]]:
    return [(Pen.numbered(group.number), _label(group)) for group in groups]
