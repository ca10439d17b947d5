"""Losses that join a learner's own: what one sees, and how it is weighed."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from tutelage.core.batch import Batch, History, Inputs
from tutelage.core.errors import InputError, describe
from tutelage.core.fields import Natural, Positive, Size, Weight
from tutelage.maths.distributions import Distribution
from tutelage.maths.schedules import fade
from tutelage.nets.actor import Actor
from tutelage.parts.optimize import Metrics


class LossInput:
    """What a Loss is called with. Observations in it are standardised, and actions are in the
    policy's units, as `continuous` and `discrete` columns."""

    def __init__(
        self,
        loss: Float[Array, ""],
        batch: Batch,
        actor: Actor,
        params: Any,
        key: Array,
        draw_demos: Callable[[], Batch],
    ) -> None:
        self.loss = loss
        """The learner's own loss on the batch."""
        self.batch = batch
        self._actor = actor
        self.actor: Any = actor if batch.history is None else self._with_history
        """Maps (obs, mask) to a distribution with `mode`, `sample`, `log_prob` and `entropy`."""
        self.params = params
        """What the Loss's `init` returned, as trained so far."""
        self.key = key
        self._draw_demos = draw_demos

    @cached_property
    def demos(self) -> Batch:
        """A fresh batch of demonstrations: `obs`, `action` and `mask`."""
        return self._draw_demos()

    @cached_property
    def features(self) -> Float[Array, "rows features"]:
        """The trunk's features of the batch."""
        return self._actor.features(self.batch.inputs)

    def _with_history(self, obs: Inputs, mask: Any = None) -> Distribution:
        """Observations get the history that they came with. Others, such as perturbed ones, take
        the place of the batch's."""
        batch, demos = self.batch, vars(self).get("demos")
        assert batch.history is not None
        if obs is batch.next_obs:
            obs = batch.next_inputs
        elif demos is not None and obs is demos.obs:
            obs = demos.inputs
        elif not isinstance(obs, History):
            obs = batch.history._replace(obs=obs)
        return self._actor(obs, mask)


@dataclass(frozen=True)
class LossSettings:
    """The settings that every Loss has."""

    weight: Weight = 1.0
    """The factor that the loss is multiplied by."""
    mode: Literal["joint", "separate"] = "joint"
    """Whether the loss is added to the learner's (`joint`), or takes a gradient step of its own
    with its own Adam (`separate`)."""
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
    """Maps a LossInput to a scalar, or to a scalar and a dict of metrics."""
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

    def __call__(self, given: LossInput) -> tuple[Float[Array, ""], Metrics]:
        try:
            result = self.part(given)
            value, metrics = result if isinstance(result, tuple) else (result, {})
            if jnp.shape(value) != ():
                raise TypeError(f"it gave the shape {jnp.shape(value)}; take a mean")
            named = {"loss": value, **metrics}
            return value, {f"{self.name}/{key}": jnp.mean(item) for key, item in named.items()}
        except InputError:
            raise
        except Exception as error:
            line = traceback.extract_tb(error.__traceback__)[1:2]
            where = "".join(f" at {frame.filename}:{frame.lineno}" for frame in line)
            raise InputError(
                f"The loss '{self.name}' failed{where} ({describe(error)}). It must give one "
                "number, or a number and a dict of metrics, using JAX operations only."
            ) from error
