"""From the `env` settings to an environment."""

import importlib
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.experimental.functional import FuncEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from tutelage.core import registry
from tutelage.core.errors import InputError, missing_extra
from tutelage.core.fields import Count
from tutelage.envs import contract, faults
from tutelage.envs.agents.parallel import ParallelEnv, is_parallel
from tutelage.envs.horizon import DEFAULT_LIMIT, DefaultLimit
from tutelage.envs.layers import layers
from tutelage.envs.masks import with_masks
from tutelage.envs.normalizers import Kept, without_normalizers
from tutelage.envs.notices import Notices
from tutelage.envs.pools.seeded import SeededPool, is_pool
from tutelage.envs.unity.settings import is_game
from tutelage.plant.model import is_model

Env = gymnasium.Env[Any, Any]
VectorEnv = gymnasium.vector.VectorEnv[Any, Any, Any]
AnyEnv = Env | VectorEnv | ParallelEnv


@dataclass(frozen=True)
class EnvSettings:
    id: Any = None
    """The environment: an id that `gymnasium.make` takes, a function that makes it, the folder of
    a plant's model, or a Unity game as unity://PATH or unity://editor."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments with which the environment is made."""
    wrappers: list[Any] = field(default_factory=list)
    """The wrappers to put around the environment, innermost first. Each is a name, or a mapping of
    `name` and the wrapper's own keywords."""
    default_time_limit: Count = DEFAULT_LIMIT
    """After how many steps an episode is truncated in an environment without a TimeLimit, where a
    greedy policy could go on for ever."""
    pool: bool = False
    """Whether training collects from EnvPool's faster version of the environment. Evaluations
    always use Gymnasium's."""
    keep_normalizers: Kept = "none"
    """Which of Gymnasium's wrappers NormalizeObservation and NormalizeReward are kept, though their
    statistics drift."""
    success_key: str | None = None
    """The key of a step's info that is true when the task has succeeded. Left out, `is_success` and
    `success` are both read."""
    game: dict[str, Any] = field(default_factory=dict)

    def for_game(self, **unless_set: Any) -> "EnvSettings":
        """With these settings of a game, where it is one and they are not given."""
        given = {key: value for key, value in self.game.items() if value is not None}
        return replace(self, game=unless_set | given) if is_game(self.id) else self

    @property
    def name(self) -> str:
        return registry.name_of(self.id)


class PortableEnv(NamedTuple):
    """For another process, with its id's specs, which the user's script may have registered."""

    settings: EnvSettings
    specs: list[EnvSpec]

    @classmethod
    def of(cls, settings: EnvSettings) -> "PortableEnv":
        def portable(spec: EnvSpec) -> EnvSpec:
            if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
                return replace(spec, entry_point=registry.import_path(spec.entry_point))
            return spec

        known = gymnasium.registry.values()
        named = [spec for spec in known if settings.id in (spec.id, spec.id.rpartition("-v")[0])]
        return cls(settings, list(map(portable, named)))

    def arrive(self) -> EnvSettings:
        gymnasium.registry.update({spec.id: spec for spec in self.specs})
        return self.settings


def make_env(
    settings: EnvSettings, warn: faults.Warn = faults.print_warning, notices: Notices | None = None
) -> AnyEnv:
    """If it fails, whatever it has opened is closed again."""
    if isinstance(settings.id, gymnasium.Env | gymnasium.vector.VectorEnv) or is_parallel(
        settings.id
    ):
        raise InputError(
            "env is a single instance, but a run may need several copies. Pass the environment's "
            "id, or a function that makes a new one."
        )
    if not (isinstance(settings.id, str) or callable(settings.id)):
        contract.check_kind(settings.id, settings.name)
    try:
        return _wrapped(settings, warn, notices or Notices(warn))
    except InputError:
        raise
    except faults.FAULTS as error:
        if isinstance(error, gymnasium.error.DependencyNotInstalled) and "MuJoCo" in str(error):
            raise missing_extra(settings.name, "MuJoCo", "mujoco") from None
        remedy = "Check the id, env.kwargs and env.wrappers."
        if isinstance(error, SystemExit):
            remedy = "Check what makes it exit there."
        elif "environment class to `gymnasium.Env`" in str(error) or "must inherit" in str(error):
            remedy = contract.SUBCLASS  # `gymnasium.make` has refused its class.
        raise InputError(
            f"Cannot make the environment {settings.name} ({faults.quote(error)}). {remedy}"
        ) from error


def _wrapped(settings: EnvSettings, warn: faults.Warn, notices: Notices) -> AnyEnv:
    wrappers = [_wrapper(entry) for entry in settings.wrappers]
    env: Any = _bare(settings)
    with ExitStack() as undo:
        undo.callback(lambda: faults.close(env, settings.name, warn))  # The outermost so far.
        if isinstance(env, FuncEnv):
            from gymnasium.envs.functional_jax_env import FunctionalJaxEnv

            env = FunctionalJaxEnv(env)
        elif is_pool(env):
            env = SeededPool(env)
        for wrapper, keywords in wrappers:
            try:
                outer = wrapper(env, **keywords)
            except Exception:
                # Only now, since a wrapper may be what makes an environment of Gymnasium's of it.
                _check_wrappable(env, wrapper, settings.name)
                raise
            if not hasattr(outer, "step"):
                raise InputError(
                    f"The wrapper {registry.name_of(wrapper)} gave no environment. Let it return "
                    "the one that it has wrapped."
                )
            env = outer
        if is_parallel(env):
            env = ParallelEnv(env, settings.name, settings.default_time_limit, notices)
        else:
            contract.check_kind(env, settings.name)
            contract.check_spaces(env, settings.name)
            env = without_normalizers(env, settings.name, settings.keep_normalizers, notices)
        env = with_masks(env, settings.name, notices)
        if isinstance(env, gymnasium.Env) and time_limit(env) is None:
            env = DefaultLimit(env, settings.default_time_limit, settings.name, notices)
        undo.pop_all()
    made: AnyEnv = env
    return made


def _check_wrappable(env: Any, wrapper: Any, name: str) -> None:
    """Name the cause of a wrapper's failure, if that lies in what it was given."""
    if not is_parallel(env):
        contract.check_kind(env, name)
        contract.check_spaces(env, name)
    elif isinstance(wrapper, type) and issubclass(wrapper, gymnasium.Wrapper):
        raise InputError(
            f"The wrapper {wrapper.__name__} is for a gymnasium.Env, but {name} has PettingZoo's "
            "parallel interface. Use a wrapper for that interface, such as one of SuperSuit's."
        ) from None


def time_limit(env: Env) -> int | None:
    """The tightest of its TimeLimit wrappers."""
    limits = [each._max_episode_steps for each in layers(env) if isinstance(each, TimeLimit)]
    return min(limits, default=None)


def is_functional(env: Env) -> bool:
    """Whether it is a FuncEnv, and no wrapper changes what that does."""
    *wrappers, inner = layers(env)
    harmless = TimeLimit, DefaultLimit, OrderEnforcing, PassiveEnvChecker
    return isinstance(getattr(inner, "func_env", None), FuncEnv) and all(
        type(wrapper) in harmless for wrapper in wrappers
    )


def _bare(settings: EnvSettings) -> Any:
    if is_model(name := settings.id):
        from tutelage.plant import environment

        return environment.make(name, **settings.kwargs)
    if isinstance(name, str) and Path(name).is_absolute():
        raise InputError(f"{name} holds no model. Give the folder that `tutelage model` wrote.")
    if not isinstance(name, str):
        return name(**settings.kwargs)
    if name.startswith(registry.UNNAMED):
        return registry.import_path(name)
    registry.allow_local_imports()
    if _shadows_gymnasium(name):
        return registry.import_path(name)(**settings.kwargs)
    with warnings.catch_warnings():
        # Demonstrations belong to the version that they were recorded in, however old.
        warnings.filterwarnings("ignore", message=".*is out of date")
        try:
            return gymnasium.make(name, **{"disable_env_checker": True, **settings.kwargs})
        except gymnasium.error.UnregisteredEnv:
            if not registry.is_import_path(name):
                raise
    return registry.import_path(name)(**settings.kwargs)


def _shadows_gymnasium(name: str) -> bool:
    """For `mine:CartPole`, Gymnasium would import the module, and then make its own CartPole."""
    module, _, attribute = name.partition(":")
    specs = [s for s in gymnasium.registry.values() if (s.namespace, s.name) == (None, attribute)]
    built_in = any(str(spec.entry_point).startswith("gymnasium.") for spec in specs)
    return built_in and hasattr(importlib.import_module(module), attribute)


def _wrapper(entry: Any) -> tuple[Any, dict[str, Any]]:
    keywords = dict(entry) if isinstance(entry, dict) else {"name": entry}
    name = keywords.pop("name", None)
    if isinstance(name, str):
        bare = name.isidentifier()
        name = registry.import_path(f"gymnasium.wrappers:{name}" if bare else name)
    if not callable(name):
        raise InputError(
            f"env.wrappers holds {entry!r}. Give a name such as FlattenObservation or "
            "module:Wrapper, or a mapping with `name` and the wrapper's keywords."
        )
    return name, keywords
