"""Names for --algo that stand for a combination of parts. What the user sets wins."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from tutelage.core import spaces
from tutelage.core.errors import InputError
from tutelage.envs.stepper import Stepper
from tutelage.run import plan
from tutelage.run.demonstrations import Recordings
from tutelage.run.display import Display
from tutelage.run.settings import Settings, combine

MAX_CLONE_UPDATES = 10_000

NARROW = 20
"""The most numbers in an observation and an action for which the usual critics are enough."""

OFF_POLICY = {
    "discount": 0.99,
    "n_steps": 3,
    "critic_learning_rate": 1e-3,
    "anneal": True,
    "target_rate": 0.02,
    "updates_per_step": 0.5,
    "critic_layer_norm": True,
}
FROM_A_GOOD_START = {"learning_rate": 3e-4, "warmup_steps": 1000, "actor_hold": 1000}


def expand(
    settings: Settings,
    stepper: Stepper | None,
    recordings: Callable[[], Recordings | None],
    display: Display,
) -> Settings:
    """The settings with a preset spelt out, as a run's config.yaml then holds them."""
    name = settings.algo
    if name not in plan.ADVERSARIAL:
        return settings
    if stepper is None:
        raise InputError(f"{name} learns by playing. Pass --env, or use --algo bc.")
    if (demos := recordings()) is None:
        raise InputError(f"{name} imitates demonstrations. Give them with --data.")

    bounded = not stepper.actions.branches and stepper.actions.bounded.all()
    learner: dict[str, Any] = dict(OFF_POLICY) if bounded else {}
    algo, envs = ("td3", 8) if bounded else ("ppo", None)
    algo = "sac" if bounded and name == "airl" else algo  # It needs the policy's probabilities.
    width = sum(math.prod(leaf.shape or ()) for leaf in stepper.observations.leaves)
    if bounded and width + stepper.actions.dimensions > NARROW:
        learner["critic_hidden"] = (128, 128)
    losses: dict[str, Any] = {}
    clone_updates = settings.clone_updates
    if demos.has_actions:
        images = any(map(spaces.is_image, stepper.observations.leaves))
        losses = {"cloning": {"batch_size": 64 if images else 128}}
        if clone_updates is None and settings.init is None:
            usual = plan.default_updates(demos.dataset.steps // settings.data.thin, 128, images)
            clone_updates = min(usual, MAX_CLONE_UPDATES)
    if bounded and (clone_updates or settings.init):
        learner |= FROM_A_GOOD_START

    parts = {"learner": learner, "losses": losses, "rewards": {name: {}, "env": {"weight": 0}}}
    merged = combine(parts, {section: getattr(settings, section) for section in parts})
    start = "a clone" if clone_updates else "scratch" if settings.init is None else settings.init
    display.note(f"{name}: {algo} learns from the discriminator's reward, starting from {start}.")
    return dataclasses.replace(
        settings, algo=algo, envs=settings.envs or envs, clone_updates=clone_updates, **merged
    )
