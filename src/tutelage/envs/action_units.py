"""Telling the units of a log's actions from what those actions did.

The simulator is stepped at random for a moment, and a linear model of each step's change is fitted
to that. The log's steps follow the model under one reading of their actions, and not the other.
"""

from collections.abc import Iterable, Sequence

import gymnasium
import numpy as np
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.form import is_vector
from tutelage.envs.controllers import random_controller
from tutelage.envs.episodes import collect_episodes
from tutelage.envs.make import EnvSettings
from tutelage.envs.stepper import Stepper

STEPS = 2000

CLEARLY = 4.0
"""How many times smaller one reading's errors must be."""


def are_normalised(episodes: Sequence[Episode], env: EnvSettings) -> bool | None:
    """None if that cannot be told. Only Gymnasium's own simulators are stepped unasked, since any
    other environment may drive a machine."""
    spec = gymnasium.registry.get(env.name)
    if spec is None or not str(spec.entry_point).startswith("gymnasium."):
        return None
    with Stepper(env) as stepper:
        codec = stepper.actions
        if not is_vector(stepper.observations.space) or codec.branches:
            return None
        trials = collect_episodes(stepper, random_controller(codec, seed=0), episodes=STEPS, seed=0)
        seen, done, change = _steps(trials, stepper)
        logged_seen, logged, logged_change = _steps(episodes, stepper)
    if not len(logged):
        return None
    model = np.linalg.lstsq(np.hstack([seen, done]), change, rcond=None)[0]

    def errors(actions: np.ndarray) -> Float[np.ndarray, " columns"]:
        predicted = np.hstack([logged_seen, actions.clip(codec.low, codec.high)]) @ model
        return np.asarray(np.abs(predicted - logged_change).mean(axis=0) + 1e-12)

    ratios = errors(logged) / errors(codec.centre + codec.scale * logged)
    normalised, real = ratios.max() > CLEARLY, ratios.min() < 1 / CLEARLY
    return bool(normalised) if normalised != real else None


def _steps(episodes: Iterable[Episode], stepper: Stepper) -> list[np.ndarray]:
    """The first observations with a column of ones, their actions, and the changes after."""
    rows, count = [], 0
    for episode in episodes:
        (seen,) = stepper.observations.split(episode.observations)
        seen = seen.reshape(len(seen), -1).astype(float)
        done = stepper.actions.separate(episode.actions).continuous[: len(seen) - 1]
        rows.append((np.column_stack([seen, np.ones(len(seen))])[:-1], done, np.diff(seen, axis=0)))
        if (count := count + len(episode)) >= STEPS:
            break
    return list(tree.concatenate(rows))
