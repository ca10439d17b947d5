"""What a Learner builds its first state from."""

from collections.abc import Callable
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np

from tutelage.core.batch import Batch
from tutelage.core.errors import InputError, describe
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.chunk_flow import FlowSize
from tutelage.nets.critics import Critics
from tutelage.nets.foreign import Foreign
from tutelage.nets.layers import Layers
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.trunk import with_frozen
from tutelage.parts.context import ActorState
from tutelage.parts.critic_state import CriticState
from tutelage.parts.side_losses import SideLoss


@dataclass(frozen=True)
class Setup:
    blueprint: Blueprint
    rng: np.random.Generator
    losses: tuple[SideLoss, ...] = ()
    start: Actor | None = None
    """Another run's Actor, to go on from."""
    start_critics: Critics | None = None
    """An earlier stage's, which go on too if they have the shape that is asked for."""
    sample: Callable[[], tuple[Batch, Normalizer]] | None = None
    """Gives some thousands of steps from all over the run's data, and what standardises them."""

    def actor_state(
        self,
        layers: Layers,
        squashed: bool = False,
        valued: bool = False,
        flow_size: FlowSize | None = None,
    ) -> ActorState:
        actor = self.start or self.blueprint.actor(layers, self.rng, flow_size)
        actor = actor.fitted_with(squashed, valued, self.rng)
        trunk = with_frozen(actor.trunk, self.blueprint.frozen)
        actor = eqx.tree_at(lambda actor: actor.trunk, actor, trunk)
        loss_params = {
            loss.name: own_parameters(loss, self.blueprint, actor, self.rng) for loss in self.losses
        }
        return ActorState.init(actor, loss_params, self.losses)

    def critic_state(
        self, actor: Actor, layers: Layers, count: int, of_actions: bool
    ) -> CriticState:
        critics = self.blueprint.critics(actor, layers, count, of_actions, self.rng)
        old, shared = self.start_critics, self.blueprint.shares_trunk
        if of_actions and old and (old.bodies[0].layers, len(old.bodies)) == (layers, count):
            critics = old.with_trunk(actor.trunk) if shared else old
        return CriticState.init(critics, shared)


def own_parameters(
    loss: SideLoss, blueprint: Blueprint, actor: Actor, rng: np.random.Generator
) -> Foreign:
    if not hasattr(loss.part, "init"):
        return Foreign(None)
    # From a generator of its own, so that adding a Loss changes no other first weight.
    key = jax.random.key(int(rng.spawn(1)[0].integers(2**31)))
    try:
        return Foreign(loss.part.init(blueprint.observations.space, actor.feature_width, key))
    except Exception as error:
        raise InputError(
            f"The loss '{loss.name}' failed to start ({describe(error)}). "
            "It is called as init(observation_space, feature_width, key)."
        ) from error
