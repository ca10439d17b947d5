"""What a learner must be and return. Each refusal names the member that is at fault."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tutelage.core.batch import Batch
from tutelage.core.errors import InputError, TutelageError, describe, suggest, where_in_callee
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import Critics
from tutelage.nets.trained import Networks
from tutelage.parts.context import UpdateContext
from tutelage.parts.flat import first_difference
from tutelage.parts.learner import BASES, Learner
from tutelage.parts.optimize import Occasional
from tutelage.parts.setup import Setup
from tutelage.parts.spec import Spec

METHODS = {
    "init": ("setup",),
    "update": ("state", "batch", "context"),
    "networks": ("state",),
    "prepare": ("state", "rollout", "envs"),
    "score": ("actor", "batch"),
}

LOGGED_BY_THE_RUN = re.compile("seconds|updates|env_steps|stage|(eval|train|held_out)/.*")


def check_class(cls: type, name: str) -> None:
    def lacks(method: str) -> bool:
        found = getattr(cls, method, None)
        return not callable(found) or getattr(found, "__isabstractmethod__", False)

    spec = getattr(cls, "spec", None)
    wanted = ["init", "update", "networks"]
    wanted += ["prepare"] * (getattr(spec, "regime", None) == "on-policy")
    missing = [f"{each}({', '.join(METHODS[each])})" for each in wanted if lacks(each)]
    if not issubclass(cls, Learner):
        raise InputError(
            f"{name} is not a learner. Derive it from tutelage.Learner, or from Offline, OffPolicy "
            "or OnPolicy of tutelage.learning"
            + f", and add {', '.join(missing)}" * bool(missing)
            + "."
        )
    if missing:
        raise InputError(f"The learner {name} lacks {' and '.join(missing)}. Add the method.")
    for method in [*wanted, "score"]:
        _check_signature(cls, method, name)
    if not isinstance(spec, Spec):
        raise InputError(
            f"{name}.spec is {spec!r}. Give a tutelage.learning.Spec, or leave it out."
        )
    if not issubclass(cls, base := BASES[spec.regime]):
        raise InputError(
            f"{name}.spec has the regime '{spec.regime}', whose settings it lacks. Derive it from "
            f"tutelage.learning.{base.__name__}."
        )
    _check_fields(cls, name)


def _check_signature(cls: type, method: str, name: str) -> None:
    arguments, found = METHODS[method], inspect.getattr_static(cls, method)
    if not inspect.isfunction(found):
        return
    try:
        inspect.signature(found).bind("self", *arguments)
    except TypeError:
        raise InputError(
            f"{name}.{method} takes {inspect.signature(found)}, but is called as "
            f"{method}(self, {', '.join(arguments)}). Give it those parameters."
        ) from None


def _check_fields(cls: type[Learner], name: str) -> None:
    """A dataclass passes over a default that has no annotation, or no decorator above it."""
    defaults = {field.name: field.default for field in dataclasses.fields(cls)}
    if "spec" in defaults:
        raise InputError(f"{name}.spec is annotated, which makes it a setting. Write `spec = ...`.")
    for each in cls.__mro__:
        annotated = inspect.get_annotations(each).keys() - {"spec"}
        if issubclass(each, Learner) and annotated and "__dataclass_fields__" not in vars(each):
            raise InputError(
                f"The settings of {each.__name__} would be ignored. Put @dataclass(frozen=True) "
                "above the class."
            )
        for key in sorted(vars(each).keys() & defaults.keys() - annotated):
            value = vars(each)[key]
            raise InputError(
                f"{each.__name__}.{key} would be ignored, since it has no annotation. In a frozen "
                f"dataclass, write `{key}: {type(value).__name__} = {value!r}`."
            )


class Checked:
    """Calls a learner's methods, and looks at what each returns."""

    def __init__(self, learner: Any, stored_names: Callable[[Any], Mapping[str, Any]]) -> None:
        self.learner, self._stored_names = learner, stored_names
        self.name = type(learner).__name__

    def init(self, setup: Setup) -> Any:
        state = self._call("init", setup)
        arrays = eqx.filter(state, eqx.is_array)
        for path, leaf in jax.tree.leaves_with_path(arrays):
            if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
                raise InputError(
                    f"{self.name}.init keeps a random key in state{jax.tree_util.keystr(path)}, "
                    "which a checkpoint cannot hold. Each update has a new one in `context.key`."
                )
        for path, leaf in jax.tree.leaves_with_path(state):
            if not (eqx.is_array_like(leaf) or callable(leaf) or isinstance(leaf, str)):
                raise InputError(
                    f"{self.name}.init keeps {_in_words(leaf)} in state{jax.tree_util.keystr(path)}"
                    ", whose changes would be lost. Keep arrays there, in dicts, tuples or Equinox "
                    "modules, and draw random numbers with `context.key`."
                )
        if len(self._stored_names(arrays)) < len(jax.tree.leaves(arrays)):
            raise InputError(
                f"Two arrays of the state from {self.name}.init would be stored under one name. "
                "Rename any field called `learning`, `valuing` or `moments`, or key with a dot."
            )
        self._check_networks(state, setup.blueprint)
        return state

    def update(self, state: Any, batch: Batch, context: UpdateContext) -> Mapping[str, Any]:
        """Gives the metrics."""
        chance = _numpys_chance()
        metrics = self._pair("update", "a dict of metrics", state, batch, context)
        if _numpys_chance() != chance and not context.losses:  # A loss may draw a constant.
            raise InputError(
                f"{self.name}.update draws from numpy.random. It is compiled once, so every call "
                "would get the same numbers. Use jax.random with `context.key`."
            )
        for key, value in metrics.items():
            if not isinstance(key, str) or LOGGED_BY_THE_RUN.fullmatch(key):
                raise InputError(
                    f"{self.name}.update names a metric {key!r}, which the log cannot take. Call "
                    f"it 'policy/{key}'."
                )
            shape = _shape(value.value if isinstance(value, Occasional) else value)
            if shape != ():
                raise InputError(
                    f"{self.name}.update gives the metric '{key}' as {_in_words(value)}. A metric "
                    "is one number, of shape (): take a mean."
                )
        return metrics

    def prepare(self, state: Any, rollout: Batch, envs: int) -> Mapping[str, Any]:
        """Gives the new columns."""
        columns = self._pair("prepare", "a dict of columns", state, rollout, envs)
        for key, column in columns.items():
            if key not in Batch._fields:
                raise InputError(
                    f"{self.name}.prepare gives the column {key!r}, which a batch lacks. "
                    + suggest(key, ["advantage", "value_target", "return_to_go", "log_prob"])
                )
            if (_shape(column) or ())[:1] != rollout.reward.shape:
                raise InputError(
                    f"{self.name}.prepare gives the column '{key}' as {_in_words(column)}. It "
                    f"needs a row for each step of the rollout, here {rollout.reward.shape}."
                )
        return columns

    def score(self, state: Any, batch: Batch) -> None:
        """As for held-out steps, which have no further columns."""
        steps = Batch(batch.obs, batch.action, batch.mask, history=batch.history)
        scores = self._call("score", self._call("networks", state).actor, steps)
        rows = batch.action.discrete.shape[:1]
        if not isinstance(scores, Mapping) or (
            self.learner.spec.stops_early and "loss" not in scores
        ):
            raise InputError(
                f"{self.name}.score gives {_in_words(scores)}. It must give a dict of measures, "
                "with a `loss` if the learner stops early."
            )
        for key, values in scores.items():
            if _shape(values) != rows:
                raise InputError(
                    f"{self.name}.score gives '{key}' as {_in_words(values)}. It needs one number "
                    f"for each row, here the shape {rows}."
                )

    def _pair(self, method: str, second: str, state: Any, *arguments: Any) -> Mapping[str, Any]:
        # On a copy, in case the method changes a dict in place.
        result = self._call(method, jax.tree.map(lambda leaf: leaf, state), *arguments)
        if not (type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping)):
            raise InputError(
                f"{self.name}.{method} gives {_in_words(result)}. It must give a pair: the new "
                f"state, and {second}."
            )
        if difference := first_difference(state, result[0]):
            raise InputError(
                f"{self.name}.{method} changes the form of its state: {difference}. All that "
                "changes must be an array, and keep the place, shape and type that `init` gave it."
            )
        found: Mapping[str, Any] = result[1]
        return found

    def _check_networks(self, state: Any, blueprint: Blueprint) -> None:
        networks = self._call("networks", state)
        if not (isinstance(networks, Networks) and isinstance(networks.actor, Actor)):
            given = networks.actor if isinstance(networks, Networks) else networks
            raise InputError(
                f"{self.name}.networks gives {_in_words(given)}. It must give Networks(actor), "
                "where the actor is the `actor` of a state from `setup.actor_state`."
            )
        held = set(map(id, jax.tree.leaves(state)))
        if not all(id(leaf) in held for leaf in jax.tree.leaves(networks)):
            raise InputError(
                f"{self.name}.networks computes its result. Keep the networks in the state, "
                "change them in `update`, and only pick them out here."
            )
        if networks.critics is not None and not _can_be_shipped(networks.critics, blueprint):
            raise InputError(
                f"{self.name}.networks gives critics that cannot be saved with the policy. Give "
                "`critic_state.network(actor_state)` of critics that value actions, or none."
            )

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.learner, method)(*arguments)
        except (TutelageError, MemoryError):
            raise
        except Exception as error:
            remedy = _remedy(error, arguments)
            raise InputError(
                f"{self.name}.{method} failed{where_in_callee(error)} ({describe(error)}). {remedy}"
            ) from error


def _remedy(error: Exception, arguments: tuple[Any, ...]) -> str:
    batch = next((each for each in arguments if isinstance(each, Batch)), None)
    if isinstance(error, jax.errors.JAXTypeError):
        return "JAX compiles it, so use jax.numpy, and jnp.where or `when` for an `if`."
    if batch is not None and "None" in str(error):
        return (
            "A batch's `mask` may be None, and so is any column of a log that the learner's spec "
            "does not name in `columns`."
        )
    if batch is not None and batch.history is not None:
        return (
            "Correct it there. This policy has a history, so actors and critics need "
            "`batch.inputs`, and a network of your own can take `actor.features(batch.inputs)`."
        )
    return "Correct it there."


def _numpys_chance() -> tuple[int, bytes]:
    _, words, place, *_ = np.random.get_state()  # noqa: NPY002
    return int(place), np.asarray(words).tobytes()


def _can_be_shipped(critics: Any, blueprint: Blueprint) -> bool:
    if not isinstance(critics, Critics) or critics.trunk is None:
        return False
    width = critics.trunk.width + blueprint.beside_features(of_actions=True)
    return not critics.per_choice and critics.memory is None and critics.inputs == width


def _shape(value: Any) -> tuple[int, ...] | None:
    return jnp.shape(value) if eqx.is_array_like(value) else None


def _in_words(value: Any) -> str:
    value = value.value if isinstance(value, Occasional) else value
    if (shape := _shape(value)) is not None:
        return f"an array of shape {shape}"
    if type(value) is tuple:
        return f"({', '.join(type(each).__name__ for each in value)})"
    return "None" if value is None else f"an object of type {type(value).__name__}"
