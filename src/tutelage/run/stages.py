"""A run as a list of stages. The top-level settings are the last; `stages` holds those before."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tutelage.config.combining import combine
from tutelage.config.settings import ADVERSARIAL, OF_A_STAGE, Settings, TuningSettings
from tutelage.core import fields
from tutelage.core.errors import InputError, suggest
from tutelage.run import plan

MAX_STAGES = 100


def split(settings: Settings) -> list[Settings]:
    """The settings of each stage. Its `steps` are its own, or None if still to be chosen."""
    if len(settings.stages or ()) >= MAX_STAGES:
        raise InputError(f"A run may have {MAX_STAGES} stages. Start another from it with --init.")
    stages = [_earlier(settings, n, entry) for n, entry in enumerate(settings.stages or (), 1)]
    last = dataclasses.replace(settings, stages=None)
    if stages and plan.clones_by_flow(stages[0]):  # Later stages build on how it acts.
        stages[0] = dataclasses.replace(stages[0], tuning=last.tuning)
        last = dataclasses.replace(last, tuning=TuningSettings())
    return [*stages, last]


def own_steps(last: Settings, before: Sequence[Settings]) -> Settings:
    """The last stage, with the run's `steps` less those of earlier stages in the same unit."""
    if last.steps is None:
        return dataclasses.replace(last, steps=last.own_steps)
    if (used := _steps_like(last, before)) >= last.steps:
        raise InputError(
            f"--steps is the run's total, and the earlier stages take {used:,} of its "
            f"{last.steps:,}. Give a larger number."
        )
    return dataclasses.replace(last, steps=last.steps - used)


def join(stages: Sequence[Settings]) -> Settings:
    """The reverse of `split`, once all is settled."""
    *before, last = stages
    entries = [
        {key: value for key in OF_A_STAGE if (value := getattr(stage, key))} for stage in before
    ]
    total = (last.steps or 0) + _steps_like(last, before)
    tuning = stages[0].tuning if plan.clones_by_flow(stages[0]) else last.tuning
    return dataclasses.replace(
        last, stages=entries, steps=total, init=stages[0].init, tuning=tuning
    )


def describe(stages: Sequence[Settings]) -> str:
    return "\n".join(f"  {n}. {_in_words(stage)}" for n, stage in enumerate(stages, 1))


def _in_words(stage: Settings) -> str:
    name, learner = plan.name_of(stage), stage.learner
    if not plan.is_online(stage):
        tuned = stage.tuning.episodes != 0 and (stage.tuning.execute or stage.tuning.noise)
        text = f"{name} learns from the data, for {stage.steps:,} updates."
        return f"{text} It is then tuned in the environment." if tuned else text
    text = f"{name} trains online for {stage.steps:,} steps."
    if weighted := [name for name, entry in stage.rewards.items() if entry["weight"]]:
        text += f" Its reward: {' and '.join(weighted).replace('env', 'that of the environment')}."
    if (spec := plan.spec_of(stage)) is not None and spec.picks:
        text += " The flow policy is frozen, and critics learn to pick among its chunks."
    elif hold := learner.get("actor_hold"):
        text += f" For {hold:,} updates the policy is frozen, and only the critics learn."
    if share := learner.get("demo_share"):
        text += f" {share:.0%} of each batch is from the data."
    if (level := stage.tether.get("level")) is not None:
        text += f" It imitates the data while its return is below {level:g}."
    if trials := stage.guard.get("episodes"):
        text += f" A new policy is deployed only by winning a trial of at least {trials} episodes."
    return text


def _steps_like(last: Settings, before: Sequence[Settings]) -> int:
    online = plan.is_online(last)
    return sum(stage.steps or 0 for stage in before if plan.is_online(stage) == online)


def _earlier(run: Settings, number: int, entry: Mapping[str, Any]) -> Settings:
    """It has the run's settings, except a stage's own and the rules for keeping and stopping."""
    given = combine(entry)
    for key in given.keys() - set(OF_A_STAGE):
        raise InputError(f"Stage {number} cannot have a '{key}'. {suggest(key, OF_A_STAGE)}")
    if given.get("algo") is None or given["algo"] in ADVERSARIAL:
        raise InputError(
            f"Stage {number} needs a learner as its `algo`, such as bc. Only the last stage may be "
            "a preset: before it, name a learner and its `rewards`."
        )
    own = fields.build(Settings, given, f"stages.{number}.")
    if plan.clones_by_flow(own) and run.policy.get("head") != "flow":
        raise InputError(
            f"{plan.name_of(own)} comes only before qc, which adds that stage itself. "
            "Use --algo qc."
        )
    online = plan.is_online(own)
    alike = online == plan.is_online(run)
    if online and not alike:
        raise InputError(
            f"Stage {number} trains online, so the last stage must too. Split the run."
        )
    every = run.evaluation.every if alike or run.evaluation.every == 0 else None
    values = {key: getattr(own, key) for key in OF_A_STAGE}
    values["statistics"] = own.statistics or ("none" if run.statistics == "none" else None)
    return dataclasses.replace(
        run,
        **values,
        stages=None,
        record=run.record and online,
        evaluation=dataclasses.replace(run.evaluation, every=every),
        tuning=TuningSettings(),
        stop_at_return=None,
        log_every=run.log_every if alike else None,
        keep_every=0,
    )
