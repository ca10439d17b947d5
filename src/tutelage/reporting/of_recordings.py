"""The page of a Dataset.

The page of recordings has what `inspect` finds, including its warnings. It adds charts of the
returns, the lengths and the actions, and sample frames from each camera. It takes `--env`, and
`--set` for `data.options.*` and `action_units`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tutelage.core import spaces, tree
from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.data.checks.survey import Survey
from tutelage.data.dataset import Dataset
from tutelage.reporting import actions, charts, frames, markup
from tutelage.reporting.charts import Easel, Pen
from tutelage.reporting.curves import Curve
from tutelage.reporting.log import HUGE
from tutelage.reporting.markup import Content, Html, number, span, tag
from tutelage.reporting.masking import Mask

OPEN_ROWS, MAX_ROWS = 24, 500
"""Of ranges: those in plain sight, and all."""

MAX_STEPS = 200_000
"""About how many actions go into a histogram."""


def page(title: str, survey: Survey, warnings: Sequence[str], settings: Any = None) -> Html:
    """`settings` are the plain values that the user gave, whose secrets a warning may repeat."""
    with (mask := Mask(settings, survey.dataset.env_id, survey.dataset.name)).applied():
        return _page(mask.anonymous(title), survey, warnings)


def _page(title: str, survey: Survey, warnings: Sequence[str]) -> Html:
    dataset, easel, labels = survey.dataset, Easel(), survey.dataset.action_labels
    facts = {
        "Observations": spaces.summary(dataset.observation_space),
        "Actions": spaces.summary(dataset.action_space),
        "Action units": dataset.action_units,
        "Action labels": labels and ", ".join(f"{n} {text!r}" for n, text in enumerate(labels)),
    }
    origin = f", from {dataset.env_id}" if dataset.env_id else ""
    return markup.page(
        title,
        f"Recordings in the format {dataset.format}{origin}",
        _tiles(survey, warnings),
        markup.callout("warning", "Warnings", warnings),
        markup.section("Episodes", None, markup.grid(_episodes(easel, survey))),
        markup.section("Sample frames", None, frames.samples(survey)),
        markup.section("Actions", None, _actions(easel, dataset)),
        markup.section("Spaces", None, markup.pairs((k, v) for k, v in facts.items() if v)),
        markup.section("Ranges", None, _ranges(survey)),
    )


def _tiles(survey: Survey, warnings: Sequence[str]) -> Html:
    def spread(name: str, values: np.ndarray | None) -> Html:
        if values is None:
            return markup.tile(name, "–", "not logged")
        return markup.tile(name, number(values.mean()), span(values.min(), values.max()))

    dataset, truncated = survey.dataset, survey.truncated & ~survey.terminated
    ends = f"{survey.terminated.sum():,} terminated, {truncated.sum():,} truncated"
    return tag(
        "dl.tiles",
        markup.tile("Episodes", f"{len(dataset):,}", ends),
        markup.tile("Steps", f"{dataset.steps:,}"),
        spread("Mean return", dataset.returns),
        spread("Mean length", survey.lengths),
        markup.tile("Warnings", f"{len(warnings) or 'none'}"),
    )


def _episodes(easel: Easel, survey: Survey) -> Content:
    def spread(axes: Axes, values: np.ndarray, name: str) -> None:
        edges = charts.edges_of(values, 20)
        charts.histogram(axes, values, edges, Pen.numbered(0), filled=True)
        if len(edges) == 2:
            axes.set_xlim(edges[0] - 5, edges[1] + 5)
        axes.set_xlabel(name)

    def in_order(axes: Axes, values: np.ndarray) -> None:
        charts.plot(axes, Curve(np.arange(len(values)), values), Pen.numbered(0), 150)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel("episode")

    returns = survey.dataset.returns
    measures = {} if returns is None else {"return": returns.clip(-HUGE, HUGE)}
    measures["length"] = survey.lengths
    drawings = {f"Episodes by {k}": partial(spread, values=v, name=k) for k, v in measures.items()}
    if len(survey.lengths) > 1:
        name, values = next(iter(measures.items()))
        drawings[f"Each episode's {name}"] = partial(in_order, values=values)
    return [markup.figure(title, easel.small(draw, title)) for title, draw in drawings.items()]


def _actions(easel: Easel, dataset: Dataset) -> Content:
    if dataset.action_space is None:
        return None
    stride = -(-dataset.steps // MAX_STEPS)
    starts = np.cumsum([0, *map(len, dataset)]).tolist()
    sample = [
        tree.take(episode.actions, slice(-start % stride, None, stride))
        for episode, start in zip(dataset, starts, strict=False)
    ]
    try:
        codec = ActionCodec(dataset.action_space)
        found = actions.columns(codec, codec.separate(tree.concatenate(sample)))
    except InputError as error:
        return markup.callout("note", "Not drawn", [str(error)])
    draw = partial(actions.spread, labels=dataset.action_labels)
    figures = [
        markup.figure(column.name, easel.small(partial(draw, shown=column), column.name))
        for column in found[: actions.MAX_COLUMNS]
    ]
    return [markup.grid(figures), actions.left_out(found)]


def _ranges(survey: Survey) -> Content:
    arrays = [a for a in (*survey.actions, *survey.rewards, *survey.observations) if len(a.low)]
    rows: list[tuple[Content, Content]] = []
    for each in arrays:
        low, high = each.low.clip(-HUGE, HUGE), each.high.clip(-HUGE, HUGE)
        least, width = low.min(), high.max() - low.min() or 1
        for column in range(min(len(low), MAX_ROWS - len(rows))):
            start, length = (low[column] - least) / width, (high[column] - low[column]) / width
            bar = tag("i", style=f"margin-left: {min(start, 0.99):.1%}; width: {length:.1%}")
            track = tag("div.track", bar) if len(low) > 1 else None
            text = tag("span", span(each.low[column], each.high[column]))
            rows.append((each.name(column), tag("div.range", text, track)))
    total = sum(len(each.low) for each in arrays)
    if total <= OPEN_ROWS:
        return markup.pairs(rows)
    title = f"{len(rows) - OPEN_ROWS:,} more" + f", of {total:,} in all" * (total > len(rows))
    rest = tag("details", tag("summary", title), markup.pairs(rows[OPEN_ROWS:]))
    return [markup.pairs(rows[:OPEN_ROWS]), rest]
