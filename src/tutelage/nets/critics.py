"""Networks that value states, or states with actions."""

from typing import Annotated, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.core.batch import Action, History, Inputs
from tutelage.nets.layers import MLP, Dense, Layers
from tutelage.nets.memory import Memory
from tutelage.nets.trunk import Trunk, encode

Ensemble: TypeAlias = Annotated[int, Meta(ge=1, le=64)]


class Critics(eqx.Module):
    """An ensemble on one trunk. Past actions, the actor's recurrent state and the action to be
    valued join the trunk's features. Critics with a `memory` carry a state of their own instead."""

    trunk: Trunk | None
    """None while critics in training share the actor's, and in those that are given features."""
    bodies: tuple[MLP, ...]
    heads: tuple[Dense, ...]
    memory: Memory | None
    branches: tuple[int, ...] = eqx.field(static=True)
    """Those of the actions that they value."""
    per_choice: bool = eqx.field(static=True)
    """Whether they have an output for every choice, rather than take the choices as inputs."""

    def __init__(
        self,
        trunk: Trunk | None,
        more: int,
        layers: Layers,
        count: int,
        rng: np.random.Generator,
        gain: float = 0.3,
        per_choice: bool = False,
        memory: Memory | None = None,
        branches: tuple[int, ...] = (),
    ):
        """`more` is how many numbers join the trunk's features. `gain` is that of the heads."""
        self.memory, self.branches, self.per_choice = memory, branches, per_choice
        outputs = len(branches) * max(branches) if per_choice else 1
        self.trunk, width = trunk, more + (0 if trunk is None else trunk.width)
        self.bodies = tuple(MLP(width, layers, rng) for _ in range(count))
        self.heads = tuple(Dense(body.width, outputs, rng, gain) for body in self.bodies)

    def __call__(
        self,
        obs: Inputs,
        action: Action | Float[Array, "rows dims"] | None = None,
        first: int | None = None,
    ) -> Float[Array, "critics rows"]:
        """The values of all critics, or of the `first` few. Where an action is all continuous, its
        array will do."""
        if type(action) is tuple:
            raise TypeError(
                "the action is a tuple; `sample` gives an action and its log-probability"
            )
        if isinstance(action, Action) and self.per_choice:
            taken = jax.nn.one_hot(action.discrete, max(self.branches))
            return self.expected(obs, action.continuous, taken)[:first]
        if isinstance(action, Action):
            action = action_vector(action, self.branches)
        features = self.features(obs)
        if (more := self.inputs - features.shape[1]) != (0 if action is None else action.shape[-1]):
            raise TypeError(
                f"these critics take {f'an action of width {more}' if more else 'no action'}"
            )
        return self.judge(features, action, first)

    @property
    def inputs(self) -> int:
        """How many numbers each critic takes."""
        return len((*self.bodies[0].linear, self.heads[0])[0].weight)

    def expected(
        self,
        obs: Inputs,
        continuous: Float[Array, "rows dims"] | None,
        chances: Float[Array, "rows branches widest"] | None,
    ) -> Float[Array, "critics rows"]:
        """For critics with an output for every choice: the value if choices are made by these
        chances. An action's value is the mean of its choices' outputs (Tavakoli et al., 2018)."""
        if chances is None or not chances.size:
            return self(obs, continuous)
        assert continuous is not None
        x, weights = jnp.hstack([self.features(obs), continuous]), chances.reshape(len(chances), -1)
        pairs = zip(self.bodies, self.heads, strict=True)
        sums = [jnp.sum(head(body(x)) * weights, axis=1) for body, head in pairs]
        return jnp.stack(sums) / chances.shape[1]

    def remember(self, obs: History) -> Float[Array, "rows state"]:
        """Their own recurrent state after each row."""
        assert self.trunk is not None and self.memory is not None
        return self.memory(encode(self.trunk, obs), obs.memory, obs.restarts)

    def features(self, obs: Inputs) -> Float[Array, "rows width"]:
        assert self.trunk is not None
        features = encode(self.trunk, obs)
        if not isinstance(obs, History):
            return features
        if self.memory is not None:
            memory: Array | None = self.memory.output(
                self.memory(features, obs.memory, obs.restarts)
            )
        else:
            memory = None if obs.memory is None else jnp.tanh(obs.memory)  # An LSTM's has no bound.
        return jnp.hstack([x for x in (features, obs.older_actions, memory) if x is not None])

    def with_trunk(self, trunk: Trunk | None) -> "Critics":
        changed: Critics = eqx.tree_at(lambda c: c.trunk, self, trunk, is_leaf=lambda x: x is None)
        return changed

    def judge(
        self,
        features: Float[Array, "rows width"],
        action: Float[Array, "*critics rows dims"] | None,
        first: int | None = None,
    ) -> Float[Array, "critics rows"]:
        """From the trunk's features. Each critic may be given actions of its own."""
        values = []
        for number, (body, head) in enumerate(zip(self.bodies[:first], self.heads, strict=False)):
            own = [] if action is None else [action[number] if action.ndim == 3 else action]
            values.append(head(body(jnp.concatenate([features, *own], axis=1)))[:, 0])
        return jnp.stack(values)


def action_vector(action: Action, branches: tuple[int, ...]) -> Float[Array, "rows dims"]:
    """The continuous part, then each branch's choice as a one-hot."""
    choices = zip(action.discrete.T, branches, strict=True)
    return jnp.concatenate(
        [action.continuous, *(jax.nn.one_hot(*pair) for pair in choices)], axis=1
    )
