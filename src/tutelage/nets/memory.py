"""Recurrent cells: the GRU (Cho et al., 2014) and the LSTM (Hochreiter and Schmidhuber, 1997)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tutelage.core.form import Form
from tutelage.nets.layers import Dense, parameter


class Memory(eqx.Module):
    """Its state is the output h, followed in an LSTM by the cell c. It starts from zeros."""

    inputs: Dense
    """To the gates side by side: keep, reset and candidate; or keep, write, candidate and read."""
    recurrent: Float[Array, "size gates"]
    kind: str = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def __init__(self, features: int, form: Form, rng: np.random.Generator):
        self.kind, self.size = form.memory, form.memory_size
        width = (3 if self.kind == "gru" else 4) * self.size
        # Time scales start from one step to a whole sequence (Tallec and Ollivier, 2018).
        # An LSTM's write gate is not closed to match, or a brief cue would hardly leave a trace.
        bias, keep = np.zeros(width), rng.uniform(-1, np.log(form.sequence_length), self.size)
        bias[: self.size] = keep
        self.inputs = eqx.tree_at(lambda d: d.bias, Dense(features, width, rng), parameter(bias))
        self.recurrent = Dense(self.size, width, rng).weight

    def __call__(
        self,
        features: Float[Array, "rows width"],
        state: Float[Array, "rows state"],
        restarts: Bool[Array, "sequences length"] | None = None,
    ) -> Float[Array, "rows state"]:
        """The state after each row. With `restarts`, the rows are sequences, one after another."""
        driven = self.inputs(features)
        if restarts is None:
            return self.cell(driven, state)

        def by_time(rows: Array) -> Array:
            return rows.reshape(*restarts.shape, -1).swapaxes(0, 1)

        def step(before: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            driven, stored, restart = now
            after = self.cell(driven, jnp.where(restart, stored, before))
            return after, after

        steps = by_time(driven), by_time(state), by_time(restarts)
        states: Array = jax.lax.scan(step, steps[1][0], steps)[1]
        return states.swapaxes(0, 1).reshape(state.shape)

    def cell(
        self, driven: Float[Array, "rows gates"], state: Float[Array, "rows state"]
    ) -> Float[Array, "rows state"]:
        """One step, from the inputs' share of the gates."""
        h = self.output(state)
        if self.kind == "gru":
            keep, reset, new = jnp.split(driven, 3, axis=1)
            keep_h, reset_h, new_h = jnp.split(h @ self.recurrent, 3, axis=1)
            candidate = jnp.tanh(new + jax.nn.sigmoid(reset + reset_h) * new_h)
            return candidate + jax.nn.sigmoid(keep + keep_h) * (h - candidate)
        keep, write, new, read = jnp.split(driven + h @ self.recurrent, 4, axis=1)
        c = jax.nn.sigmoid(keep) * state[:, self.size :] + jax.nn.sigmoid(write) * jnp.tanh(new)
        return jnp.concatenate([jax.nn.sigmoid(read) * jnp.tanh(c), c], axis=1)

    def output(self, state: Float[Array, "rows state"]) -> Float[Array, "rows size"]:
        return state[:, : self.size]
