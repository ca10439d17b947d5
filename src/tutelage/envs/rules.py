"""Looking into the environment behind a Stepper."""

import gymnasium
from gymnasium.envs.registration import EnvSpec

from tutelage.core.rules import Rules
from tutelage.envs.make import AnyEnv, Env, EnvSettings
from tutelage.envs.masks import Masked
from tutelage.envs.stepper import Stepper


def first_env(stepper: Stepper) -> AnyEnv:
    return stepper._first


def rules_of(stepper: Stepper) -> Rules:
    if stepper.game is not None:  # It does not tell its time limit.
        return Rules(stepper.name, stepper.id, stepper.observations, stepper.actions, None, False)
    env, name = first_env(stepper), stepper.name
    spec, limit = getattr(env.unwrapped, "spec", None), _time_limit(env)
    registered = isinstance(spec, EnvSpec) and name.rpartition(":")[2] in (spec.id, spec.name)
    return Rules(name, stepper.id, stepper.observations, stepper.actions, limit, registered)


def _time_limit(env: AnyEnv) -> int | None:
    if isinstance(env, gymnasium.vector.VectorEnv):
        spec = getattr(env.spec, "config", env.spec)  # EnvPool has specs of its own kind.
        return getattr(spec, "max_episode_steps", None)
    limit = None
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limit = min(limit or env._max_episode_steps, env._max_episode_steps)
        elif limit is None and _may_skip_steps(env):
            return None
        env = env.env
    return None if limit == EnvSettings.default_time_limit else limit


def _may_skip_steps(wrapper: Env) -> bool:
    """Outside such a wrapper, a time limit is reached in fewer steps than it counts."""
    known = ("AtariPreprocessing", "MaxAndSkipObservation", "RepeatAction")
    foreign = not type(wrapper).step.__module__.startswith("gymnasium.")
    return (foreign and not isinstance(wrapper, Masked)) or type(wrapper).__name__ in known
