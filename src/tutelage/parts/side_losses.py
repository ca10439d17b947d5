"""Losses that join a learner's own: what one sees, and how it is weighed."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core.batch import Action, Batch, History, Inputs
from tutelage.core.errors import InputError, describe, where_in_callee
from tutelage.core.fields import Natural, Positive, Size, Weight
from tutelage.maths.distributions import Distribution
from tutelage.maths.schedules import fade
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import Critics
from tutelage.nets.foreign import Foreign
from tutelage.parts.flat import first_difference
from tutelage.parts.optimize import Metrics, with_metrics


class LossFailed(InputError):
    """A user's Loss has raised an exception."""


class Owned(NamedTuple):
    """What a Loss keeps from one update to the next."""

    params: Any
    """Trained with the actor."""
    state: Any
    """Changed only by the Loss itself."""


class LossInput:
    """What a Loss is called with. Observations in it are standardised, and actions are in the
    policy's units, as `continuous` and `discrete` columns."""

    def __init__(
        self,
        loss: Float[Array, ""],
        batch: Batch,
        actor: Actor,
        critics: Critics | None,
        owned: Owned,
        key: Array,
        draw_demos: Callable[[], Batch],
    ) -> None:
        self.loss = loss
        """The learner's own loss on the batch."""
        self.batch = batch
        self._actor, self._critics = actor, critics
        self.actor: Any = actor if batch.history is None else self._with_history
        """Maps (obs, mask) to a distribution with `mode`, `sample`, `log_prob` and `entropy`."""
        self.params, self.state = owned
        self.key = key
        self._draw_demos = draw_demos

    @cached_property
    def demos(self) -> Batch:
        """A fresh batch of demonstrations."""
        return self._draw_demos()

    @cached_property
    def features(self) -> Float[Array, "rows features"]:
        """The trunk's features of the batch."""
        return self._actor.features(self.batch.inputs)

    @cached_property
    def next_features(self) -> Float[Array, "rows features"]:
        """Those of the observations that followed."""
        if self.batch.next_obs is None:
            raise TypeError("the batch has no next observations")
        return self._actor.features(self.batch.next_inputs)

    def critics(self, obs: Inputs, action: Action | None = None) -> Float[Array, "critics rows"]:
        """The learner's values. Gradients reach the action, and not the critics' weights."""
        obs = obs if self.batch.history is None else self._inputs(obs)
        if self._critics is not None:
            return self._critics(obs, action)
        if self._actor.baseline is None or action is None:
            raise InputError(
                "A loss asks for `critics`, and this learner provides none. Those of sac, td3, "
                "dqn, cql and iql take an action, and those of ppo take none. A learner of your "
                "own passes them to `update_actor`."
            )
        q: Array = jax.lax.stop_gradient(self._actor).q_values(obs, action.discrete)
        return q[None]

    def _with_history(self, obs: Inputs, mask: Any = None) -> Distribution:
        return self._actor(self._inputs(obs), mask)

    def _inputs(self, obs: Inputs) -> Inputs:
        """Observations get the history that they came with. Others, such as perturbed ones, take
        the place of the batch's."""
        for batch in filter(None, [vars(self).get("demos"), self.batch]):
            if obs is batch.obs or obs is batch.next_obs:
                return batch.inputs if obs is batch.obs else batch.next_inputs
        return obs if isinstance(obs, History) else self.batch.inputs._replace(obs=obs)


@dataclass(frozen=True)
class LossSettings:
    """The settings that every Loss has."""

    weight: Weight = 1.0
    """The factor that the loss is multiplied by, or in the mode `separate` its learning rate."""
    mode: Literal["joint", "separate"] = "joint"
    """Whether the loss is added to the learner's (`joint`), or takes a gradient step with an Adam
    of its own after each of the actor's (`separate`)."""
    learning_rate: Positive = 3e-4
    """The learning rate of the loss's own gradient step, in the mode `separate`."""
    fade_steps: Natural = 0
    """Over how many steps the weight, or a separate step's learning rate, falls linearly to 0. With
    0 it stays."""
    batch_size: Size = 512
    """How many demonstrated steps the loss is given at each update."""


@dataclass(frozen=True)
class SideLoss:
    name: str
    part: Any
    """Maps a LossInput to a scalar, perhaps followed by a dict of metrics and its next state."""
    joining: LossSettings
    demos: str
    """The name of its table of demonstrations."""

    @property
    def replaces(self) -> bool:
        return bool(getattr(self.part, "replaces_loss", False))

    def weight(self, steps: Array, tether: Array | None) -> Float[Array, ""]:
        faded = self.joining.weight * fade(steps, self.joining.fade_steps, final=0.0)
        imitates = getattr(self.part, "imitates", False)
        return faded * tether if tether is not None and imitates else faded

    def __call__(self, given: LossInput) -> tuple[Float[Array, ""], Metrics, Any]:
        """The loss, its metrics, and its next state."""
        try:
            result, state = self.part(given), given.state
            if isinstance(result, tuple) and len(result) == 3:
                value, metrics, state = result
                result = value, metrics
            value, metrics = with_metrics(result)
            named = {f"{self.name}/{k}": jnp.mean(v) for k, v in {"loss": value, **metrics}.items()}
        except InputError:
            raise
        except Exception as error:
            lacking = "A column that the data lacks, such as `reward`, is None. "
            raise LossFailed(
                f"The loss '{self.name}' failed{where_in_callee(error)} ({describe(error)}). "
                f"{lacking * ('None' in str(error))}It must give one number, or a number and a "
                "dict of metrics, using JAX operations only."
            ) from error
        if difference := first_difference(given.state, state):
            raise InputError(
                f"The loss '{self.name}' changed the form of its state: {difference}. Return one "
                "like that of its `init_state(params)`."
            )
        return value, named, state


def first_owned(
    name: str, part: Any, blueprint: Blueprint, actor: Actor, rng: np.random.Generator
) -> Owned:
    """With each half in a Foreign."""
    params = state = None
    try:
        if hasattr(part, "init"):
            # From a generator of its own, so that adding a Loss changes no other first weight.
            key = jax.random.key(int(rng.spawn(1)[0].integers(2**31)))
            given = [blueprint.observations.space, actor.feature_width, key]
            params = _started(part.init, given, blueprint.actions.space)
        if hasattr(part, "init_state"):
            state = part.init_state(params)
    except Exception as error:
        raise InputError(
            f"The loss '{name}' failed to start ({describe(error)}). It is called as "
            "init(observation_space, feature_width, key), with `action_space` if it has such a "
            "parameter, and then as init_state(params)."
        ) from error
    return Owned(Foreign(params), Foreign(state))


def _started(init: Callable[..., Any], given: list[Any], action_space: Any) -> Any:
    names = list(inspect.signature(init).parameters)
    if "action_space" not in names:
        return init(*given)
    others = (name for name in names if name != "action_space")
    return init(**dict(zip(others, given, strict=False)), action_space=action_space)
