"""Behaviour cloning: supervised learning of the demonstrated action."""

from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array, Float

from tutelage.core.batch import Batch
from tutelage.core.fields import Count, Positive, Size, Weight
from tutelage.maths.losses import Objective, imitation
from tutelage.nets.actor import Actor
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.nets.policy import Networks
from tutelage.parts.optimize import Adam, Metrics, annealed, averaged
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick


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

        rate = self.learning_rate * annealed(tick.updates, self.anneal_updates)
        learning, metrics = tick.improve(Adam(rate, self.weight_decay), loss, state.learning, batch)
        average = averaged(state.average, learning.actor, tick.updates)
        return BCState(learning, average), metrics | {"learning_rate": rate}

    def score(self, actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
        """The loss of each row, with other measures. Held-out episodes are judged by it too."""
        return imitation(actor(batch.obs, batch.mask), batch.action, self.objective)

    def networks(self, state: BCState) -> Networks:
        return Networks(state.average)
