"""What the presets that start from a clone have in common."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from tutelage.buffers.recordings import Recordings
from tutelage.config.combining import combine
from tutelage.config.settings import Settings
from tutelage.envs.stepper import Stepper
from tutelage.learners.bc import BC
from tutelage.run import cameras, plan
from tutelage.run.losses import IMAGE_BATCH
from tutelage.run.resources import Resources

MAX_CLONE_UPDATES = 10_000

NARROW = 20
"""The most numbers in an observation and an action for which the usual critics are enough."""

OFF_POLICY = {
    "discount": 0.99,
    "n_steps": 3,
    "critic_learning_rate": 1e-3,
    "anneal": True,  # It steadies the last checkpoint.
    "target_rate": 0.02,
    "updates_per_step": 0.5,
    "critic_layer_norm": True,
}
FROM_A_GOOD_START = {"learning_rate": 3e-4, "warmup_steps": 1000, "actor_hold": 1000}
TRIAL_EPISODES = 8


def after(settings: Settings, first: str, resources: Resources, **more: Any) -> Settings:
    """With an earlier stage whose actor suits the last, unless the run has another start. `more`
    are settings of its learner."""
    demos, stepper = resources.recordings, resources.eval_env
    if not has_no_start(settings) or demos is None or stepper is None:
        return settings
    last = plan.make_learner(settings, None)
    shared = ["hidden", "activation", "layer_norm"]
    shared += ["critic_hidden", "critics"] * (
        first == "iql" and "critics" in plan.field_names(last)
    )
    learner = {key: getattr(last, key) for key in shared} | more
    stage: dict[str, Any] = {"algo": first, "learner": learner}
    if first == "bc":
        form, images = plan.form_of(settings), stepper.observations.has_images
        batch_size = BC.spec.defaults(form, stepper.actions).get("batch_size", BC.batch_size)
        augmented = bool(cameras.augmentation(settings, True, resources.spaces.observations, demos))
        usual = plan.default_updates(rows_of(demos), batch_size, images, form, augmented)
        stage["steps"] = min(usual, MAX_CLONE_UPDATES)
    return dataclasses.replace(settings, stages=[stage])


def has_no_start(settings: Settings) -> bool:
    return settings.stages is None and settings.init is None


def laid_under(settings: Settings, parts: Mapping[str, Any], **values: Any) -> Settings:
    merged = combine(parts, {section: getattr(settings, section) for section in parts})
    return dataclasses.replace(settings, **merged, **values)


def off_policy(stepper: Stepper) -> dict[str, Any]:
    width = sum(math.prod(leaf.shape or ()) for leaf in stepper.observations.leaves)
    wide = width + stepper.actions.dimensions > NARROW
    return OFF_POLICY | ({"critic_hidden": (128, 128)} if wide else {})


def cloning_loss(stepper: Stepper) -> dict[str, Any]:
    return {"batch_size": IMAGE_BATCH if stepper.observations.has_images else 128}


def takes_replay(settings: Settings, stepper: Stepper) -> bool:
    """Whether TD3 and SAC, which need fewer steps than PPO, can train this policy."""
    bounded = not stepper.actions.branches and bool(stepper.actions.bounded.all())
    return bounded and not plan.form_of(settings).is_recurrent


def rows_of(demos: Recordings) -> int:
    return demos.dataset.steps // demos.settings.thin
