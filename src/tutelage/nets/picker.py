"""Critics on chunks, which pick the best of a flow's proposals."""

from dataclasses import dataclass
from typing import Annotated

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.core.batch import Action
from tutelage.core.fields import Size
from tutelage.maths.distributions import by_branch
from tutelage.nets.chunk_flow import ChunkFlow
from tutelage.nets.critics import Critics, Ensemble
from tutelage.nets.layers import Layers, parameter


@dataclass(frozen=True)
class PickerSize:
    proposals: Annotated[int, Meta(ge=1, le=256)]
    execute: Size
    """How many actions of a chunk the critics value."""
    layers: Layers
    critics: Ensemble


class Picker(eqx.Module):
    """Each proposal is drawn from the policy's noise plus an offset of its own. So the policy takes
    the same noise as its flow, and still has a choice where that noise is 0.

    The first offset is 0, and untrained critics value everything alike, so a new picker takes the
    chunk that the flow alone would have drawn.
    """

    offsets: Float[Array, "proposals numbers"]
    critics: Critics
    columns: tuple[int, ...] = eqx.field(static=True)
    """Which numbers of a chunk belong to the actions that are executed."""
    size: PickerSize = eqx.field(static=True)

    def __init__(
        self, flow: ChunkFlow, chunk: int, size: PickerSize, spread: float, rng: np.random.Generator
    ):
        offsets = spread * rng.standard_normal((size.proposals, flow.noise_width))
        offsets[0] = 0
        choices = sum(flow.branches)
        parts = np.split(np.arange(flow.noise_width), [flow.noise_width - choices])
        executed = [part[: len(part) // chunk * size.execute] for part in parts]
        self.offsets, self.size = parameter(offsets), size
        self.columns = tuple(np.concatenate(executed).tolist())
        width = len(flow.prior.weight) + len(self.columns)
        self.critics = Critics(None, width, size.layers, size.critics, rng, gain=0)

    @property
    def has_learned(self) -> bool:
        return any(np.any(head.weight) for head in self.critics.heads)

    def executed(
        self, flow: ChunkFlow, features: Float[Array, "rows features"], chunk: Action
    ) -> Float[Array, "rows executed"]:
        """As the critics see a chunk: in the flow's own units, which show small differences."""
        return flow.residual(features, chunk)[:, np.array(self.columns)]

    def propose(
        self,
        flow: ChunkFlow,
        bounded: tuple[bool, ...],
        features: Float[Array, "rows features"],
        noise: Float[Array, "rows numbers"],
    ) -> tuple[Float[Array, "rows proposals numbers"], Float[Array, "rows proposals"]]:
        """The chunks as the flow gives them, and their values."""
        starts = noise[:, None] + self.offsets[None]
        features = jnp.repeat(features, len(self.offsets), axis=0)
        drawn = flow(features, starts.reshape(-1, flow.noise_width))
        limit = np.where(bounded, 1, np.inf).astype(np.float32)[None]
        continuous, scores = jnp.split(drawn, [len(bounded)], axis=1)
        chunks = Action(continuous.clip(-limit, limit), by_branch(scores, flow.branches).argmax(2))
        values = self.critics.judge(features, self.executed(flow, features, chunks)).mean(axis=0)
        return drawn.reshape(starts.shape), values.reshape(starts.shape[:2])

    def __call__(
        self,
        flow: ChunkFlow,
        bounded: tuple[bool, ...],
        features: Float[Array, "rows features"],
        noise: Float[Array, "rows numbers"],
    ) -> Float[Array, "rows numbers"]:
        drawn, values = self.propose(flow, bounded, features, noise)
        return drawn[jnp.arange(len(drawn)), values.argmax(axis=1)]
