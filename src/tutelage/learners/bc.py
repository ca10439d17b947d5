"""Behaviour cloning (Pomerleau, 1989): supervised learning of the demonstrated action.

The learning rate is annealed by the number of updates made, not by the share of the run that is
over, and the policy is an average of recent weights (Shamir and Zhang, 2013). So a run is good
wherever it stops, and one that is extended equals one that was planned longer.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from tutelage.core.batch import Batch
from tutelage.core.fields import Count, Positive, Size, Weight
from tutelage.maths.losses import Objective, imitation
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.parts.interfaces import Metrics, Tick
from tutelage.parts.optimize import adam, begin, descend, follow

RECENCY = 20
"""The average reaches back over about one part in this many of the updates made."""


class BCState(NamedTuple):
    actor: Actor
    average: Actor
    moments: Any


@dataclass(frozen=True)
class BC:
    objective: Objective = "squared_error"
    """For continuous actions. Discrete branches always use cross-entropy."""
    batch_size: Size = 128
    learning_rate: Positive = 3e-3
    anneal_updates: Count = 3000
    """After t updates the rate is learning_rate / (1 + t / anneal_updates)."""
    weight_decay: Weight = 0.03
    hidden: Hidden = (64, 64)
    activation: Activation = "tanh"
    layer_norm: bool = False

    def init(self, blueprint: Blueprint, rng: np.random.Generator) -> BCState:
        actor = blueprint.actor(Layers(self.hidden, self.activation, self.layer_norm), rng)
        return BCState(actor, actor, begin(self._optimizer, actor))

    def update(self, state: BCState, batch: Batch, tick: Tick) -> tuple[BCState, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            means = {name: rows.mean() for name, rows in self.score(actor, batch).items()}
            return means["loss"], {f"cloning/{name}": mean for name, mean in means.items()}

        actor, moments, metrics = descend(self._optimizer, loss, state.actor, state.moments)
        average = follow(state.average, actor, RECENCY / (RECENCY + tick.updates))
        metrics["learning_rate"] = self._rate(tick.updates)
        return BCState(actor, average, moments), metrics

    def score(self, actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
        return imitation(actor(batch.obs, batch.mask), batch.action, self.objective)

    def actor(self, state: BCState) -> Actor:
        return state.average

    def _rate(self, updates: Int[Array, ""]) -> Float[Array, ""]:
        return self.learning_rate / (1 + updates / self.anneal_updates)

    @property
    def _optimizer(self) -> Any:
        return adam(self._rate, self.weight_decay)
