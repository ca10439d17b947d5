"""Behaviour cloning: supervised learning of the demonstrated action.

The learning rate is annealed by the number of updates made, not by the share of the run that is
over, and the policy is an average of recent weights (Shamir and Zhang, 2013). So a run is good
wherever it stops, and one that is extended equals one that was planned longer.
"""

from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array, Float

from tutelage.core.batch import Batch
from tutelage.core.fields import Count, Positive, Size, Weight
from tutelage.maths.losses import Objective, imitation
from tutelage.nets.actor import Actor
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.nets.policy import Networks
from tutelage.parts.optimize import Adam, Metrics, follow
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick

RECENCY = 20
"""The average reaches back over about one part in this many of the updates made."""


class BCState(NamedTuple):
    learning: Learning
    average: Actor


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

    def init(self, setup: Setup) -> BCState:
        learning = setup.learning(Layers(self.hidden, self.activation, self.layer_norm))
        return BCState(learning, learning.actor)

    def update(self, state: BCState, batch: Batch, tick: Tick) -> tuple[BCState, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            means = {name: rows.mean() for name, rows in self.score(actor, batch).items()}
            return means["loss"], {f"policy/{name}": mean for name, mean in means.items()}

        rate = self.learning_rate / (1 + tick.updates / self.anneal_updates)
        learning, metrics = tick.improve(Adam(rate, self.weight_decay), loss, state.learning, batch)
        average = follow(state.average, learning.actor, RECENCY / (RECENCY + tick.updates))
        return BCState(learning, average), metrics | {"learning_rate": rate}

    def score(self, actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
        """The loss of each row, with other measures. Held-out episodes are judged by it too."""
        return imitation(actor(batch.obs, batch.mask), batch.action, self.objective)

    def networks(self, state: BCState) -> Networks:
        return Networks(state.average)
