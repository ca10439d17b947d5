"""The network that tells demonstrated steps from the policy's."""

from typing import Literal, NamedTuple, TypeAlias

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core.batch import Batch
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import action_vector
from tutelage.nets.layers import MLP, Dense, Layers
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.trunk import StandardTrunk

Inputs: TypeAlias = Literal["states", "pairs", "actions"]
"""The observation alone; with the next one; or with the action."""

DoneFlag: TypeAlias = Literal["none", "terminated", "ended"]
"""No flag; one on steps that terminate; or one on every episode's last step."""


class Evidence(NamedTuple):
    """Steps as floats throughout, so that two can be blended and a gradient taken."""

    views: list[list[Float[Array, "rows *shape"]]]
    """The leaves of each observation."""
    rest: Float[Array, "rows width"]


class Discriminator(eqx.Module):
    """Trunk, hidden layers, perhaps a linear code, and the logit of "demonstrated"."""

    trunk: StandardTrunk
    body: MLP
    coder: Dense | None
    head: Dense
    inputs: Inputs = eqx.field(static=True)
    done_flag: DoneFlag = eqx.field(static=True)
    branches: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        blueprint: Blueprint,
        inputs: Inputs,
        done_flag: DoneFlag,
        camera_width: int,
        layers: Layers,
        code_size: int | None,
        rng: np.random.Generator,
    ):
        self.inputs, self.done_flag, self.branches = inputs, done_flag, blueprint.actions.branches
        self.trunk = StandardTrunk(
            blueprint.observations, rng, blueprint.pixel_ranges, camera_width=camera_width
        )
        action = blueprint.actions.dimensions + sum(self.branches)
        more = {"states": 0, "pairs": self.trunk.width, "actions": action}[inputs]
        self.body = MLP(self.trunk.width + more + (done_flag != "none"), layers, rng)
        self.coder = None if code_size is None else Dense(self.body.width, code_size, rng, gain=0.1)
        self.head = Dense(code_size or self.body.width, 1, rng)

    def evidence(self, batch: Batch, normalizer: Normalizer) -> Evidence:
        """From raw rows, whoever made them. Actions count as the environment got them."""
        seen = [batch.obs, batch.next_obs] if self.inputs == "pairs" else [batch.obs]
        rest = [jnp.zeros((len(batch.terminated), 0))]
        if self.inputs == "actions":
            rest.append(action_vector(batch.action, self.branches))
        if self.done_flag != "none":
            rest.append((batch.ended if self.done_flag == "ended" else batch.terminated)[:, None])
        views = [self.trunk.sense(normalizer(obs)) for obs in seen]
        return Evidence(views, jnp.concatenate(rest, axis=1))

    def code(self, evidence: Evidence) -> Float[Array, "rows code"]:
        features = [*map(self.trunk.encode, evidence.views), evidence.rest]
        hidden = self.body(jnp.concatenate(features, axis=1))
        return hidden if self.coder is None else self.coder(hidden)

    def __call__(self, evidence: Evidence) -> Float[Array, " rows"]:
        return self.head(self.code(evidence))[:, 0]
