"""The settings of `--algo flow` that follow from the data. What the user sets wins."""

import dataclasses
from typing import Any

import numpy as np

from tutelage.buffers.recordings import Recordings
from tutelage.config.combining import combine
from tutelage.config.settings import Settings
from tutelage.core import fields
from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.core.words import counted
from tutelage.data.checks.demonstrator import Demonstrator
from tutelage.learners.flow import FlowMatching
from tutelage.run import cameras, plan, resolving
from tutelage.run.losses import IMAGE_BATCH
from tutelage.run.resources import Resources
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files

CHUNKS = (32, 16, 8, 4, 2)

MOST_NUMBERS = 512
"""The most in a chunk. More would cost more than all the rest of the network."""

PASSES, FEWEST_UPDATES, MOST_UPDATES = 60, 3000, 50_000
"""With many more passes a policy learns its episodes by heart, and gets stuck outside them."""

CAMERA_PASSES = 300
"""An encoder takes longer to learn, and augmentation keeps it from learning by heart."""

NOISES = (0.6, 0.3, 1.0)
"""The first is for when there is no environment to try them in."""

NOISE_FOR_CRITICS = 0.4

MOVED_ON = 0.87
"""The correlation of actions that have changed by half their standard deviation."""

MOTION = 0.2
"""The share of the error that a second observation must remove. It has a price: a policy that sees
its own stillness is apt to stay still."""


def sized(settings: Settings, resources: Resources, for_critics: bool = False) -> Settings:
    """Critics that pick its chunks do more good the more often it draws one, and bring noise of
    their own. So `for_critics`, the shortest `execute` wins unless a trial speaks against it."""
    if (demos := resources.recordings) is None:
        raise InputError("flow learns from recordings. Give them with --data.")
    if settings.stages:
        raise InputError("flow builds its own policy, so no stage can come before it. Use --init.")
    demos.require_actions("flow")
    layout = resources.spaces.observations
    rows = (demos.dataset.steps + demos.unread_steps) // demos.settings.thin
    if settings.init is None:
        policy = _policy(settings, demos, resources)
        learner = {"width": 128 if rows < 2000 else 256 if rows < 200_000 else 512}
    else:
        start = Checkpoint.find(files.as_path(settings.init))
        policy, learner = start.form, start.flow_size
    tries = resources.eval_env is not None and settings.evaluation.every != 0
    if for_critics:
        chunk, tuned = policy["chunk"], tries and settings.tuning.episodes != 0
        policy["noise"] = NOISE_FOR_CRITICS
        policy["execute"] = _shares(chunk)[0] if tuned and chunk > 1 else policy["execute"]
    if layout.has_images:
        learner |= {"batch_size": IMAGE_BATCH, "draws": FlowMatching.batch_size // IMAGE_BATCH}
    filmed, trunk = bool(cameras.cameras_of(demos, layout)), settings.trunk
    if filmed and settings.init is None and trunk.name is None and trunk.encoder is None:
        settings = dataclasses.replace(settings, trunk=dataclasses.replace(trunk, encoder="resnet"))
    parts = combine(
        {"policy": policy, "learner": learner},
        {"policy": settings.policy, "learner": settings.learner},
    )
    form, tuning = fields.build(Form, parts["policy"], "policy."), settings.tuning
    if tries:
        executes = [] if settings.policy.get("execute") or form.chunk == 1 else _shares(form.chunk)
        noises = [] if "noise" in settings.policy or for_critics else list(NOISES)
        tuning = dataclasses.replace(
            tuning, execute=tuning.execute or executes, noise=tuning.noise or noises
        )
    batch_size = plan.make_learner(dataclasses.replace(settings, **parts), None).batch_size
    usual = CAMERA_PASSES if filmed and not trunk.frozen else PASSES
    passes = 100 * round(usual * rows / max(batch_size, FlowMatching.batch_size) / 100)
    own_steps = settings.own_steps or min(max(passes, FEWEST_UPDATES), MOST_UPDATES)
    return dataclasses.replace(settings, **parts, tuning=tuning, steps=settings.steps or own_steps)


def described(settings: Settings) -> str:
    form, tuning = plan.form_of(settings), settings.tuning
    text = (
        f"The flow policy sees {counted(form.window, 'observation')} and draws "
        f"{counted(form.chunk, 'action')} at once. It learns for {settings.steps:,} updates."
    )
    if tuning.episodes != 0 and (tuning.execute or tuning.noise):
        return f"{text} Its policy.execute and policy.noise are then tuned in the environment."
    return f"{text} It takes {form.actions_taken} of them, with its noise scaled by {form.noise:g}."


def _policy(settings: Settings, demos: Recordings, resources: Resources) -> dict[str, Any]:
    layout, codec = resources.spaces
    given = fields.build(Form, settings.policy, "policy.")
    shown = Demonstrator(demos.dataset, layout, codec)
    chunk = given.chunk
    if "chunk" not in settings.policy:
        masks = resolving.source_of_masks(layout, codec, demos, resources.eval_env, settings.seed)
        chunk = max(1 if masks else _chunk(shown, demos, codec), given.execute or 1)
    execute = _execute(shown, chunk) if chunk > 1 else None
    sees_motion = not layout.has_images and shown.is_measurable and shown.is_unexplained
    return {
        "head": "flow",
        "window": 2 if sees_motion and shown.gain_from_motion(execute or 1) > MOTION else 1,
        "chunk": chunk,
        "execute": execute,
        "noise": NOISES[0],
    }


def _chunk(shown: Demonstrator, demos: Recordings, codec: ActionCodec) -> int:
    """The longest whose first half is one movement, and of which an episode holds four."""
    length = np.median([len(episode) for episode in demos.dataset])
    longest = min(length / 4, MOST_NUMBERS / (codec.dimensions + sum(codec.branches)))
    fitting = (n for n in CHUNKS if n <= longest and shown.correlation_of_actions(n // 2) > 0.5)
    return next(fitting, 1)


def _execute(shown: Demonstrator, chunk: int) -> int:
    """As many actions as it takes for the demonstrator to have moved on. A policy that decides
    more often than that dithers, and seldom gets out of a pause."""
    alike = MOVED_ON * shown.correlation_of_actions(1)  # White noise is gone after one step.
    shares = (n for n in _shares(chunk) if shown.correlation_of_actions(n) < alike)
    return next(shares, chunk)


def _shares(chunk: int) -> list[int]:
    return sorted({max(1, chunk // n) for n in (1, 2, 4)})
