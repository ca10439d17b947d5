"""Predicted chunks over demonstrated episodes, joint by joint, and how smooth the motion is.

A policy with `policy.chunk` above 1 or `policy.head=flow` gets this section, which needs no
simulator. The policy is shown the observations of held-out episodes in order, and is told that the
demonstrated actions were applied. If nothing was held out, a run without an environment uses
training episodes and says so, and a run with an environment has no such section.

- **The policy's error** is the mean absolute difference from the demonstrated action over whole
  chunks, in the environment's units. Where `policy.execute` is less than the chunk, the error of
  the executed actions stands under it.
- **The error of holding still** is that of repeating the action that was demonstrated just before
  each chunk. An episode's first chunk counts for neither error, since no action came before it.
- **Roughness** is the root mean square of the second difference, `a[t+1] - 2 a[t] + a[t-1]`, which
  is 0 at any steady speed. For the policy, it is measured on the actions that it would send: a new
  chunk every `policy.execute` steps, with each action within `policy.max_step` of its last.
- **Accuracy**, for a discrete branch, is how often the choice is the demonstrated one. Beside it
  stands that of repeating the choice before the chunk. **Switches** are the share of steps at which
  the choice changes.

One chart gives the error at each place in a chunk, and so shows from how many steps ahead the
policy beats holding still. The others draw each joint's predicted chunks over the demonstrated
track. Joints have the names of the data's columns, if it has any.

These figures can show that a policy has not learned the motion, or that it shakes. They cannot show
that it does the task. Its mistakes never add up, since the observations follow the demonstrator.
And where there are several good ways to go on, a good policy may take another one, and so have an
error.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tutelage.core.words import counted
from tutelage.data.dataset import Dataset
from tutelage.judge import motion
from tutelage.judge.motion import Errors, Motion, PerColumn
from tutelage.nets.trained import Trained
from tutelage.reporting import actions, charts, markup
from tutelage.reporting.charts import DEMONSTRATED, Easel, Pen
from tutelage.reporting.curves import Curve
from tutelage.reporting.markup import Content, tag

EPISODES, STEPS = 20, 400
"""A policy is shown the first steps of so many episodes, spread over those that may be used."""

TRACED = 8
"""The chunks in a panel, unless they are fewer steps than `LEAST_TRACED`."""

LEAST_TRACED = 80

MAX_PANELS, MAX_PANELS_OF_SEVERAL = 30, 6
"""For a lone policy, and for each of several."""

MAX_ROWS = 64

HOLDING = Pen(charts.INK, (1, 1.5))

CAUTION = (
    "The policy is shown the recorded observations in order, so its mistakes never add up as they "
    "would if it were in control. These figures can show that it has not learned the motion, or "
    "that it shakes. They cannot show that it does the task: where there are several good ways to "
    "go on, a good policy may not take the demonstrator's, and so has an error all the same."
)


class Followed(NamedTuple):
    """A policy's motion along some of a dataset's episodes."""

    motion: Motion
    names: list[str]
    """Of the columns."""
    places: list[int]
    """Of the episodes, in the dataset."""
    where: str
    """A few sentences on which episodes these are."""


def follow(
    trained: Trained, dataset: Dataset, normalized: bool, held: Sequence[int] | None
) -> Followed:
    """Along the episodes at the places that were `held` out, or any if there are none."""
    usable = sorted(held or range(len(dataset)))
    places = [usable[n] for n in np.linspace(0, len(usable) - 1, EPISODES).round().astype(int)]
    places = list(dict.fromkeys(places))
    dataset = actions.fitted(trained, dataset)
    episodes = [dataset[place] for place in places]
    found = motion.follow(trained, episodes, normalized, STEPS)
    names = actions.names_of(trained.blueprint.actions, actions.known_names(trained, dataset))
    some = f"{len(places)} of the " * (len(places) < len(usable))
    kind = "held-out episode" if held else "episode" if held is None else "training episode"
    where = f"On {some}{counted(len(usable), kind)}"
    if cut := sum(max(len(episode) - STEPS, 0) for episode in episodes):
        where += f", up to step {STEPS}, which leaves out {counted(cut, 'later step')}"
    if held is None:
        where += ". The policy may have been trained on these, which would flatter it"
    elif not held:
        where += ". Nothing was held out, so the policy has learned from these very steps, and "
        where += "is likely to do worse on new ones"
    return Followed(found, [*names[False], *names[True]], places, f"{where}.")


def section(easel: Easel, policies: Sequence[tuple[Pen, str, Followed]], named: bool) -> Content:
    panels = MAX_PANELS_OF_SEVERAL if policies[1:] else MAX_PANELS
    blocks = [
        [tag("h3.part", pen.labelled(name)) if named else None, _block(easel, pen, each, panels)]
        for pen, name, each in policies
    ]
    return markup.section("Motion", CAUTION, blocks)


def _block(easel: Easel, pen: Pen, followed: Followed, panels: int) -> Iterator[Content]:
    found, dimensions = followed.motion, followed.motion.dimensions
    chunk, taken = found.form.chunk, found.form.actions_taken
    plan = f"The policy chooses {counted(chunk, 'action')} at a time"
    plan += f", and takes the first {taken}." if taken < chunk else "."
    plan += " A chunk is drawn as a line from a dot." * bool(dimensions and chunk > 1)
    errors = found.chunk_errors
    if errors.means() is None:
        plan += " No episode is longer than a chunk, so there is no error to give."
    yield tag("p.lead", f"{followed.where} {plan}")
    joints, branches = range(dimensions), range(dimensions, len(followed.names))
    if joints:
        yield _joints(followed, joints)
    if branches:
        yield _branches(followed, branches)
    ahead = [_ahead(easel, pen, found, errors, columns) for columns in (joints, branches)]
    if figures := markup.grid([ahead, _panels(easel, pen, followed, panels)]):
        key = [(DEMONSTRATED, "Demonstrated")] * bool(joints)
        key += [(pen, "Predicted"), (HOLDING, "Holding still" if joints else "Repeating")]
        yield [charts.legend(key), figures]
    if dimensions > panels:
        yield tag("small", f"Not drawn: {counted(dimensions - panels, 'more joint')}.")


def _joints(followed: Followed, columns: range) -> Content:
    found = followed.motion
    heads = ["Joint", "Policy's error", "Error of holding still"]
    heads += ["Policy's roughness", "Demonstrator's roughness"]
    rough = motion.roughness(found.taken), motion.roughness(found.shown)
    text = (
        "An error is the mean distance from the demonstrated action over a whole chunk, in the "
        "environment's units. Holding still keeps the action that was demonstrated just before the "
        "chunk, so it is hard to beat over a few steps. Roughness is the root mean square of the "
        "second difference of the actions taken, and lower is smoother. It includes the jumps "
        "between chunks, which may be smaller when the policy is in control."
    )
    verdict = None
    if (means := found.chunk_errors.means()) is not None:
        closer = int((means[0] < means[1])[columns].sum())
        verdict = f"Closer than holding still on {closer} of {counted(len(columns), 'joint')}. "
    digits = partial(markup.number, digits=3)
    table = _table(followed, columns, heads, rough, digits, digits)
    return [tag("p.lead", verdict and tag("strong", verdict), text), table]


def _branches(followed: Followed, columns: range) -> Content:
    found = followed.motion
    heads = ["Choice", "Policy's accuracy", "Accuracy of repeating"]
    heads += ["Policy's switches", "Demonstrator's switches"]
    switches = motion.switching(found.taken), motion.switching(found.shown)
    text = (
        "Accuracy is how often a choice is the demonstrated one, over a whole chunk. Repeating "
        "keeps the choice that was demonstrated just before the chunk. Switches are the share of "
        "steps at which the choice taken differs from the one before."
    )
    share = markup.percent
    table = _table(followed, columns, heads, switches, lambda wrong: share(1 - wrong), share)
    return [tag("p.lead", text), table]


def _table(
    followed: Followed,
    columns: range,
    heads: Sequence[str],
    unevenness: Sequence[PerColumn | None],
    error_text: Callable[[float], str],
    unevenness_text: Callable[[float], str],
) -> Content:
    """Where only the start of a chunk is taken, its error stands under that of the whole."""
    found, taken = followed.motion, followed.motion.form.actions_taken
    whole = found.chunk_errors.means()
    start = found.taken_errors.means() if taken < found.form.chunk else None

    def cells(column: int) -> Iterator[Content]:
        yield followed.names[column]
        for side in (0, 1):
            remark = start and tag("small", f"the {taken} taken: {error_text(start[side][column])}")
            yield [error_text(whole[side][column]) if whole else "–", remark]
        for values in unevenness:
            yield "–" if values is None else unevenness_text(values[column])

    table = markup.table(heads, (list(cells(column)) for column in columns[:MAX_ROWS]))
    more = len(columns[MAX_ROWS:])
    return tag("div.figures", table, tag("small", f"Not listed: {more:,} more.") if more else None)


def _ahead(easel: Easel, pen: Pen, found: Motion, errors: Errors, columns: range) -> Content:
    """Joints are averaged in units of their own spread, and those that never move are left out."""
    discrete, reached = columns.start >= found.dimensions, errors.counts > 0
    spread = np.concatenate(found.shown).std(axis=0)
    used = [column for column in columns if discrete or spread[column] > 1e-9]
    if reached.sum() < 2 or not used:
        return None

    def curve(sums: Float[np.ndarray, "stretch columns"]) -> Curve:
        means = sums[reached][:, used] / errors.counts[reached, None]
        y = 1 - means if discrete else means / spread[used]
        return Curve(np.arange(1.0, len(y) + 1), y.mean(axis=1))

    def draw(axes: Axes) -> None:
        charts.plot(axes, curve(errors.holding), HOLDING, STEPS)
        charts.plot(axes, curve(errors.policy), pen, STEPS)
        axes.set_ylim(0, 1.05 if discrete else None)
        if discrete:
            charts.in_percent(axes)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel("place in the chunk")

    title = "Accuracy along a chunk" if discrete else "Error along a chunk"
    remark = "Mean of the choices" if discrete else "Mean of the joints, in standard deviations"
    return markup.figure(title, easel.small(draw, title), remark)


def _panels(easel: Easel, pen: Pen, followed: Followed, most: int) -> Iterator[Content]:
    """Where there are few joints, each is drawn in up to three episodes."""
    found = followed.motion
    joints = min(found.dimensions, most)
    episodes = followed.places[: min(max(min(most, 12) // max(joints, 1), 1), 3)]
    steps = max(TRACED * found.form.chunk, LEAST_TRACED)
    for column, name in enumerate(followed.names[:joints]):
        for place, shown, planned in zip(episodes, found.shown, found.planned, strict=False):
            theirs, ours = shown[:steps, column], planned[:steps, column]
            draw = partial(_draw_chunks, pen, found.form.chunk, theirs, ours)
            remark = f"Episode {place}" + f", the first {steps} steps" * (len(shown) > steps)
            yield markup.figure(name, easel.small(draw, f"{name}, predicted chunks"), remark)


def _draw_chunks(
    pen: Pen,
    chunk: int,
    shown: Float[np.ndarray, " steps"],
    planned: Float[np.ndarray, " steps"],
    axes: Axes,
) -> None:
    """Each chunk is a line of its own, which starts at a dot."""
    steps = np.arange(len(shown), dtype=float)

    def apart(values: Float[np.ndarray, " steps"]) -> Float[np.ndarray, " points"]:
        return np.insert(values, range(chunk, len(values), chunk), np.nan) if chunk > 1 else values

    axes.plot(steps, shown, linewidth=4, **DEMONSTRATED.line)
    if chunk > 1:
        still = motion.held_still(shown, chunk)
        axes.plot(apart(steps[chunk:]), apart(still), linewidth=1, **HOLDING.line)
        axes.plot(steps[::chunk], planned[::chunk], "o", markersize=3, color=pen.colour)
    axes.plot(apart(steps), apart(planned), linewidth=1.3, **pen.line)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set_xlabel("step")
