"""Finding a part by its registered name, its entry point, or a `module:attribute` path."""

import functools
import importlib
import importlib.metadata
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from tutelage.core.errors import InputError, describe, suggest

Kind: TypeAlias = Literal["source", "trunk", "learner", "loss", "reward", "explorer"]

UNNAMED = "<object"
"""How a run's configuration starts the name of something that only Python can pass again."""

_BUILT_IN: dict[str, dict[str, str]] = {
    "learner": {
        "bc": "tutelage.learners.bc:BC",
        "flow": "tutelage.learners.flow:FlowMatching",
        "qc": "tutelage.learners.qc:QChunking",
        "pg": "tutelage.learners.pg:PG",
        "ppo": "tutelage.learners.ppo:PPO",
        "ddpg": "tutelage.learners.td3:DDPG",
        "td3": "tutelage.learners.td3:TD3",
        "sac": "tutelage.learners.sac:SAC",
        "dqn": "tutelage.learners.dqn:DQN",
        "cql": "tutelage.learners.cql:CQL",
        "iql": "tutelage.learners.iql:IQL",
        "rebrac": "tutelage.learners.rebrac:ReBRAC",
        "td3bc": "tutelage.learners.rebrac:TD3BC",
        "dagger": "tutelage.learners.dagger:DAgger",
        "model": "tutelage.learners.model:ModelBased",
        "marwil": "tutelage.learners.marwil:MARWIL",
    },
    "loss": {"cloning": "tutelage.losses.cloning:Cloning"},
    "reward": {
        "gail": "tutelage.rewards.gail:GAIL",
        "vail": "tutelage.rewards.vail:VAIL",
        "airl": "tutelage.rewards.airl:AIRL",
        "curiosity": "tutelage.rewards.curiosity:Curiosity",
        "rnd": "tutelage.rewards.rnd:RND",
    },
    "explorer": {
        "sample": "tutelage.explore.sample:Sample",
        "greedy": "tutelage.explore.greedy:Greedy",
        "gaussian": "tutelage.explore.action_noise:Gaussian",
        "ou": "tutelage.explore.action_noise:OrnsteinUhlenbeck",
        "epsilon": "tutelage.explore.epsilon:EpsilonGreedy",
        "parameter": "tutelage.explore.parameter_noise:ParameterNoise",
    },
}
_registered: dict[str, dict[str, Any]] = defaultdict(dict)


def register(kind: Kind, name: str, part: Any) -> None:
    """Let settings refer to your own part by a name."""
    if kind not in get_args(Kind):
        raise InputError(f"There is no kind of part '{kind}'. {suggest(kind, get_args(Kind))}")
    if name in _BUILT_IN.get(kind, {}) or not name.replace("-", "_").isidentifier():
        raise InputError(
            f"'{name}' cannot name a {kind}: it is taken, or is not made of letters, digits, "
            "hyphens and underscores. Choose another name."
        )
    _registered[kind][name] = part


def names(kind: Kind) -> list[str]:
    plugins = importlib.metadata.entry_points(group=f"tutelage.{kind}").names
    return [*_BUILT_IN.get(kind, {}), *_registered[kind], *plugins]


def plugins() -> set[str]:
    """The names that installed packages have given to parts of any kind."""
    found = importlib.metadata.entry_points()
    return {
        name for kind in get_args(Kind) for name in found.select(group=f"tutelage.{kind}").names
    }


def is_ours(kind: Kind, name: object) -> bool:
    return isinstance(name, str) and name in _BUILT_IN.get(kind, {})


def has(kind: Kind, name: str) -> bool:
    """Built-in names are tried first, since listing the rest reads every installed package."""
    return is_ours(kind, name) or name in names(kind)


def is_import_path(text: str) -> bool:
    """True of `package.module:attribute`, and false of `C:\\logs\\a.json` and of URLs."""
    module, _, attribute = text.partition(":")
    return all(word.isidentifier() for word in [*module.split("."), *attribute.split(".")])


def resolve(kind: Kind, part: Any) -> Any:
    """What a name stands for. Anything but text stands for itself."""
    if not isinstance(part, str):
        return part
    if part in _registered[kind]:
        return _registered[kind][part]
    path = _BUILT_IN.get(kind, {}).get(part, part)
    if is_import_path(path) or path.startswith(UNNAMED):
        return import_path(path)
    for plugin in importlib.metadata.entry_points(group=f"tutelage.{kind}", name=part):
        return import_path(plugin.value)
    raise InputError(
        f"There is no {kind} named '{part}'. {suggest(part, names(kind))} "
        "Name your own as module:attribute, as in my_package.my_module:Mine, or register it first."
    )


def import_path(path: str) -> Any:
    if path.startswith(UNNAMED):
        raise InputError(
            f"{path} was given as a Python object, which a file cannot hold. Pass it again from "
            "Python, or put it in a module and set it by its module:attribute path."
        )
    if not is_import_path(path):
        raise InputError(f"'{path}' is not of the form module:attribute, such as my_code:expert.")
    module, _, attribute = path.partition(":")
    allow_local_imports()
    try:
        found = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import '{module}' for {path} ({describe(error)}). "
            "Check the module, and run from the folder that holds it."
        ) from error
    try:
        return functools.reduce(getattr, attribute.split("."), found)
    except AttributeError:
        public = [name for name in vars(found) if not name.startswith("_")]
        raise InputError(
            f"The module '{module}' has no '{attribute}'. {suggest(attribute, public)}"
        ) from None


def allow_local_imports() -> None:
    """Make the working folder importable, behind all that is installed."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()


def name_of(part: Any) -> str:
    """Text from which `resolve` finds a part again, or else says why it cannot."""
    if isinstance(part := getattr(part, "stands_for", part), str):
        return part
    module, attribute = getattr(part, "__module__", ""), getattr(part, "__qualname__", "")
    if module != "__main__" and getattr(sys.modules.get(module), attribute, None) is part:
        return f"{module}:{attribute}"
    return f"{UNNAMED} {attribute or type(part).__name__}>"
