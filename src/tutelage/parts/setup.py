"""What a Learner builds its first state from."""

from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np

from tutelage.core import spaces
from tutelage.core.errors import InputError, describe
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import Critics
from tutelage.nets.foreign import Foreign
from tutelage.nets.layers import Layers
from tutelage.parts.context import ActorState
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

    def actor_state(
        self, layers: Layers, squashed: bool = False, valued: bool = False
    ) -> ActorState:
        actor = self.blueprint.actor(layers, self.rng) if self.start is None else self.start
        actor = actor.fitted_with(squashed, valued, self.rng)
        loss_params = {
            loss.name: own_parameters(loss, self.blueprint, actor, self.rng) for loss in self.losses
        }
        return ActorState.begin(actor, loss_params, self.losses)

    def critics(self, actor: Actor, layers: Layers, count: int, of_actions: bool) -> Critics:
        fresh, old = (
            self.blueprint.critics(actor, layers, count, of_actions, self.rng),
            self.start_critics,
        )
        if (
            of_actions
            and old is not None
            and (old.bodies[0].layers, len(old.bodies)) == (layers, count)
        ):
            return eqx.tree_at(lambda c: c.trunk, old, fresh.trunk) if old.shared else old
        return fresh

    def require_bounded_continuous(self, learner: str, otherwise: str = "ppo") -> None:
        """`otherwise` is a learner of the same kind that takes any actions."""
        codec = self.blueprint.actions
        if codec.branches:
            discrete = "" if codec.dimensions else "dqn or " if otherwise == "ppo" else "cql or "
            raise InputError(
                f"{learner} takes continuous actions only, and these are "
                f"{spaces.summary(codec.space)}. Use --algo {discrete}{otherwise}."
            )
        if not codec.bounded.all():
            raise InputError(
                f"{learner} squashes actions into their bounds, but dimension "
                f"{codec.bounded.argmin()} of {spaces.summary(codec.space)} lacks one. "
                f"Set action_bounds=[LOW,HIGH], or use --algo {otherwise}."
            )


def own_parameters(
    loss: SideLoss, blueprint: Blueprint, actor: Actor, rng: np.random.Generator
) -> Foreign:
    if not hasattr(loss.part, "init"):
        return Foreign(None)
    # From a generator of its own, so that adding a Loss changes no other first weight.
    key = jax.random.key(int(rng.spawn(1)[0].integers(2**31)))
    try:
        return Foreign(loss.part.init(blueprint.inputs.space, actor.feature_width, key))
    except Exception as error:
        raise InputError(
            f"The loss '{loss.name}' failed to start ({describe(error)}). "
            "It is called as init(observation_space, feature_width, key)."
        ) from error
