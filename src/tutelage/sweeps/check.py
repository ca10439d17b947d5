"""Assembling every variant of a sweep without training it, to refuse now what a trial would.

Before Ray starts, every variant is put together as its trial would be, with its environment and its
data. So a mistyped key or a combination that cannot work is refused at once. With a Source written
in Python, Ray starts first, since the Source may use it.

A sweep without evaluations is ranked by the held-out loss, so it must clone in one stage from at
least 10 episodes. It cannot be of `flow`, whose held-out error rises while the policy improves.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from tutelage.config.settings import Settings
from tutelage.config.text import shown
from tutelage.core.errors import InputError
from tutelage.sweeps.folder import LOSS, RETURN, Metric
from tutelage.sweeps.plan import Plan, label
from tutelage.system.display import Display

if TYPE_CHECKING:
    from tutelage.run.resources import Resources

FEW = 50
"""Variants that are checked too quickly to say so."""


def settings_of(plan: Plan, variants: Iterable[int]) -> dict[int, Settings]:
    found = {}
    for variant in variants:
        with _blamed(plan, variant):
            found[variant] = plan.settings(variant)
    return found


def check(plan: Plan, variants: Mapping[int, Settings], display: Display) -> Metric:
    """Gives what they are ranked by. Variants that can share environments and data do."""
    alike: dict[str, dict[int, Settings]] = {}
    for variant, settings in variants.items():
        shared = shown([settings.env, settings.data, settings.evaluation.every == 0])
        alike.setdefault(shared, {})[variant] = _alone(settings)

    from tutelage.run.resources import Resources

    if len(variants) > FEW:
        display.note(f"Checking {len(variants):,} variants.")
    quiet, metrics = Display(quiet=True), set[Metric]()
    for group in alike.values():
        with ExitStack() as stack:
            resources = None
            for variant, settings in group.items():
                with _blamed(plan, variant):
                    resources = resources or Resources(settings, quiet, stack, lambda *_: None)
                    metrics.add(_rehearse(plan, settings, resources))
    display.warnings += quiet.warnings
    if len(metrics) > 1:
        raise InputError(
            "Some variants have evaluations and some have none, so they cannot be ranked "
            "together. Give all an environment and an evaluation.every above 0."
        )
    return metrics.pop()


def _alone(settings: Settings) -> Settings:
    """With no processes to start, and no more copies of the environment than it takes."""
    evaluation = dataclasses.replace(settings.evaluation, workers=0, envs=1)
    return dataclasses.replace(settings, evaluation=evaluation, out="unwritten")


def _rehearse(plan: Plan, settings: Settings, resources: "Resources") -> Metric:
    from tutelage.buffers.datasets import OWN
    from tutelage.buffers.recordings import MIN_EPISODES_TO_HOLD_OUT
    from tutelage.run import presets
    from tutelage.run.plan import spec_of
    from tutelage.run.session import Session

    session = Session(presets.expand(settings, resources), resources, None, resumed=None)
    last, datasets = session.stages[-1], session.current.datasets
    if session.current.stage.evaluations is None:
        if OWN not in datasets or datasets[OWN].held_out is None:
            raise InputError(
                "There is nothing to rank trials by. Give an `env` and leave evaluation on, or "
                f"clone in one stage from {MIN_EPISODES_TO_HOLD_OUT} episodes or more, with "
                "data.held_out above 0."
            )
        if (spec := spec_of(last)) is not None and spec.draws_chunks:
            raise InputError(
                "A flow policy's held-out error rises while it gets better, so it cannot rank "
                "trials. Give an `env` and leave evaluation on, or sweep `algo: bc`."
            )
        return LOSS
    watched = plan.sweep.stop_early or plan.sweep.stop_after_iterations
    if watched and (last.evaluation.every or 0) >= (last.steps or 0):
        raise InputError(
            "A trial is stopped by its evaluations, and this one has only one, at its end. Set "
            f"evaluation.every below its {last.steps:,} steps."
        )
    return RETURN


@contextmanager
def _blamed(plan: Plan, variant: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not plan.varied:
            raise
        raise InputError(f"With {label(plan.variants[variant])}: {error}") from error.__cause__
