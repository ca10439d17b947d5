"""What a Learner builds its first state from."""

from collections.abc import Callable
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from tutelage.core.batch import Batch
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.core.spaces import Space
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.chunk_flow import ChunkFlow, FlowSize
from tutelage.nets.critics import Critics
from tutelage.nets.layers import Layers
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.picker import Picker, PickerSize
from tutelage.nets.prior import fit_prior
from tutelage.nets.trunk import StandardTrunk, with_frozen
from tutelage.parts.context import ActorState
from tutelage.parts.critic_state import CriticState
from tutelage.parts.side_losses import SideLoss, first_owned
from tutelage.parts.table import standardize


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

    @property
    def observation_space(self) -> Space:
        return self.blueprint.observations.space

    @property
    def dimensions(self) -> int:
        """How many continuous numbers an action has."""
        return self.blueprint.actions.dimensions

    @property
    def branches(self) -> tuple[int, ...]:
        """How many choices each discrete part of an action has."""
        return self.blueprint.actions.branches

    @property
    def policy(self) -> Form:
        """The run's `policy.*` settings."""
        return self.blueprint.form

    def key(self) -> PRNGKeyArray:
        """A new one at each call."""
        return jax.random.key(int(self.rng.integers(2**31)))

    def actor_state(
        self, layers: Layers, squashed: bool = False, valued: bool = False, whitened: bool = False
    ) -> ActorState:
        """A `squashed` actor adds its noise before the tanh, and a `valued` one is its own critic.
        A new head that chooses moves may be `whitened` by the run's data."""
        actor = self.start or self.blueprint.actor(layers, self.rng)
        plain = isinstance(actor.trunk, StandardTrunk)
        if whitened and self.start is None and actor.lens and plain and self.sample is not None:
            obs = np.asarray(standardize(*self.sample()).obs, float)
            lens = actor.lens.whitening(obs, self.policy.window)
            actor = eqx.tree_at(lambda actor: actor.lens, actor, lens)
        return self._in_training(actor.fitted_with(squashed, valued, self.rng))

    def flow_state(self, width: int, blocks: int) -> ActorState:
        """An actor that is a flow over whole chunks. A new one's prior is fitted to the data."""
        size = FlowSize(width, blocks)
        if self.start is not None and self.start.flow_size != size:
            raise InputError(
                "--algo flow can only start from a policy that it has trained, with the same "
                "learner.width and learner.blocks. Leave those out, or leave out --init."
            )
        actor = self.start or self.blueprint.actor(Layers((), "silu"), self.rng, size)
        if self.start is None and self.sample is not None:
            prior = fit_prior(actor, *self.sample(), self.blueprint)
            actor = eqx.tree_at(lambda actor: actor.flow.prior, actor, prior)
        return self._in_training(actor)

    def picking_actor(
        self, proposals: int, spread: float, layers: Layers, critics: int
    ) -> tuple[Actor, Critics]:
        """The flow to start from, with critics that pick among its chunks, and a state value. All
        of these critics take the actor's last hidden layer."""
        actor, form = self.start, self.policy
        assert actor is not None and isinstance(actor.flow, ChunkFlow)
        if actor.picker is None:
            size = PickerSize(proposals, form.actions_taken, layers, critics)
            actor = actor.with_picker(Picker(actor.flow, form.chunk, size, spread, self.rng))
        return actor, Critics(None, actor.body.width, layers, 1, self.rng)

    def critic_state(
        self,
        actor: Actor,
        layers: Layers,
        count: int = 2,
        of_actions: bool = True,
        per_choice: bool = False,
    ) -> CriticState:
        """So many of Q(s, a), or without `of_actions` of V(s). With `per_choice`, Q has an output
        for each discrete choice, and beside a recurrent actor a memory of its own."""
        blueprint, old, shared = self.blueprint, self.start_critics, self.blueprint.shares_trunk
        if per_choice and (self.branches or self.policy.is_recurrent):
            return CriticState.init(blueprint.soft_critics(actor, layers, count, self.rng), shared)
        critics = blueprint.critics(actor, layers, count, of_actions, self.rng)
        if of_actions and old and (old.bodies[0].layers, len(old.bodies)) == (layers, count):
            critics = old.with_trunk(actor.trunk) if shared else old
        return CriticState.init(critics, shared)

    def _in_training(self, actor: Actor) -> ActorState:
        trunk = with_frozen(actor.trunk, self.blueprint.frozen)
        actor = eqx.tree_at(lambda actor: actor.trunk, actor, trunk)
        owned = {
            loss.name: first_owned(loss.name, loss.part, self.blueprint, actor, self.rng)
            for loss in self.losses
        }
        return ActorState.init(actor, owned, self.losses)
