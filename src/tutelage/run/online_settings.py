"""Resolving the settings that only an online stage has."""

import dataclasses
import math
from typing import Any, NamedTuple

from tutelage.buffers.datasets import OWN, Datasets
from tutelage.buffers.replay import default_capacity
from tutelage.collect.expert import ExpertSettings, is_run
from tutelage.collect.guard import GuardSettings
from tutelage.collect.local import blank_rows
from tutelage.collect.tether import TetherSettings
from tutelage.config.settings import Settings
from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.envs.stepper import Stepper
from tutelage.nets.blueprint import Blueprint
from tutelage.parts.explorer import Explorer
from tutelage.run import plan
from tutelage.run.resources import Resources
from tutelage.system import files


class Online(NamedTuple):
    settings: Settings
    learner: Any
    explorer: Explorer[Any]
    guard: GuardSettings | None
    tether: TetherSettings | None
    expert: ExpertSettings | None


def resolve(
    settings: Settings,
    learner: Any,
    blueprint: Blueprint,
    resources: Resources,
    datasets: Datasets,
    from_scratch: bool,
) -> Online:
    env = resources.eval_env
    assert env is not None
    usual = math.ceil(learner.spec.envs / env.agents)
    envs = env.count if env.is_vector else settings.envs or usual
    if env.game is not None:
        envs = settings.envs or 1 if settings.workers else env.game.copies
    explorer, explore = plan.make_explorer(settings, learner)
    if learner.spec.picks:
        _check_picking(settings, learner, explore["name"])
    settled: dict[str, Any] = {"envs": envs, "explore": explore}
    if learner.spec.regime == "off-policy":
        row, warmup = blank_rows(blueprint, 1)._replace(log_prob=None), learner.warmup_steps
        sizes = {
            "buffer_size": learner.buffer_size or default_capacity(row),
            "warmup_steps": plan.default_warmup(settings.steps or 0) if warmup is None else warmup,
        }
        settled["learner"] = settings.learner | sizes
        learner = dataclasses.replace(learner, **sizes)
    elif env.game is not None and learner.rollout_size is None:  # Many of its slots are vacant.
        agents = max(learner.spec.envs, active_slots(settings, env, envs))
        settled["learner"] = settings.learner | {"rollout_size": learner.rollout_steps * agents}
        learner = dataclasses.replace(learner, rollout_size=learner.rollout_steps * agents)
    guard = _guard(settings, datasets, from_scratch)
    tether, expert = _tether(settings), _expert(settings)
    if guard is not None and resources.curriculum is not None:
        raise InputError(
            "A guard compares returns, which change with each lesson of a curriculum. Set "
            "guard.episodes=0, or give the parameters fixed values."
        )
    sections = {"guard": guard, "tether": tether, "expert": expert}
    settled |= {name: vars(section) for name, section in sections.items() if section is not None}
    return Online(
        dataclasses.replace(settings, **settled), learner, explorer, guard, tether, expert
    )


def active_slots(settings: Settings, env: Stepper, copies: int) -> int:
    """How many environments or agents collect at once, on all workers."""
    each = env.agents if env.game is None else math.ceil(env.game.agents / env.game.copies)
    return each * copies * max(1, settings.workers)


def _check_picking(settings: Settings, learner: Any, explorer: Any) -> None:
    name = plan.name_of(settings)
    if explorer != learner.spec.explorer:
        raise InputError(f"{name} explores by the flow's own noise. Leave `explore` out.")
    if settings.losses or settings.tether or settings.statistics == "running":
        raise InputError(
            f"{name} keeps the flow policy frozen. Leave `losses`, `tether` and `statistics` out."
        )
    if settings.tuning.execute or settings.tuning.noise:
        raise InputError(
            f"{name} cannot change its flow's policy.execute or policy.noise. Leave `tuning` out, "
            "or tune the flow."
        )


def _guard(settings: Settings, datasets: Datasets, from_scratch: bool) -> GuardSettings | None:
    if not (guarding := fields.build(GuardSettings, settings.guard, "guard.")).episodes:
        if settings.guard and "episodes" not in settings.guard:
            raise InputError("The guard is off without guard.episodes. Set guard.episodes=8.")
        return None
    if from_scratch and settings.statistics == "running":
        raise InputError(
            "A guard protects a policy that is good already. Start from --init or from an earlier "
            "stage."
        )
    if guarding.careful and settings.statistics == "running":
        raise InputError(
            "A careful guard mixes two policies, which must share their statistics. Leave "
            "`statistics` out."
        )
    if guarding.by == "likeness" and OWN not in datasets:
        raise InputError("guard.by=likeness compares with demonstrations. Give them with --data.")
    if settings.expert:
        raise InputError("A guard's trials cannot be mixed with an expert's help. Leave one out.")
    return guarding


def _tether(settings: Settings) -> TetherSettings | None:
    if (tethering := fields.build(TetherSettings, settings.tether, "tether.")).level is not None:
        return tethering
    if settings.tether and "level" not in settings.tether:
        raise InputError("The tether is off without a return to reach. Set tether.level.")
    return None


def _expert(settings: Settings) -> ExpertSettings | None:
    if not settings.expert:
        return None
    asking = fields.build(ExpertSettings, settings.expert, "expert.")
    if not is_run(asking.name):
        return asking
    return dataclasses.replace(asking, name=files.as_path(asking.name).absolute())
