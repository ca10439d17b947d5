"""Actions, column by column: as they were demonstrated, and as policies would take them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.data.checks.fit import check_fit
from tutelage.data.dataset import Dataset, facts
from tutelage.data.unflatten import unflattened
from tutelage.reporting import charts, markup
from tutelage.reporting.charts import DEMONSTRATED, Easel, Pen
from tutelage.reporting.markup import Content

if TYPE_CHECKING:
    from tutelage.nets.trained import Trained

EPISODES, STEPS = 10, 300
"""Policies are shown the first steps of so many episodes, spread over the recordings."""

TRACED = 150
MAX_COLUMNS = 12
MAX_BARS = 12


class Column(NamedTuple):
    name: str
    discrete: bool
    values: Float[np.ndarray, " steps"]


class Answers(NamedTuple):
    """What was demonstrated at some logged steps, and what a policy does there."""

    shown: list[Column]
    taken: list[Column]
    first: int
    """The steps that belong to the first episode."""
    where: str = ""
    """Which steps these are, to follow a score."""
    in_training: "Answers | None" = None
    """The same at training steps, if these are held out."""


PolicyAnswers: TypeAlias = tuple[Pen, str, Answers]


Names: TypeAlias = Mapping[str, Sequence[str]]
"""The names of the numbers in each vector, as `Dataset.columns` has them."""


def known_names(trained: "Trained", dataset: Dataset) -> Names:
    return {**dataset.columns, **trained.blueprint.columns}


def names_of(codec: ActionCodec, known: Names) -> dict[bool, list[str]]:
    """Of the continuous columns, under False, and of the discrete ones, under True."""
    names: dict[bool, list[str]] = {False: [], True: []}
    for label, leaf in zip(codec.layout.labels, codec.layout.leaves, strict=True):
        places = list(np.ndindex(*leaf.shape or ()))
        own = known.get("actions" + label.removeprefix("action"), ())
        if len(own) != len(places):
            own = [f"{label}{list(place)}" for place in places] if len(places) != 1 else [label]
        names[not isinstance(leaf, spaces.Box)] += own
    return names


def columns(codec: ActionCodec, action: Action, known: Names | None = None) -> list[Column]:
    names = names_of(codec, known or {})
    return [
        Column(name, discrete, values)
        for discrete, block in zip(names, action, strict=True)
        for name, values in zip(names[discrete], np.asarray(block).T, strict=True)
    ]


def ask_held_out(
    trained: "Trained", dataset: Dataset, normalized: bool, held: Sequence[int] | None
) -> Answers:
    """About the episodes at the places that were `held` out, as far as there are any."""
    if not held:
        unknown = " on steps that may have been trained on"
        where = unknown if held is None else " on training steps (nothing was held out)"
        return ask(trained, dataset, normalized)._replace(where=where)
    others = sorted(set(range(len(dataset))) - set(held))
    unseen, seen = (
        ask(trained, Dataset([dataset[i] for i in places], **facts(dataset)), normalized)
        for places in (held, others)
    )
    return unseen._replace(where=" on held-out episodes", in_training=seen)


def fitted(trained: "Trained", dataset: Dataset) -> Dataset:
    """In the policy's spaces. Data that does not fit them is refused."""
    from tutelage.run.task import check_labels

    blueprint = trained.blueprint
    dataset = unflattened(dataset, blueprint.observations.space, blueprint.actions.space)
    check_fit(dataset, blueprint.observations, blueprint.actions, "the policy")
    check_labels(dataset, blueprint)
    return dataset


def ask(trained: "Trained", dataset: Dataset, normalized: bool) -> Answers:
    """Step by step from each episode's start, as a policy with a window or chunks needs."""
    from tutelage.nets.policy import Policy

    codec, policy = trained.blueprint.actions, Policy(trained)
    dataset = fitted(trained, dataset)
    episodes = dataset[:: -(-len(dataset) // EPISODES)]
    length, taken = STEPS * (EPISODES // len(episodes)), []
    for episode in episodes:
        policy.reset()
        for step in range(min(len(episode), length)):
            mask = tree.take(episode.action_masks, step)
            taken.append(policy.act(tree.take(episode.observations, step), mask))
    logged = tree.concatenate([tree.take(e.actions, slice(length)) for e in episodes])
    shown = codec.decode(codec.encode(logged, normalized))
    names = known_names(trained, dataset)
    return Answers(
        columns(codec, codec.separate(shown), names),
        columns(codec, codec.separate(tree.stack(taken)), names),
        min(len(episodes[0]), length),
    )


def comparison(
    easel: Easel,
    policies: Sequence[PolicyAnswers],
    labels: Sequence[str] | None,
    beside: Content = None,
) -> Content:
    """Of policies that were asked about the same steps, in the same spaces."""
    answers, figures = policies[0][2], [beside]
    steps, kind = min(answers.first, TRACED), "held-out " if answers.in_training else ""
    for number, shown in enumerate(answers.shown[:MAX_COLUMNS]):
        taken = [(pen, each.taken[number].values) for pen, _, each in policies]
        scores = [
            f"{name}: " * (len(policies) > 1) + _scores(each, number) for _, name, each in policies
        ]
        title = f"{shown.name}, distribution"
        chart = easel.small(partial(spread, shown=shown, taken=taken, labels=labels), title)
        figures.append(markup.figure(title, chart, "; ".join(scores)))
        if len(answers.shown) <= MAX_COLUMNS // 2:
            title = f"{shown.name}, step by step"
            chart = easel.small(partial(_trace, shown=shown, taken=taken, steps=steps), title)
            figures.append(markup.figure(title, chart, f"In the first {kind}episode"))
    key = [(DEMONSTRATED, "Demonstrations"), *((pen, name) for pen, name, _ in policies)]
    return [charts.legend(key), markup.grid(figures), left_out(answers.shown)]


def left_out(found: Sequence[Column]) -> Content:
    more = len(found) - MAX_COLUMNS
    return markup.tag("small", f"Not drawn: {more:,} more.") if more > 0 else None


def spread(
    axes: Axes,
    shown: Column,
    taken: Sequence[tuple[Pen, np.ndarray]] = (),
    labels: Sequence[str] | None = None,
) -> None:
    sides = [(DEMONSTRATED if taken else Pen.numbered(0), shown.values), *taken]
    every = np.concatenate([values for _, values in sides])
    if not shown.discrete or len(choices := np.unique(every)) > MAX_BARS:
        edges = charts.edges_of(every)
        for number, (pen, values) in enumerate(sides):
            charts.histogram(axes, values, edges, pen, filled=number == 0)
        axes.set_xlabel("choice" if shown.discrete else "value")
        return
    width, places = 0.75 / len(sides), np.arange(len(choices))
    for number, (pen, values) in enumerate(sides):
        shares = [np.mean(values == choice) for choice in choices]
        shift = width * (number - (len(sides) - 1) / 2)
        axes.bar(
            places + shift, shares, 0.92 * width, color=pen.colour, hatch="//" * bool(pen.dashes)
        )
    room = 44 // len(choices)
    known = dict(enumerate(labels or ()))
    names = [markup.printable(known[n], room) if n in known else str(n) for n in choices.tolist()]
    axes.set_xticks(places, names)
    axes.set_xlabel("choice")
    charts.in_percent(axes)


def _trace(axes: Axes, shown: Column, taken: Sequence[tuple[Pen, np.ndarray]], steps: int) -> None:
    if shown.discrete:
        steps = min(steps, 25)
        axes.plot(shown.values[:steps], "o", markersize=10, color=DEMONSTRATED.colour)
        for number, (pen, values) in enumerate(taken):
            shift = 0.12 * (number - (len(taken) - 1) / 2)
            axes.plot(values[:steps] + shift, "o", markersize=5, color=pen.colour)
        axes.set_ymargin(0.25)
    else:
        axes.plot(shown.values[:steps], linewidth=4, **DEMONSTRATED.line)
        for pen, values in taken:
            axes.plot(values[:steps], linewidth=1.3, **pen.line)
    for axis in (axes.xaxis, axes.yaxis) if shown.discrete else (axes.xaxis,):
        axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set_xlabel("step")


def _scores(answers: Answers, number: int) -> str:
    text = _score(answers.shown[number], answers.taken[number].values) + answers.where
    if (seen := answers.in_training) is None:
        return text
    score = _score(seen.shown[number], seen.taken[number].values)
    return f"{text} (on a sample of training steps: {score})"


def _score(shown: Column, taken: np.ndarray) -> str:
    if shown.discrete:
        return f"{np.mean(shown.values == taken):.0%} the same"
    return f"{markup.number(np.abs(shown.values - taken).mean(), 2)} apart on average"
